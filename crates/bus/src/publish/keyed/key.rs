//! An `Idempotency-Key`, and the hashes that the store keeps in place of it and of its request.

use aws_lc_rs::digest::{Context, SHA256};
use base64::{Engine, prelude::BASE64_URL_SAFE_NO_PAD};
use rioni_model::timeline::Timelines;
use uuid::Uuid;

use crate::publish::BatchKind;

const MAX_BYTES: usize = 255;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct IdempotencyKey(Vec<u8>);

impl IdempotencyKey {
    /// It may be in double quotes, as a structured field is.
    pub fn parse(text: &[u8]) -> Result<Self, String> {
        let unquoted = text
            .strip_prefix(b"\"")
            .and_then(|rest| rest.strip_suffix(b"\""));
        let key = unquoted.unwrap_or(text);
        if !(1..=MAX_BYTES).contains(&key.len()) {
            let length = key.len();
            return Err(format!(
                "must have 1 to {MAX_BYTES} characters, not {length}"
            ));
        }
        if !key.iter().all(|byte| (b' '..=b'~').contains(byte)) {
            return Err("must be printable ASCII".to_owned());
        }
        Ok(Self(key.to_vec()))
    }

    pub(super) fn scoped(&self, timelines: &Timelines, caller: &str) -> String {
        scoped(timelines, &[caller.as_bytes(), &self.0])
    }
}

/// The first topic tells an event type from an earlier one of the same name.
pub(super) fn scoped(timelines: &Timelines, parts: &[&[u8]]) -> String {
    let topic = timelines.all().next().map_or("", |first| &first.topic);
    hash(&[&[topic.as_bytes()], parts].concat())
}

/// Of all that decides what a request stores, and for whom.
pub(super) fn fingerprint(kind: BatchKind, addressee: Option<Uuid>, body: &[u8]) -> String {
    let kind = [u8::from(kind == BatchKind::Tombstones)];
    let addressee = addressee.as_ref().map_or(&[][..], |id| id.as_bytes());
    hash(&[&kind, addressee, body])
}

fn hash(parts: &[&[u8]]) -> String {
    let mut context = Context::new(&SHA256);
    for part in parts {
        context.update(&(part.len() as u64).to_be_bytes());
        context.update(part);
    }
    BASE64_URL_SAFE_NO_PAD.encode(context.finish())
}
