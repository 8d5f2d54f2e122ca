//! What commands print: results on standard output, and remarks on standard error.

use std::io::{self, BufRead, IsTerminal, Write};

use anyhow::{Context, ensure};
use serde_json::Value;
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

pub fn json(value: &Value) -> anyhow::Result<()> {
    write(format!("{value:#}\n").as_bytes())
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

/// A JSON value as a table shows it.
pub fn cell(value: &Value) -> String {
    let text = match value {
        Value::Null => String::new(),
        Value::String(text) => text.clone(),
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
