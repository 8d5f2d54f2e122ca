//! Undoes a body's compression and character encoding.

use std::{
    borrow::Cow,
    io::{self, Read},
};

use axum::http::{HeaderMap, header};
use bytes::Bytes;

use super::{Share, append, over_limit};
use crate::{
    http::problem::Problem,
    model::{charset::Charset, quoted},
};

const GZIP_MAGIC: &[u8] = &[0x1f, 0x8b];
const ZSTD_MAGIC: &[u8] = &[0x28, 0xb5, 0x2f, 0xfd];

#[derive(Clone, Copy)]
pub enum Compression {
    Gzip,
    Zstd,
}

impl Compression {
    pub fn of(headers: &HeaderMap) -> Result<Option<Self>, Problem> {
        let values = headers.get_all(header::CONTENT_ENCODING).iter();
        let names: Vec<_> = values
            .map(|value| {
                String::from_utf8_lossy(value.as_bytes())
                    .trim()
                    .to_ascii_lowercase()
            })
            .collect();
        match names.join(", ").as_str() {
            "" | "identity" => Ok(None),
            "gzip" | "x-gzip" => Ok(Some(Self::Gzip)),
            "zstd" => Ok(Some(Self::Zstd)),
            other => Err(Problem::unsupported(format!(
                "Content-Encoding {} is not supported: use gzip or zstd.",
                quoted(other)
            ))),
        }
    }

    /// Stops at the limit, so a bomb costs no more than an honest body.
    pub fn expand(
        self,
        packed: &[u8],
        limit_bytes: usize,
        share: &mut Share,
    ) -> Result<Vec<u8>, Problem> {
        let name = match self {
            Self::Gzip => "gzip",
            Self::Zstd => "zstd",
        };
        let broken = |error: io::Error| {
            Problem::bad_request(format!("The body is not valid {name}: {error}"))
        };
        let mut reader: Box<dyn Read> = match self {
            Self::Gzip => Box::new(flate2::bufread::MultiGzDecoder::new(packed)),
            Self::Zstd => Box::new(zstd::Decoder::with_buffer(packed).map_err(broken)?),
        };
        let (mut plain, mut step) = (Vec::new(), [0; 32 * 1024]);
        loop {
            match reader.read(&mut step).map_err(broken)? {
                0 => return Ok(plain),
                count => append(&mut plain, &step[..count], limit_bytes, share)?,
            }
        }
    }
}

pub fn declared_charset(headers: &HeaderMap) -> Result<Charset, Problem> {
    let content_type = headers
        .get(header::CONTENT_TYPE)
        .and_then(|value| value.to_str().ok());
    let mut parameters = content_type
        .unwrap_or_default()
        .split(';')
        .filter_map(|parameter| parameter.split_once('='));
    let Some((_, label)) = parameters.find(|(name, _)| name.trim().eq_ignore_ascii_case("charset"))
    else {
        return Ok(Charset::UTF_8);
    };
    Charset::named(label.trim().trim_matches('"')).ok_or_else(|| {
        Problem::unsupported(format!(
            "The charset {} is not known: use UTF-8.",
            quoted(label)
        ))
    })
}

pub fn to_utf8(bytes: Bytes, declared: Charset, limit_bytes: usize) -> Result<Bytes, Problem> {
    if bytes.starts_with(GZIP_MAGIC) || bytes.starts_with(ZSTD_MAGIC) {
        return Err(Problem::bad_request(
            "The body is compressed, but Content-Encoding does not say so.",
        ));
    }
    match declared.decode(&bytes) {
        Ok(Cow::Borrowed(text)) => Ok(bytes.slice_ref(text.as_bytes())),
        Ok(Cow::Owned(text)) if text.len() > limit_bytes => Err(over_limit(limit_bytes)),
        Ok(Cow::Owned(text)) => Ok(text.into()),
        Err(fault) => Err(Problem::bad_request(format!(
            "The body is {fault}: save it as UTF-8, or name its charset in Content-Type."
        ))),
    }
}
