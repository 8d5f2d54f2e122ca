//! The storage settings that hold passwords, from flags and files. No error here quotes a value.

use std::path::Path;

use anyhow::{Context, bail, ensure};
use url::Url;

use super::flags::StorageFlags;
use crate::secret_file::read;

/// What sqlx understands. It logs any other with its value, and a misspelt `sslmode` would pass.
const URL_PARAMETERS: &[&str] = &[
    "sslmode",
    "sslrootcert",
    "sslcert",
    "sslkey",
    "host",
    "hostaddr",
    "port",
    "dbname",
    "user",
    "password",
    "application_name",
    "options",
    "statement-cache-capacity",
];
const URL_PARAMETER_ALIASES: &[&str] =
    &["ssl-mode", "ssl-root-cert", "ssl-ca", "ssl-cert", "ssl-key"];

pub fn database_url(flags: &StorageFlags) -> anyhow::Result<Option<String>> {
    let url = match (&flags.database_url, &flags.database_url_file) {
        (None, None) => return Ok(None),
        (Some(url), None) => url.clone(),
        (None, Some(file)) => read(file).context("cannot read --database-url-file")?,
        (Some(_), Some(_)) => bail!("give --database-url or --database-url-file, not both"),
    };
    check_url(url.trim())?;
    Ok(Some(url.trim().to_owned()))
}

fn check_url(text: &str) -> anyhow::Result<()> {
    ensure!(!text.contains('\n'), "the database URL has several lines");
    // The store explains the form of a URL.
    let Ok(url) = Url::parse(text) else {
        return Ok(());
    };
    // Otherwise a part of the password is taken for the host or port, which errors name.
    ensure!(
        url.fragment().is_none() && !url.path().contains('@'),
        "the database URL has a stray '#' or '@' (percent-encode special characters in the password)"
    );
    for ((name, _), number) in url.query_pairs().zip(1..) {
        ensure!(
            URL_PARAMETERS.contains(&&*name)
                || URL_PARAMETER_ALIASES.contains(&&*name)
                || name.starts_with("options["),
            "parameter number {number} of the database URL is not one of {}",
            URL_PARAMETERS.join(", ")
        );
    }
    Ok(())
}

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
