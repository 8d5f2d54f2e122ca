//! A queue for each partition, taken in turns. So one that has just come to this consumer does not
//! wait behind the others' backlog.

use std::collections::VecDeque;

pub struct Lanes<K, V>(VecDeque<(K, VecDeque<V>)>);

impl<K: PartialEq, V> Lanes<K, V> {
    pub fn new() -> Self {
        Self(VecDeque::new())
    }

    pub fn push(&mut self, key: K, value: V) {
        match self.0.iter_mut().find(|(own, _)| *own == key) {
            Some((_, lane)) => lane.push_back(value),
            None => self.0.push_back((key, VecDeque::from([value]))),
        }
    }

    pub fn pop(&mut self) -> Option<V> {
        let (key, mut lane) = self.0.pop_front()?;
        let value = lane.pop_front();
        if !lane.is_empty() {
            self.0.push_back((key, lane));
        }
        value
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
        let taken = Vec::from_iter(std::iter::from_fn(|| lanes.pop()));
        assert_eq!(taken, ["a1", "b1", "c1", "a2", "b2", "a3"]);
    }
}
