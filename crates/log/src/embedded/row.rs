//! The stored form of a batch. This format is a promise: a change needs a new format byte.
//!
//! ```text
//! data   = format:u8 record* crc:u32
//! record = (end_offset - offset):u32 key:field value:field header_count:u32 (field field)*
//! field  = length:u32 byte*        a length of 2^32 - 1 means null
//! ```
//! Numbers are little-endian. The CRC-32 covers the row's three other columns, as `i64`, and then
//! the data before it.

use bytes::{Buf, BufMut, Bytes};

use crate::{Header, LogError, Record, Result};

const FORMAT: u8 = 1;
const NULL: u32 = u32::MAX;
const CRC_BYTES: usize = 4;
/// A record's offset, two lengths and header count.
pub const RECORD_FRAME_BYTES: usize = 16;

/// The columns beside the data.
#[derive(Clone, Copy, Debug, sqlx::FromRow)]
pub struct RowHead {
    pub partition_id: i64,
    pub end_offset: i64,
    pub appended_at_ms: i64,
}

pub fn encode(head: RowHead, records: &[Record]) -> Bytes {
    let size = |r: &Record| r.size_bytes() + RECORD_FRAME_BYTES + 8 * r.headers.len();
    let mut data = Vec::with_capacity(1 + records.iter().map(size).sum::<usize>() + CRC_BYTES);
    data.put_u8(FORMAT);
    for record in records {
        data.put_u32_le((head.end_offset - record.offset) as u32);
        put_field(&mut data, record.key.as_deref());
        put_field(&mut data, record.value.as_deref());
        data.put_u32_le(record.headers.len() as u32);
        for header in &record.headers {
            put_field(&mut data, Some(&header.name));
            put_field(&mut data, Some(&header.value));
        }
    }
    data.put_u32_le(checksum(head, &data));
    data.into()
}

/// The records share the memory of `data`.
pub fn decode(head: RowHead, mut data: Bytes) -> Result<Vec<Record>> {
    let damaged = |reason: &str| {
        LogError::Damaged(format!(
            "the batch before offset {} (partition_id {} in log.sqlite) {reason}",
            head.end_offset, head.partition_id
        ))
    };
    if data.len() <= CRC_BYTES {
        return Err(damaged("is cut short"));
    }
    let crc = data.split_off(data.len() - CRC_BYTES).get_u32_le();
    if crc != checksum(head, &data) {
        return Err(damaged("fails its checksum"));
    }
    if data.get_u8() != FORMAT {
        return Err(damaged("has the format of a newer version of Rioni"));
    }
    let mut records = Vec::new();
    while !data.is_empty() {
        records.push(take_record(head, &mut data).ok_or_else(|| damaged("is malformed"))?);
    }
    Ok(records)
}

fn checksum(head: RowHead, data: &[u8]) -> u32 {
    let mut hasher = crc32fast::Hasher::new();
    for column in [head.partition_id, head.end_offset, head.appended_at_ms] {
        hasher.update(&column.to_le_bytes());
    }
    hasher.update(data);
    hasher.finalize()
}

fn put_field(data: &mut Vec<u8>, field: Option<&[u8]>) {
    data.put_u32_le(field.map_or(NULL, |bytes| bytes.len() as u32));
    data.put_slice(field.unwrap_or_default());
}

fn take_record(head: RowHead, data: &mut Bytes) -> Option<Record> {
    let offset = head.end_offset - i64::from(data.try_get_u32_le().ok()?);
    let key = take_field(data)?;
    let value = take_field(data)?;
    let headers = (0..data.try_get_u32_le().ok()?)
        .map(|_| {
            let name = take_field(data)??;
            let value = take_field(data)??;
            Some(Header { name, value })
        })
        .collect::<Option<_>>()?;
    Some(Record {
        offset,
        appended_at_ms: head.appended_at_ms,
        key,
        value,
        headers,
        block: None,
    })
}

/// `None` if the data ends too soon, `Some(None)` for null.
fn take_field(data: &mut Bytes) -> Option<Option<Bytes>> {
    match data.try_get_u32_le().ok()? {
        NULL => Some(None),
        length if length as usize <= data.len() => Some(Some(data.split_to(length as usize))),
        _ => None,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const HEAD: RowHead = RowHead {
        partition_id: 3,
        end_offset: 100,
        appended_at_ms: 1_700_000_000_000,
    };

    fn random_records(rng: &mut fastrand::Rng) -> Vec<Record> {
        let bytes = |rng: &mut fastrand::Rng| (0..rng.usize(..9)).map(|_| rng.u8(..)).collect();
        (0..rng.i64(1..6))
            .map(|index| Record {
                offset: 80 + index * 3,
                appended_at_ms: HEAD.appended_at_ms,
                key: rng.bool().then(|| bytes(rng)),
                value: rng.bool().then(|| bytes(rng)),
                headers: (0..rng.usize(..3))
                    .map(|_| Header {
                        name: bytes(rng),
                        value: bytes(rng),
                    })
                    .collect(),
                block: None,
            })
            .collect()
    }

    #[test]
    fn records_come_back_as_they_were() {
        let mut rng = fastrand::Rng::with_seed(1);
        for _ in 0..500 {
            let records = random_records(&mut rng);
            assert_eq!(decode(HEAD, encode(HEAD, &records)).unwrap(), records);
        }
    }

    #[test]
    fn every_flipped_bit_every_cut_and_a_changed_column_are_noticed() {
        let data = encode(HEAD, &random_records(&mut fastrand::Rng::with_seed(2)));
        let is_damaged = |head, data| matches!(decode(head, data), Err(LogError::Damaged(_)));
        for bit in 0..data.len() * 8 {
            let mut flipped = data.to_vec();
            flipped[bit / 8] ^= 1 << (bit % 8);
            assert!(is_damaged(HEAD, flipped.into()), "bit {bit}");
            assert!(is_damaged(HEAD, data.slice(..bit / 8)), "cut {bit}");
        }
        let end_offset = HEAD.end_offset + 1;
        assert!(is_damaged(RowHead { end_offset, ..HEAD }, data));
    }

    #[test]
    fn the_stored_bytes_do_not_change() {
        let record = Record {
            offset: 99,
            appended_at_ms: HEAD.appended_at_ms,
            key: Some("k".into()),
            value: None,
            headers: vec![Header {
                name: "n".into(),
                value: "v".into(),
            }],
            block: None,
        };
        let stored = b"\x01\x01\0\0\0\x01\0\0\0k\xff\xff\xff\xff\x01\0\0\0\x01\0\0\0n\x01\0\0\0v\x39\x8b\x25\xdf";
        assert_eq!(encode(HEAD, &[record]), stored[..]);
    }

    #[test]
    fn a_newer_format_is_named() {
        let mut data = vec![FORMAT + 1];
        data.put_u32_le(checksum(HEAD, &data));
        let error = decode(HEAD, data.into()).unwrap_err();
        assert!(error.to_string().contains("newer version"));
    }
}
