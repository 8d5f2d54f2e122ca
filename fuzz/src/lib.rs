//! What `scripts/fuzz` runs. Each `run` panics on a finding, and tells whether the input was
//! good enough to reach its last comparison.

mod apache;
pub mod avro_batch;
pub mod avro_datum;
pub mod avro_schema;
pub mod batch;
pub mod cloud_event;
pub mod cursor;
pub mod filter;
pub mod key_path;
mod output;
mod publishing;
pub mod record;
pub mod schema;
pub mod table;

/// In a sample, `\xHH` is a byte.
#[cfg(test)]
fn unescaped(sample: &str) -> Vec<u8> {
    let mut parts = sample.split(r"\x");
    let mut bytes = Vec::from(parts.next().unwrap_or_default());
    for part in parts {
        bytes.push(u8::from_str_radix(&part[..2], 16).unwrap());
        bytes.extend(part[2..].bytes());
    }
    bytes
}

#[test]
fn every_sample_reaches_the_end_of_its_target() {
    let check = |run: fn(&[u8]) -> bool, samples: &str| {
        for sample in samples.lines() {
            assert!(run(&unescaped(sample)), "{sample}");
        }
    };
    check(avro_batch::run, include_str!("../samples/avro_batch.txt"));
    check(avro_datum::run, include_str!("../samples/avro_datum.txt"));
    check(avro_schema::run, include_str!("../samples/avro_schema.txt"));
    check(record::run, include_str!("../samples/record.txt"));
    check(batch::run, include_str!("../samples/batch.txt"));
    check(cloud_event::run, include_str!("../samples/cloud_event.txt"));
    check(filter::run, include_str!("../samples/filter.txt"));
    check(table::run, include_str!("../samples/table.txt"));
    check(cursor::run, include_str!("../samples/cursor.txt"));
    check(key_path::run, include_str!("../samples/key_path.txt"));
    check(schema::run, include_str!("../samples/schema.txt"));
}
