//! gzip for replies, with every chunk of a stream readable as soon as it arrives.

use std::cell::RefCell;

use axum::{
    body::Body,
    extract::Request,
    http::{HeaderMap, HeaderValue, Method, header},
    response::Response,
};
use bytes::Bytes;
use flate2::{Compress, Compression, Crc, FlushCompress};
use futures_util::{StreamExt, stream};
use hyper::body::Body as _;
use rioni_runtime::blocking::off_thread_if_large;

use crate::{body::holding, headers};

const WORTHWHILE_BYTES: u64 = 256;
const GZIP_HEADER: [u8; 10] = [0x1f, 0x8b, 8, 0, 0, 0, 0, 0, 0, 0xff];
const LAST_BLOCK: [u8; 2] = [3, 0];

thread_local! {
    /// A compressor takes about 300 KiB, too much to keep for each of thousands of streams. So each
    /// chunk is compressed on its own; flushed deflate blocks can simply be strung together.
    static DEFLATE: RefCell<Compress> = RefCell::new(Compress::new(Compression::fast(), false));
}

pub fn is_wanted(request: &Request) -> bool {
    matches!(*request.method(), Method::GET | Method::POST) && accepts_gzip(request.headers())
}

pub fn compress(mut response: Response) -> Response {
    let most_bytes = response.body().size_hint().upper();
    let small = most_bytes.is_some_and(|bytes| bytes < WORTHWHILE_BYTES);
    // Some clients read the body of a refusal without looking at its encoding.
    if small || response.status() != axum::http::StatusCode::OK {
        return response;
    }
    let headers = response.headers_mut();
    headers.remove(header::CONTENT_LENGTH);
    headers.insert(header::CONTENT_ENCODING, HeaderValue::from_static("gzip"));
    headers.append(header::VARY, HeaderValue::from_static("accept-encoding"));
    response.map(gzipped)
}

fn accepts_gzip(headers: &HeaderMap) -> bool {
    headers::entries(headers, header::ACCEPT_ENCODING).any(|entry| {
        let (name, weight) = entry.split_once(';').unwrap_or((entry, ""));
        let refused = weight
            .trim()
            .strip_prefix("q=")
            .is_some_and(|weight| weight.parse() == Ok(0.0));
        name.trim().eq_ignore_ascii_case("gzip") && !refused
    })
}

fn gzipped(body: Body) -> Body {
    let chunks = stream::unfold(Some((body.into_data_stream(), Crc::new())), |state| async {
        let (mut plain, mut crc) = state?;
        match plain.next().await {
            Some(Ok(chunk)) => {
                crc.update(&chunk);
                // The plain chunk counts against a budget while it lives, so it stays until this is sent.
                let bytes = chunk.len();
                let pack = move || deflate(&chunk).map(|packed| holding(packed, chunk));
                let packed = off_thread_if_large(bytes, pack).await;
                Some((packed.map_err(axum::Error::new), Some((plain, crc))))
            }
            Some(Err(error)) => Some((Err(error), None)),
            None => {
                let (sum, length) = (crc.sum().to_le_bytes(), crc.amount().to_le_bytes());
                let trailer = [&LAST_BLOCK[..], &sum, &length].concat();
                Some((Ok(trailer.into()), None))
            }
        }
    });
    // Java's reader blocks until it has the header, so that goes out before any batch.
    Body::from_stream(stream::iter([Ok(Bytes::from_static(&GZIP_HEADER))]).chain(chunks))
}

fn deflate(plain: &[u8]) -> Result<Vec<u8>, flate2::CompressError> {
    DEFLATE.with_borrow_mut(|deflate| {
        deflate.reset();
        let mut packed = Vec::new();
        // The flush is complete once all input is taken and the output still has room.
        while packed.len() == packed.capacity() || (deflate.total_in() as usize) < plain.len() {
            packed.reserve(plain.len() / 2 + 64);
            let rest = &plain[deflate.total_in() as usize..];
            deflate.compress_vec(rest, &mut packed, FlushCompress::Sync)?;
        }
        Ok(packed)
    })
}

#[cfg(test)]
mod tests {
    use std::io::Read;

    use super::*;

    #[tokio::test]
    async fn chunks_of_any_size_and_kind_make_one_gzip_stream() {
        let mut random = fastrand::Rng::with_seed(7);
        let chunk = |index: usize| {
            let (length, alphabet) = (1 << (index % 19), [1, 16, 255][index % 3]);
            std::iter::repeat_with(|| random.u8(..=alphabet))
                .take(length)
                .collect::<Vec<u8>>()
        };
        let chunks: Vec<_> = (0..57).map(chunk).collect();
        let body = Body::from_stream(stream::iter(chunks.clone()).map(Ok::<_, axum::Error>));

        let packed = axum::body::to_bytes(gzipped(body), usize::MAX)
            .await
            .unwrap();
        let mut plain = Vec::new();
        flate2::read::GzDecoder::new(&packed[..])
            .read_to_end(&mut plain)
            .unwrap();
        assert!(plain == chunks.concat());
    }

    #[test]
    fn gzip_is_used_only_when_asked_for() {
        for (value, expected) in [
            ("gzip", true),
            ("deflate, GZIP;q=0.5", true),
            ("gzip; q=0", false),
            ("identity", false),
            ("*", false),
        ] {
            let headers =
                HeaderMap::from_iter([(header::ACCEPT_ENCODING, HeaderValue::from_static(value))]);
            assert_eq!(accepts_gzip(&headers), expected, "{value}");
        }
    }
}
