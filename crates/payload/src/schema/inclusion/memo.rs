//! Results of a claim about recursive schemas. A claim is assumed while it is being proved, which is
//! sound since a `$ref` can only come back to it deeper in the event.

use std::{collections::HashMap, hash::Hash};

enum Entry<E> {
    Open { was_assumed: bool },
    Settled(Result<(), E>),
}

pub struct Memo<K, E> {
    entries: HashMap<K, Entry<E>>,
    /// The claims that hold, in the order in which that was found.
    held: Vec<K>,
}

impl<K, E> Default for Memo<K, E> {
    fn default() -> Self {
        Self {
            entries: HashMap::new(),
            held: Vec::new(),
        }
    }
}

impl<K: Clone + Eq + Hash, E: Clone> Memo<K, E> {
    pub fn get(&mut self, claim: &K) -> Option<Result<(), E>> {
        Some(match self.entries.get_mut(claim)? {
            Entry::Open { was_assumed } => {
                *was_assumed = true;
                Ok(())
            }
            Entry::Settled(result) => result.clone(),
        })
    }

    /// Returns the mark that [`Self::settle`] needs.
    pub fn open(&mut self, claim: K) -> usize {
        self.entries
            .insert(claim, Entry::Open { was_assumed: false });
        self.held.len()
    }

    pub fn settle(&mut self, claim: K, mark: usize, result: Result<(), E>) {
        if result.is_ok() {
            self.held.push(claim.clone());
        } else if matches!(
            self.entries.get(&claim),
            Some(Entry::Open { was_assumed: true })
        ) {
            // What was proved meanwhile may rest on it.
            for doubtful in self.held.drain(mark..) {
                self.entries.remove(&doubtful);
            }
        }
        self.entries.insert(claim, Entry::Settled(result));
    }
}
