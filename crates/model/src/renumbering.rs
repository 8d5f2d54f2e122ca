//! How the offsets of a copied partition, which cursors name, relate to the places of its copy.
//! Offsets may start anywhere and have gaps. Places count the copied records from 0.

use serde::{Deserialize, Serialize};

/// Stored as JSON, so no member may be renamed.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Renumbering {
    /// The partition's first offset when it was copied.
    first: i64,
    /// Where each run of consecutive records starts, as offset and place. The last has no end.
    runs: Vec<(i64, i64)>,
}

impl Renumbering {
    pub fn starting_at(first: i64) -> Self {
        Self {
            first,
            runs: Vec::new(),
        }
    }

    /// Call it for each record in order, and last for the partition's end.
    pub fn note(&mut self, offset: i64, place: i64) {
        if (self.runs.last()).is_none_or(|run| run.0 - run.1 != offset - place) {
            self.runs.push((offset, place));
        }
    }

    pub fn offset_of(&self, place: i64) -> i64 {
        let after = self.runs.partition_point(|run| run.1 <= place);
        let (offset, start) = self.runs[..after].last().unwrap_or(&(0, 0));
        offset.saturating_add(place - start)
    }

    /// The place of the first record at or after the offset.
    pub fn place_of(&self, offset: i64) -> i64 {
        let after = self.runs.partition_point(|run| run.0 <= offset);
        let Some((start, place)) = self.runs[..after].last() else {
            return 0;
        };
        let limit = self.runs.get(after).map_or(i64::MAX, |next| next.1);
        (offset - start + place).min(limit)
    }

    /// The first offset once all before the place has expired. A gap does not expire by itself.
    pub fn first_offset(&self, first_place: i64) -> i64 {
        match first_place {
            ..=0 => self.first,
            _ => self.offset_of(first_place - 1) + 1,
        }
    }

    /// The end of the gap that holds the offset, if only the run without an end follows it.
    pub fn end_of_last_gap(&self, offset: i64) -> Option<i64> {
        let &(start, place) = self.runs.last()?;
        (offset < start && self.place_of(offset) == place).then_some(start)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn it_agrees_with_a_plain_list_of_offsets() {
        for seed in 0..2000 {
            let mut random = fastrand::Rng::with_seed(seed);
            let first = random.i64(0..3) * random.i64(0..50);
            let end = first + random.i64(0..30);
            let density = random.u8(0..=4);
            let mut offsets: Vec<_> = (first..end).filter(|_| random.u8(0..4) < density).collect();
            let mut map = Renumbering::starting_at(first);
            for (&offset, place) in offsets.iter().chain([&end]).zip(0..) {
                map.note(offset, place);
            }
            offsets.extend(end..end + 5);

            assert_eq!(map.first_offset(0), first, "seed {seed}");
            for (&offset, place) in offsets.iter().zip(0..) {
                assert_eq!(map.offset_of(place), offset, "seed {seed}");
                assert_eq!(map.first_offset(place + 1), offset + 1, "seed {seed}");
            }
            for offset in first..end + 5 {
                let place = offsets.iter().position(|&kept| kept >= offset).unwrap();
                assert_eq!(map.place_of(offset), place as i64, "seed {seed}");
                // A reader that has only a gap before the end must not be left waiting in it.
                if offset < end && offsets[place] == end {
                    assert_eq!(map.end_of_last_gap(offset), Some(end), "seed {seed}");
                } else if let Some(next) = map.end_of_last_gap(offset) {
                    assert!(next > offset && next == offsets[place], "seed {seed}");
                }
            }
        }
    }

    #[test]
    fn the_stored_form_stays() {
        let map: Renumbering = serde_json::from_str(r#"{"first":3,"runs":[[4,0],[9,2]]}"#).unwrap();
        assert_eq!(
            [0, 1, 2, 3].map(|place| map.offset_of(place)),
            [4, 5, 9, 10]
        );
        assert_eq!(map.first_offset(0), 3);
    }
}
