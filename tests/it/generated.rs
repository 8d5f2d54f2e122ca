//! The files that are made from the binary say what it says.

use std::fs;
use std::path::Path;

use crate::support::*;

fn keep_current(file: &str, regenerate: impl Fn(&str) -> String) {
    let path = Path::new(env!("CARGO_MANIFEST_DIR")).join(file);
    let kept = fs::read_to_string(&path).unwrap();
    let current = regenerate(&kept);
    if std::env::var("RIONI_REGENERATE").as_deref() == Ok("1") {
        return fs::write(&path, current).unwrap();
    }
    assert!(
        kept == current,
        "{file} is out of date. Run: RIONI_REGENERATE=1 scripts/test generated"
    );
}

#[tokio::test]
async fn the_api_document_is_the_one_served() {
    let node = Backend::Embedded.start(&[]).await;
    let served = node.get("/openapi.json").await.ok();
    assert!(served["paths"]["/event-types/{name}/events"]["post"].is_object());
    keep_current("openapi/openapi.json", |_| format!("{served:#}\n"));
}

#[test]
fn the_manual_lists_the_flags_as_the_help_does() {
    const START: &str = "## Flags\n\n```text\n";
    let help = rioni()
        .args(["serve", "-h"])
        .env("COLUMNS", "100")
        .output()
        .unwrap();
    let help = String::from_utf8(help.stdout).unwrap();
    assert!(help.contains("--max-event-bytes"), "{help}");
    keep_current("docs/configuration.md", |kept| {
        let (prose, _) = kept
            .split_once(START)
            .expect("the page ends with the flags");
        format!("{prose}{START}{help}```\n")
    });
}
