//! The tour in the manual works as written.

use regex::Regex;
use tokio::process::Command;

use crate::support::*;

on_both_backends!(prints_what_the_manual_shows);

const TOUR: &str = include_str!("../../docs/tour.md");

/// Each `sh` block, with the `text` block after it that shows its output.
fn steps() -> Vec<(&'static str, &'static str)> {
    let fenced = Regex::new(r"(?ms)^```(\w*)\n(.*?)^```$").unwrap();
    let blocks: Vec<_> = fenced
        .captures_iter(TOUR)
        .map(|block| block.extract().1)
        .collect();
    let step = |pair: &[[&'static str; 2]]| match *pair {
        [["sh", commands], ["text", output]] => (commands, output),
        _ => panic!("expected commands and their output: {pair:?}"),
    };
    blocks.chunks(2).map(step).collect()
}

/// An ellipsis stands for a part of a string that differs from run to run.
fn is_shown_by(output: &str, shown: &str) -> bool {
    let pattern = regex::escape(shown.trim_end()).replace('…', "[^\"\n]+");
    Regex::new(&format!("^{pattern}$"))
        .unwrap()
        .is_match(output.trim_end())
}

async fn prints_what_the_manual_shows(backend: Backend) {
    let node = backend.start(&[]).await;
    walk(&node, "unauthenticated", async |_| String::new()).await;
}

/// `curlrc` gives curl's settings for each step, by its number.
pub async fn walk(node: &Api, caller: &str, curlrc: impl AsyncFn(usize) -> String) {
    let home = tempfile::TempDir::new().unwrap();
    let steps = steps();
    assert!(!steps.is_empty());
    for (number, (commands, shown)) in steps.into_iter().enumerate() {
        std::fs::write(home.path().join(".curlrc"), curlrc(number).await).unwrap();
        let shown = &shown.replace("unauthenticated", caller);
        let run = Command::new("sh")
            .args(["-ec", &commands.replace("127.0.0.1:8080", &node.address())])
            .env("no_proxy", "127.0.0.1")
            .env("CURL_HOME", home.path())
            .kill_on_drop(true)
            .output();
        let run = within_deadline(commands, run).await.unwrap();
        let output = String::from_utf8_lossy(&run.stdout);
        assert!(
            run.status.success() && is_shown_by(&output, shown),
            "{commands}ended with {} and printed\n{output}\nbut the tour shows\n{shown}",
            run.status
        );
    }
}
