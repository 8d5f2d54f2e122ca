//! Refuses the keys that would let the validator and a consumer see different events.

use std::{borrow::Cow, collections::HashSet};

use rioni_model::quoted;

use super::{Scanned, SyntaxError};
use crate::RESERVED_KEY;

/// Up to here, comparing all pairs is quicker than hashing.
const FEW_KEYS: usize = 32;

struct Key<'a> {
    name: Cow<'a, str>,
    at: usize,
}

/// The unescaped keys of all objects that are open, outermost first.
#[derive(Default)]
pub struct Keys<'a>(Vec<Key<'a>>);

impl<'a> Keys<'a> {
    /// Begins an object. The result is for [`Self::close`].
    pub fn open(&self) -> usize {
        self.0.len()
    }

    #[inline]
    pub fn add(&mut self, name: Cow<'a, str>, at: usize) -> Scanned<()> {
        if name == RESERVED_KEY {
            let cause = format!("the key {RESERVED_KEY:?} is reserved");
            return Err(SyntaxError::new(at, cause));
        }
        self.0.push(Key { name, at });
        Ok(())
    }

    pub fn close(&mut self, first: usize) -> Scanned<()> {
        if let Some(key) = first_repeat(&self.0[first..]) {
            let cause = format!("duplicate key {}", quoted(&key.name));
            return Err(SyntaxError::new(key.at, cause));
        }
        self.0.truncate(first);
        Ok(())
    }
}

fn first_repeat<'k, 'a>(keys: &'k [Key<'a>]) -> Option<&'k Key<'a>> {
    if keys.len() > FEW_KEYS {
        let mut seen = HashSet::with_capacity(keys.len());
        return keys.iter().find(|key| !seen.insert(&*key.name));
    }
    // A key whose bit is not set yet is new, which spares most comparisons.
    let mut seen_bits = 0_u64;
    keys.iter().enumerate().find_map(|(index, key)| {
        let last_byte = key.name.bytes().next_back().unwrap_or(0);
        let bit = 1 << ((key.name.len() * 11 + usize::from(last_byte)) % 64);
        let suspect = seen_bits & bit != 0;
        seen_bits |= bit;
        (suspect && keys[..index].iter().any(|earlier| earlier.name == key.name)).then_some(key)
    })
}
