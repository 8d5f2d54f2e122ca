//! CloudEvents in a request to publish.

use aws_lc_rs::digest::{Context, SHA256};
use axum::http::{HeaderMap, header};
use bytes::Bytes;
use rioni_bus::publish::Publisher;
use rioni_model::{limits::BatchLimits, quoted};
use rioni_payload::{
    batch::{BatchError, check_syntax},
    cloud_events::{
        BATCH_MEDIA_TYPE, CloudEventError, Form, HEADER_PREFIX, STRUCTURED_MEDIA_TYPE, to_batch,
        usual_batch,
    },
};
use rioni_runtime::clock;

use crate::{
    body::RequestBody,
    headers::{self, CURL_DEFAULT, media_type},
    problem::Problem,
};

/// Any other `ce-` header may be one that a plain publisher passes on.
const REQUIRED_HEADERS: [&str; 4] = ["ce-specversion", "ce-id", "ce-source", "ce-type"];
/// The shortest CloudEvent, and about what its metadata is longer than its attributes.
const LEAST_EVENT_BYTES: usize = 48;
const ADDED_BYTES: usize = 256;

/// `None` for a plain batch.
pub fn form(headers: &HeaderMap) -> Result<Option<Form>, Problem> {
    let media_type = media_type(headers);
    let has = |name: &str| headers.contains_key(name);
    match media_type.as_str() {
        STRUCTURED_MEDIA_TYPE => Ok(Some(Form::Structured)),
        BATCH_MEDIA_TYPE => Ok(Some(Form::Batch)),
        other if other.starts_with("application/cloudevents") => {
            Err(Problem::unsupported(format!(
                "Content-Type {} is not supported: use {STRUCTURED_MEDIA_TYPE} or {BATCH_MEDIA_TYPE}.",
                quoted(other)
            )))
        }
        _ if !REQUIRED_HEADERS.into_iter().any(has) => Ok(None),
        "" | CURL_DEFAULT => Ok(Some(binary(headers, None))),
        _ => {
            let sent = headers::text(headers, header::CONTENT_TYPE);
            Ok(Some(binary(headers, sent.map(String::from))))
        }
    }
}

fn binary(headers: &HeaderMap, content_type: Option<String>) -> Form {
    let attributes = headers.iter().filter_map(|(name, value)| {
        let name = name.as_str().strip_prefix(HEADER_PREFIX)?;
        Some((name.to_owned(), value.as_bytes().to_vec()))
    });
    Form::Binary {
        headers: attributes.collect(),
        content_type,
    }
}

/// Gives a plain batch and, if the body was not one and the request has a key, a digest of what was sent.
pub async fn convert(
    form: Option<Form>,
    payload: RequestBody,
    publisher: &Publisher,
    has_key: bool,
) -> Result<(RequestBody, Option<Bytes>), Problem> {
    let Some(form) = form else {
        return Ok((payload, None));
    };
    let RequestBody { bytes, mut share } = payload;
    let limits = publisher.limits();
    let sent_bytes = bytes.len();
    let most_events = (sent_bytes / LEAST_EVENT_BYTES + 1).min(limits.batch_events);
    let batch_bytes = (sent_bytes + most_events * ADDED_BYTES).min(limits.batch_bytes);
    // Its buffer moves as it grows.
    share.resize(share.bytes() + 2 * batch_bytes)?;
    let work = move || {
        checked_batch(&form, &bytes, limits)
            .map(|batch| (batch, has_key.then(|| digest(&form, &bytes))))
    };
    let (batch, digest) = publisher.on_a_core(sent_bytes, work).await?;
    share.resize(batch.len())?;
    let bytes = batch.into();
    Ok((RequestBody { bytes, share }, digest))
}

fn checked_batch(form: &Form, body: &[u8], limits: BatchLimits) -> Result<String, CloudEventError> {
    let now = clock::now();
    if let Some(batch) = usual_batch(form, body, now, limits) {
        return Ok(batch);
    }
    let batch = to_batch(form, body, now, limits.batch_bytes)?;
    // Publishing would find the same errors, but name places in a text that the caller never saw.
    match check_syntax(body, limits) {
        _ if body.trim_ascii().is_empty() => Ok(batch),
        Err(BatchError::Malformed(cause)) => Err(CloudEventError::Malformed(cause)),
        Err(BatchError::TooLarge(cause)) => Err(CloudEventError::TooLarge(cause)),
        Ok(()) | Err(BatchError::Rejected(_) | BatchError::NoMemory) => Ok(batch),
    }
}

fn digest(form: &Form, body: &[u8]) -> Bytes {
    let mut parts = vec![body];
    if let Form::Binary {
        headers,
        content_type,
    } = form
    {
        parts.push(content_type.as_deref().unwrap_or_default().as_bytes());
        // A proxy may reorder headers.
        let mut sorted = Vec::from_iter(headers);
        sorted.sort();
        for (name, value) in sorted {
            parts.extend([name.as_bytes(), value.as_slice()]);
        }
    }
    let mut context = Context::new(&SHA256);
    for part in parts {
        context.update(&(part.len() as u64).to_be_bytes());
        context.update(part);
    }
    Bytes::copy_from_slice(context.finish().as_ref())
}
