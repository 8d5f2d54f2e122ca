//! Finds the events of a batch that lie side by side in memory, joined by commas as a line has them.

use bytes::Bytes;
use rioni_payload::Text;

use super::fetch::Event;

/// Less is quicker to copy than to send as a piece of its own.
const MIN_JOINED_BYTES: usize = 8 << 10;

pub enum Run<'a> {
    One(&'a Event),
    /// The first of several events, and the text of them all, each after a comma.
    Joined(&'a Event, &'a Bytes),
}

pub fn runs(mut events: &[Event]) -> impl Iterator<Item = Run<'_>> {
    std::iter::from_fn(move || {
        let first = events.first()?;
        let block = first
            .block
            .as_ref()
            .filter(|it| it.len() >= MIN_JOINED_BYTES);
        let values = events.iter().map(|event| &event.value);
        let (run, count) =
            match block.and_then(|block| Some((block, count_filling(block, values)?))) {
                Some((block, count)) => (Run::Joined(first, block), count),
                None => (Run::One(first), 1),
            };
        events = &events[count..];
        Some(run)
    })
}

/// How many of the first values are the whole block. By addresses, so that a block is never sent
/// if one of its events is hidden from this reader, or converted.
fn count_filling<'a>(block: &Bytes, values: impl Iterator<Item = &'a Text>) -> Option<usize> {
    let mut rest = &block[..];
    for (index, value) in values.enumerate() {
        let Text::Whole(value) = value else {
            return None;
        };
        let (own, after) = rest.get(1..)?.split_at_checked(value.len())?;
        std::ptr::eq(own, &value[..]).then_some(())?;
        rest = after;
        if rest.is_empty() {
            return Some(index + 1);
        }
    }
    None
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_block_is_sent_only_for_exactly_its_own_values() {
        let block = Bytes::from_static(b",aa,bb,cc");
        let [a, b, c] = [1, 4, 7].map(|at| block.slice(at..at + 2));
        let copy = Bytes::copy_from_slice(&b);
        for (values, expected) in [
            (vec![&a, &b, &c], Some(3)),
            (vec![&a, &b, &c, &copy], Some(3)),
            (vec![&a, &b], None),
            (vec![&a, &c, &copy], None),
            (vec![&a, &copy, &c], None),
            (vec![&b, &c], None),
        ] {
            let texts = Vec::from_iter(values.iter().map(|it| Text::Whole((*it).clone())));
            assert_eq!(count_filling(&block, texts.iter()), expected, "{values:?}");
        }
    }
}
