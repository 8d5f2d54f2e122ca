//! The input is a partition, an offset and a shift, with tabs between them.

use rioni_model::{
    cursor::{CursorError, Offset, Position, partition_number},
    timeline::{Timeline, Timelines},
};

pub fn run(input: &[u8]) -> bool {
    let text = String::from_utf8_lossy(input);
    let [name, offset, shift] = text.splitn(3, '\t').collect::<Vec<_>>()[..] else {
        return false;
    };
    let partition = partition_number(name, 12);
    let offset = offset.parse();
    let (Some(partition), Some(offset)) = (told(partition), told(offset)) else {
        return false;
    };
    assert_eq!(partition.to_string(), name, "a partition has two names");
    let from = match offset {
        Offset::At(position) => position,
        Offset::Bare(offset) => Position {
            timeline: 1,
            offset,
        },
        Offset::Time(_) | Offset::Begin | Offset::End => Position::start_of(1),
    };
    assert_eq!(from.to_string().parse(), Ok(Offset::At(from)));

    let timelines = timelines();
    let Some(same) = told(timelines.normalised(partition, from)) else {
        return false;
    };
    assert_eq!(timelines.distance(partition, from, same), Ok(0));
    let Ok(shift) = shift.parse() else {
        return false;
    };
    let Some(to) = told(timelines.shifted(partition, from, shift)) else {
        return false;
    };
    assert_eq!(timelines.distance(partition, from, to), Ok(shift));
    assert_eq!(to.to_string().parse(), Ok(Offset::At(to)));
    true
}

/// A refusal is one short line, whatever was sent.
fn told<T>(result: Result<T, CursorError>) -> Option<T> {
    if let Err(error) = &result {
        let message = error.to_string();
        assert!(message.len() < 4000 && !message.contains(char::is_control));
    }
    result.ok()
}

fn timelines() -> Timelines {
    let ends = [Some(vec![-1, 5]), Some(vec![1, 1 << 62, 0]), None];
    let timeline = |(last_offsets, order)| Timeline {
        order,
        storage: String::new(),
        topic: String::new(),
        last_offsets,
        cleaned_up: false,
    };
    Timelines::new(ends.into_iter().zip(1..).map(timeline).collect()).unwrap()
}
