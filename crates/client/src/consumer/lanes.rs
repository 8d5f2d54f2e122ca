//! A queue for each partition, taken in turns. So one that has just come to this consumer does not
//! wait behind the others' backlog.

use std::collections::VecDeque;

pub struct Lanes<K, V>(VecDeque<(K, VecDeque<V>)>);

impl<K: PartialEq, V> Lanes<K, V> {
    pub fn new() -> Self {
        Self(VecDeque::new())
    }

    pub fn push(&mut self, key: K, value: V) {
        self.lane(key).push_back(value);
    }

    /// It comes first in its lane again.
    pub fn put_back(&mut self, key: K, value: V) {
        self.lane(key).push_front(value);
    }

    pub fn firsts(&self) -> impl Iterator<Item = &V> {
        self.0.iter().map(|(_, lane)| &lane[0])
    }

    /// Passes over the lanes whose first value is not ready.
    pub fn pop(&mut self, is_ready: impl Fn(&V) -> bool) -> Option<V> {
        let index = self.firsts().position(is_ready)?;
        let (key, mut lane) = self.0.remove(index)?;
        let value = lane.pop_front();
        if !lane.is_empty() {
            self.0.push_back((key, lane));
        }
        value
    }

    fn lane(&mut self, key: K) -> &mut VecDeque<V> {
        let found = self.0.iter().position(|(own, _)| *own == key);
        let index = found.unwrap_or_else(|| {
            self.0.push_back((key, VecDeque::new()));
            self.0.len() - 1
        });
        &mut self.0[index].1
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_lane_keeps_its_order_and_a_new_one_waits_one_round() {
        let mut lanes = Lanes::new();
        for value in ["a1", "a2", "a3", "b1", "b2", "c1"] {
            lanes.push(&value[..1], value);
        }
        let taken = Vec::from_iter(std::iter::from_fn(|| lanes.pop(|_| true)));
        assert_eq!(taken, ["a1", "b1", "c1", "a2", "b2", "a3"]);
    }

    #[test]
    fn a_value_that_is_put_back_holds_up_its_own_lane_alone() {
        let mut lanes = Lanes::new();
        for value in ["a2", "b1", "b2"] {
            lanes.push(&value[..1], value);
        }
        lanes.put_back("a", "a1");
        let taken = Vec::from_iter(std::iter::from_fn(|| lanes.pop(|first| *first != "a1")));
        assert_eq!(taken, ["b1", "b2"]);
        assert_eq!(lanes.pop(|_| true), Some("a1"));
    }
}
