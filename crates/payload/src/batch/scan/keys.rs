//! Finds duplicate keys, which would let the validator and a consumer see different events.

use std::collections::HashSet;

use rioni_model::quoted;

use super::{Scanned, SyntaxError, scalar};
use crate::tape::content;

/// Up to here, a key's hash is compared with those before it.
const FEW_KEYS: usize = 256;

struct Key {
    hash: u32,
    at: usize,
}

/// The keys of all objects that are open, outermost first.
pub struct Keys(Vec<Key>);

pub struct OpenObject {
    first: usize,
    /// A key whose bit is not set yet is new, which spares most comparisons.
    seen_bits: [u64; 4],
    may_have_repeat: bool,
}

impl Keys {
    pub fn new() -> Self {
        Self(Vec::with_capacity(64))
    }

    pub fn open(&self) -> OpenObject {
        OpenObject {
            first: self.0.len(),
            seen_bits: [0; _],
            may_have_repeat: false,
        }
    }

    #[inline(always)]
    pub fn add(&mut self, object: &mut OpenObject, hash: u32, at: usize) {
        let word = &mut object.seen_bits[(hash >> 30) as usize];
        let bit = 1 << (hash >> 24 & 63);
        if *word & bit != 0 {
            let earlier = &self.0[object.first..];
            object.may_have_repeat |=
                earlier.len() > FEW_KEYS || earlier.iter().any(|key| key.hash == hash);
        }
        *word |= bit;
        self.0.push(Key { hash, at });
    }

    #[inline(always)]
    pub fn close(&mut self, object: &OpenObject, body: &str) -> Scanned<()> {
        if object.may_have_repeat {
            refuse_repeat(&self.0[object.first..], body)?;
        }
        self.0.truncate(object.first);
        Ok(())
    }
}

#[cold]
fn refuse_repeat(keys: &[Key], body: &str) -> Scanned<()> {
    let mut seen = HashSet::with_capacity(keys.len());
    for key in keys {
        let (end, has_escape) = scalar::string(body, key.at)?;
        if let Some(name) = seen.replace(content(&body[key.at..end], has_escape)) {
            let cause = format!("duplicate key {}", quoted(&name));
            return Err(SyntaxError::new(key.at, cause));
        }
    }
    Ok(())
}
