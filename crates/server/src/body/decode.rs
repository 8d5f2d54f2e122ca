//! Undoes a body's compression and character encoding.

use std::{
    borrow::Cow,
    io::{self, Read},
};

use axum::http::{HeaderMap, header};
use bytes::Bytes;
use rioni_model::{charset::Charset, quoted};

use super::{BudgetShare, SMALL_BYTES, over_limit};
use crate::{headers, problem::Problem};

const GZIP_MAGIC: &[u8] = &[0x1f, 0x8b];
const ZSTD_MAGIC: &[u8] = &[0x28, 0xb5, 0x2f, 0xfd];

#[derive(Clone, Copy, PartialEq)]
pub enum Compression {
    Gzip,
    Zstd,
}

impl Compression {
    pub fn of(headers: &HeaderMap) -> Result<Option<Self>, Problem> {
        let names = headers::texts(headers, header::CONTENT_ENCODING);
        let names = Vec::from_iter(names.map(|name| name.trim().to_ascii_lowercase()));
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

    /// Stops at the limit. A large body is first only measured: a buffer that grew with it would
    /// leave twice its size behind, even if it is then refused.
    pub fn expand(
        self,
        packed: &[u8],
        limit_bytes: usize,
        share: &mut BudgetShare,
    ) -> Result<Vec<u8>, Problem> {
        let name = match self {
            Self::Gzip => "gzip",
            Self::Zstd => "zstd",
        };
        let broken = |error: io::Error| {
            Problem::bad_request(format!("The body is not valid {name}: {error}"))
        };
        let gzip = || flate2::bufread::MultiGzDecoder::new(packed);
        let mut reader: Box<dyn Read> = match self {
            Self::Gzip => Box::new(gzip()),
            Self::Zstd => Box::new(zstd::Decoder::with_buffer(packed).map_err(broken)?),
        };
        let mut plain = Vec::new();
        let mut step = [0; 32 * 1024];
        let mut length = 0;
        let packed_bytes = share.bytes();
        while let count @ 1.. = reader.read(&mut step).map_err(broken)? {
            length += count;
            if length > limit_bytes {
                return Err(over_limit(limit_bytes));
            }
            // zstd's window may hold all of it a second time.
            let window_bytes = if self == Self::Zstd { length } else { 0 };
            share.grow_body(length, packed_bytes + length + window_bytes)?;
            if length <= SMALL_BYTES {
                plain.extend_from_slice(&step[..count]);
            } else {
                plain = Vec::new();
            }
        }
        if length <= SMALL_BYTES {
            return Ok(plain);
        }
        drop(reader);
        match self {
            Self::Gzip => {
                let mut plain = vec![0; length];
                gzip().read_exact(&mut plain).map(|()| plain)
            }
            // This needs no window beside its output.
            Self::Zstd => zstd::bulk::decompress(packed, length),
        }
        .map_err(broken)
    }
}

pub fn declared_charset(headers: &HeaderMap) -> Result<Charset, Problem> {
    let content_type = headers.get(header::CONTENT_TYPE);
    let content_type = content_type.map_or("", |value| value.to_str().unwrap_or_default());
    let mut parameters = content_type.split(';').filter_map(|it| it.split_once('='));
    let Some((_, label)) = parameters.find(|(name, _)| name.trim().eq_ignore_ascii_case("charset"))
    else {
        return Ok(Charset::UTF_8);
    };
    let detail = || format!("The charset {} is not known: use UTF-8.", quoted(label));
    Charset::named(label.trim().trim_matches('"')).ok_or_else(|| Problem::unsupported(detail()))
}

pub fn to_utf8(
    bytes: Bytes,
    declared: Charset,
    limit_bytes: usize,
    share: &mut BudgetShare,
) -> Result<Bytes, Problem> {
    if bytes.starts_with(GZIP_MAGIC) || bytes.starts_with(ZSTD_MAGIC) {
        return Err(Problem::bad_request(
            "The body is compressed, but Content-Encoding does not say so.",
        ));
    }
    if !declared.leaves_alone(&bytes) {
        // A byte may become three, in a buffer that moves as it grows.
        share.resize(share.bytes() + 5 * bytes.len())?;
    }
    match declared.decode(&bytes) {
        Ok(Cow::Borrowed(text)) => Ok(bytes.slice_ref(text.as_bytes())),
        Ok(Cow::Owned(text)) if text.len() > limit_bytes => Err(over_limit(limit_bytes)),
        Ok(Cow::Owned(text)) => share.resize(text.len()).map(|()| text.into()),
        Err(error) => Err(Problem::bad_request(format!(
            "The body is {error}: save it as UTF-8, or name its charset in Content-Type."
        ))),
    }
}
