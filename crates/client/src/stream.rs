//! Reading a stream of batches.

use std::io::Write;

use bytes::Bytes;
use flate2::write::GzDecoder;
use reqwest::{RequestBuilder, Response, header};
use serde::Deserialize;
use serde_json::{Value, value::RawValue};

use crate::{Client, ClientError, Result, Warnings, error::broken, views::StreamCursor, warnings};

pub(crate) const STREAM_ID: &str = "x-nakadi-streamid";
/// Above the largest event that a server can be set to take.
const MAX_LINE_BYTES: usize = 128 * 1024 * 1024;

pub struct Batches {
    /// Empty on the low-level stream.
    pub stream_id: String,
    pub warnings: Warnings,
    response: Response,
    /// If the request asked for gzip, and got it.
    decoder: Option<GzDecoder<Vec<u8>>>,
    unread: Vec<u8>,
}

#[derive(Deserialize)]
pub struct Batch {
    pub cursor: StreamCursor,
    /// As they were stored, byte for byte.
    #[serde(default)]
    pub events: Vec<Box<RawValue>>,
    #[serde(default)]
    pub info: Value,
}

impl Batch {
    /// Why the stream ends, if this is its closing line.
    pub fn ending(&self) -> Option<&str> {
        self.info["ending"].as_str()
    }

    /// Whether all that the stream's `until` asked for has come.
    pub fn reaches_end(&self) -> bool {
        self.ending() == Some("end_reached")
    }
}

impl Client {
    pub(crate) async fn stream(&self, request: RequestBuilder) -> Result<Batches> {
        let response = self.open(request).await?;
        let stream_id = response
            .headers()
            .get(STREAM_ID)
            .and_then(|id| id.to_str().ok())
            .unwrap_or_default()
            .to_owned();
        Ok(Batches {
            decoder: (response.headers().get(header::CONTENT_ENCODING))
                .filter(|encoding| *encoding == "gzip")
                .map(|_| GzDecoder::new(Vec::new())),
            stream_id,
            warnings: warnings(&response),
            response,
            unread: Vec::new(),
        })
    }
}

impl Batches {
    /// For a caller that splits the lines itself.
    pub fn into_response(self) -> Response {
        self.response
    }

    /// What has arrived, decompressed, or `None` at the end. Dropping the future loses nothing.
    pub async fn next_bytes(&mut self) -> Result<Option<Bytes>> {
        let Some(chunk) = self.response.chunk().await.map_err(broken)? else {
            return Ok(None);
        };
        let Some(decoder) = &mut self.decoder else {
            return Ok(Some(chunk));
        };
        (decoder.write_all(&chunk).and_then(|()| decoder.flush()))
            .map_err(|error| ClientError::Broken(error.to_string()))?;
        Ok(Some(std::mem::take(decoder.get_mut()).into()))
    }

    /// All the batches that have arrived, or `None` at the end. Dropping the future loses nothing.
    pub async fn next(&mut self) -> Result<Option<Vec<Batch>>> {
        while let Some(chunk) = self.next_bytes().await? {
            let whole_lines =
                memchr::memrchr(b'\n', &chunk).map(|last| self.unread.len() + last + 1);
            self.unread.extend_from_slice(&chunk);
            if let Some(end) = whole_lines {
                let batches: Result<_, _> =
                    serde_json::Deserializer::from_slice(&self.unread[..end])
                        .into_iter()
                        .collect();
                self.unread.drain(..end);
                return batches.map(Some).map_err(|error| {
                    ClientError::Unusable(format!("the stream is not one of batches: {error}"))
                });
            }
            if self.unread.len() > MAX_LINE_BYTES {
                return Err(ClientError::Unusable(format!(
                    "a line of the stream is longer than {MAX_LINE_BYTES} bytes"
                )));
            }
        }
        Ok(None)
    }
}
