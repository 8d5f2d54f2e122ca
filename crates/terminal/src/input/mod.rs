//! Files as people save them: with a byte-order mark, in UTF-16, compressed, or from a pipe.

mod metadata;
mod yaml;

use std::{
    fs::File,
    io::{self, Cursor, Read},
    path::Path,
};

use anyhow::{Context, anyhow, ensure};
use rioni_model::charset::{Charset, Decoder};
use serde_json::Value;

pub use self::metadata::strip_enrichment;
use super::exit::BadInput;

const MAX_DOCUMENT_BYTES: u64 = 64 * 1024 * 1024;

pub type Source = Box<dyn Read + Send>;

/// With the file's size, if it has one. `-` is standard input.
pub fn open(path: &Path) -> anyhow::Result<(Source, Option<u64>)> {
    if path == Path::new("-") {
        return Ok((Box::new(io::stdin()), None));
    }
    let file = File::open(path)
        .map_err(|error| BadInput(format!("cannot read {}: {error}", path.display())))?;
    let size = file
        .metadata()
        .ok()
        .filter(|about| about.is_file())
        .map(|about| about.len());
    Ok((Box::new(file), size))
}

/// The bytes without their compression, and what turns them into text.
pub fn unpack(source: Source) -> io::Result<(Source, Decoder)> {
    let (start, source) = peek(source)?;
    let (start, source) = match start[..] {
        [0x1f, 0x8b] => peek(Box::new(flate2::read::MultiGzDecoder::new(source)))?,
        [0x28, 0xb5] => peek(Box::new(zstd::Decoder::new(source)?))?,
        _ => (start, source),
    };
    Ok((source, Charset::UTF_8.decoder(&start)))
}

/// The first two bytes, and the whole source again.
fn peek(mut source: Source) -> io::Result<(Vec<u8>, Source)> {
    let mut start = Vec::new();
    source.by_ref().take(2).read_to_end(&mut start)?;
    Ok((start.clone(), Box::new(Cursor::new(start).chain(source))))
}

/// A whole file.
pub fn text(path: &Path) -> anyhow::Result<String> {
    let read = |source| -> anyhow::Result<String> {
        let (source, mut decoder) = unpack(source)?;
        let (mut bytes, mut text) = (Vec::new(), String::new());
        let count = source
            .take(MAX_DOCUMENT_BYTES + 1)
            .read_to_end(&mut bytes)?;
        ensure!(
            count as u64 <= MAX_DOCUMENT_BYTES,
            "it is larger than {MAX_DOCUMENT_BYTES} bytes"
        );
        (decoder.feed(&bytes, true, &mut text))
            .map_err(|error| anyhow!("it is {error}; save it as UTF-8"))?;
        Ok(text)
    };
    read(open(path)?.0)
        .map_err(|error| BadInput(format!("cannot read {}: {error}", path.display())).into())
}

/// An object in JSON or YAML.
pub fn document(path: &Path) -> anyhow::Result<Value> {
    match <[Value; 1]>::try_from(documents(path)?) {
        Ok([object @ Value::Object(_)]) => Ok(object),
        _ => Err(BadInput(format!(
            "cannot read {}: it must hold one object",
            path.display()
        ))
        .into()),
    }
}

/// One value in JSON, or any number in YAML.
pub fn documents(path: &Path) -> anyhow::Result<Vec<Value>> {
    let text = text(path)?;
    // YAML would forgive some broken JSON, and read it as something else.
    let parsed = if text.trim_start().starts_with(['{', '[']) {
        serde_json::from_str(&text)
            .map(|value| vec![value])
            .map_err(|error| format!("{error}; a file that starts with a bracket must be JSON"))
    } else {
        yaml::documents(&text)
    };
    (parsed.map_err(BadInput)).with_context(|| format!("cannot read {}", path.display()))
}
