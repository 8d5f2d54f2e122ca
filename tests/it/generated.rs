//! The API document that is served is the one in the repository.

use std::fs;
use std::path::Path;

use crate::support::*;

#[tokio::test]
async fn the_served_document_is_the_one_kept() {
    let node = Backend::Embedded.start(&[]).await;
    let served = node.get("/openapi.json").await.ok();
    assert!(served["paths"]["/event-types/{name}/events"]["post"].is_object());

    let path = Path::new(env!("CARGO_MANIFEST_DIR")).join("openapi/openapi.json");
    if std::env::var("RIONI_UPDATE_OPENAPI").as_deref() == Ok("1") {
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(&path, format!("{served:#}\n")).unwrap();
    }
    let kept = fs::read(&path)
        .ok()
        .and_then(|bytes| serde_json::from_slice(&bytes).ok());
    assert!(
        kept == Some(served),
        "openapi/openapi.json is out of date. Run: RIONI_UPDATE_OPENAPI=1 scripts/test openapi"
    );
}
