//! What commands print: results on standard output, and remarks on standard error.

use std::io::{self, BufRead, IsTerminal, Write};

use anyhow::{Context, ensure};
use serde::Serialize;
use serde_json::{Value, json};
use tabwriter::TabWriter;

/// The reader has gone, as `head` does. That is no failure.
#[derive(Debug, thiserror::Error)]
#[error("standard output is closed")]
pub struct OutputClosed;

/// Returns once the bytes have left the process.
pub fn write(bytes: &[u8]) -> anyhow::Result<()> {
    let mut out = io::stdout().lock();
    match out.write_all(bytes).and_then(|()| out.flush()) {
        Err(error) if error.kind() == io::ErrorKind::BrokenPipe => Err(OutputClosed.into()),
        written => written.context("cannot write to standard output"),
    }
}

pub fn line(text: &str) -> anyhow::Result<()> {
    write(format!("{}\n", harmless(text, &['\n'])).as_bytes())
}

pub fn json(value: impl Serialize) -> anyhow::Result<()> {
    write(format!("{:#}\n", json!(value)).as_bytes())
}

pub fn json_or_line(as_json: bool, value: impl Serialize, text: &str) -> anyhow::Result<()> {
    if as_json { json(value) } else { line(text) }
}

pub fn table<const N: usize>(
    head: [&str; N],
    rows: impl IntoIterator<Item = [String; N]>,
) -> anyhow::Result<()> {
    let mut table = TabWriter::new(Vec::new());
    writeln!(table, "{}", head.join("\t"))?;
    for row in rows {
        writeln!(table, "{}", row.map(|cell| harmless(&cell, &[])).join("\t"))?;
    }
    write(&table.into_inner()?)
}

/// A value as a table shows it.
pub fn cell(value: impl Serialize) -> String {
    let text = match json!(value) {
        Value::Null => String::new(),
        Value::String(text) => text,
        Value::Array(items) => items.iter().map(cell).collect::<Vec<_>>().join(","),
        other => other.to_string(),
    };
    if text.is_empty() {
        "-".to_owned()
    } else {
        text
    }
}

pub fn tell(text: &str) {
    let _ = writeln!(io::stderr(), "{}", harmless(text, &['\n']));
}

pub fn warn(text: &str) {
    tell(&format!("warning: {text}"));
}

pub fn warn_all(texts: &[String]) {
    texts.iter().for_each(|text| warn(text));
}

pub fn tell_subscription_exists() {
    tell("The subscription exists, and keeps its position. `rioni subscription reset` moves it.");
}

/// Asks only where someone can answer.
pub fn confirm(question: &str, assumed: bool) -> anyhow::Result<()> {
    if assumed || !io::stdin().is_terminal() || !io::stderr().is_terminal() {
        return Ok(());
    }
    write!(io::stderr(), "{} [y/N] ", harmless(question, &[]))?;
    let answer = io::stdin()
        .lock()
        .lines()
        .next()
        .transpose()?
        .unwrap_or_default();
    ensure!(
        matches!(answer.trim(), "y" | "Y" | "yes"),
        "nothing was changed"
    );
    Ok(())
}

/// Others' text must not be able to steer the terminal or break a table.
fn harmless(text: &str, kept: &[char]) -> String {
    let escape = |character: char| match character.is_control() && !kept.contains(&character) {
        true => character.escape_default().to_string(),
        false => character.to_string(),
    };
    text.chars().map(escape).collect()
}
