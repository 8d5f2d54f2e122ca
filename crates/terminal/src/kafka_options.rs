//! Settings of librdkafka, from flags and a file. No error here quotes a value, which may be a password.

use std::path::Path;

use anyhow::Context;
use rioni_runtime::secret_file::read;

/// The file's first, so that the flags win. Not parsed by clap, whose message would show the value.
/// The flags' names start with `prefix`.
pub fn read_kafka_options(
    prefix: &str,
    file: Option<&Path>,
    flags: &[String],
) -> anyhow::Result<Vec<(String, String)>> {
    let file = (file.map(read).transpose())
        .with_context(|| format!("cannot read {prefix}kafka-options-file"))?
        .unwrap_or_default();
    let from_file = (file.lines().map(str::trim).zip(1..))
        .filter(|(line, _)| !line.is_empty() && !line.starts_with('#'))
        .map(|(line, number)| {
            key_and_value(line).with_context(|| {
                format!("line {number} of {prefix}kafka-options-file is not KEY=VALUE")
            })
        });
    let from_flags = (flags.iter().map(|line| line.trim()))
        .filter(|line| !line.is_empty())
        .zip(1..)
        .map(|(line, number)| {
            key_and_value(line)
                .with_context(|| format!("{prefix}kafka-option number {number} is not KEY=VALUE"))
        });
    from_file.chain(from_flags).collect()
}

/// Later errors name the key, so it must look like one: `sasl.password: c2VjcmV0==` has none.
fn key_and_value(line: &str) -> Option<(String, String)> {
    let (key, value) = line.split_once('=')?;
    let key = key.trim();
    let in_key = |byte| matches!(byte, b'a'..=b'z' | b'0'..=b'9' | b'.' | b'_');
    (!key.is_empty() && key.bytes().all(in_key)).then(|| (key.to_owned(), value.trim().to_owned()))
}
