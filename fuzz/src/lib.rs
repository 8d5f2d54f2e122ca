//! What `scripts/fuzz` runs. Each `run` panics on a finding, and tells whether the input was
//! good enough to reach its last comparison.

pub mod batch;
pub mod cloud_event;
pub mod cursor;
pub mod filter;
pub mod key_path;
mod publishing;
pub mod schema;
pub mod table;

#[test]
fn every_sample_reaches_the_end_of_its_target() {
    let check = |run: fn(&[u8]) -> bool, samples: &str| {
        for sample in samples.lines() {
            assert!(run(sample.as_bytes()), "{sample}");
        }
    };
    check(batch::run, include_str!("../samples/batch.txt"));
    check(cloud_event::run, include_str!("../samples/cloud_event.txt"));
    check(filter::run, include_str!("../samples/filter.txt"));
    check(table::run, include_str!("../samples/table.txt"));
    check(cursor::run, include_str!("../samples/cursor.txt"));
    check(key_path::run, include_str!("../samples/key_path.txt"));
    check(schema::run, include_str!("../samples/schema.txt"));
}
