//! One attempt to write one partition's records.

use std::{io::Write, time::Duration};

use anyhow::anyhow;
use flate2::{Compression, write::GzEncoder};
use reqwest::{Method, StatusCode, header};
use rioni_client::{ClientError, Published};
use rioni_log::{LogError, Shortfall};
use rioni_model::replica::{Record, Replicated, Shipment};
use rioni_runtime::blocking::off_thread;
use serde_json::Value;

use super::{nakadi, site::Site};
use crate::end::BusEnd;

const BATCH_BYTES: usize = 2 << 20;
const BATCH_EVENTS: usize = 10_000;
/// A link that drops packets in silence must not hold a partition for long.
const REQUEST_TIMEOUT: Duration = Duration::from_secs(45);
const ZSTD_LEVEL: i32 = 1;

pub struct Setback {
    /// How many of the first records are stored.
    pub stored: usize,
    pub why: Why,
}

pub enum Why {
    /// One of the other records is at fault: this one among them, if the target says.
    Refused {
        culprit: Option<usize>,
        cause: String,
    },
    Other(anyhow::Error),
}

impl Setback {
    pub fn refusal(culprit: Option<usize>, cause: impl ToString) -> Self {
        Self {
            stored: 0,
            why: Why::Refused {
                culprit,
                cause: cause.to_string(),
            },
        }
    }

    pub fn other(error: impl Into<anyhow::Error>) -> Self {
        Self {
            stored: 0,
            why: Why::Other(error.into()),
        }
    }
}

impl Site {
    /// Bytes and events.
    pub fn batch_limits(&self) -> (usize, usize) {
        match self {
            // Escapes can make the body several times as large.
            Self::Bus(_, Some(limits)) => (
                BATCH_BYTES.min(limits.max_batch_bytes / 4),
                BATCH_EVENTS.min(limits.max_batch_events),
            ),
            _ => (BATCH_BYTES, BATCH_EVENTS),
        }
    }

    /// Returns how many of the first records the target had already.
    pub async fn write(
        &self,
        source: &str,
        partition: u32,
        records: &[Record],
    ) -> Result<usize, Setback> {
        match self {
            Self::Bus(end, Some(_)) => {
                let shipment = Shipment {
                    source: source.to_owned(),
                    partition,
                    records: records.to_vec(),
                };
                replicate(end, shipment)
                    .await
                    .map(|known| known.min(records.len()))
            }
            Self::Bus(end, None) => publish(end, partition, records).await.map(|()| 0),
            Self::Topic(topic) => topic.append(partition, records).await.map(|()| 0).map_err(
                |Shortfall {
                     stored,
                     is_refusal,
                     cause,
                 }| match is_refusal {
                    true => Setback {
                        stored,
                        ..Setback::refusal(None, cause)
                    },
                    false => Setback {
                        stored,
                        ..Setback::other(LogError::Unavailable(cause))
                    },
                },
            ),
        }
    }
}

async fn replicate(end: &BusEnd, shipment: Shipment) -> Result<usize, Setback> {
    let pack = move || zstd::bulk::compress(&serde_json::to_vec(&shipment)?, ZSTD_LEVEL);
    let body = off_thread(pack).await.map_err(Setback::other)?;
    let reply = post(end, "replica", ("application/json", "zstd"), body).await?;
    if reply.status != StatusCode::OK {
        return Err(refusal_among(&reply.body, Some));
    }
    let Replicated { known } = serde_json::from_value(reply.body).map_err(Setback::other)?;
    Ok(known)
}

/// An ordinary publish takes one kind of record, so this may be several.
async fn publish(end: &BusEnd, partition: u32, records: &[Record]) -> Result<(), Setback> {
    let mut stored = 0;
    while stored < records.len() {
        let after = |setback: Setback| Setback {
            stored: stored + setback.stored,
            ..setback
        };
        let run = nakadi::next_run(&end.name, partition, &records[stored..]).map_err(after)?;
        if !run.indexes.is_empty() {
            let mut packer = GzEncoder::new(Vec::new(), Compression::fast());
            let body = packer.write_all(&run.body).and_then(|()| packer.finish());
            let body = body.map_err(|error| after(Setback::other(error)))?;
            let reply = post(end, run.route, (run.media_type, "gzip"), body)
                .await
                .map_err(after)?;
            judge(&reply, &run.indexes).map_err(after)?;
        }
        stored += run.length;
    }
    Ok(())
}

fn judge(reply: &Published, indexes: &[usize]) -> Result<(), Setback> {
    match reply.status {
        StatusCode::OK => Ok(()),
        StatusCode::MULTI_STATUS => {
            let items = reply.body.as_array().map_or(&[][..], Vec::as_slice);
            let first = items
                .iter()
                .position(|item| item["publishing_status"] != "submitted")
                .unwrap_or(0);
            let cause = format!(
                "the target stored only a part of a batch: {}",
                reply.body[first]["detail"]
            );
            Err(Setback {
                stored: indexes.get(first).copied().unwrap_or(0),
                ..Setback::other(ClientError::Broken(cause))
            })
        }
        _ => Err(refusal_among(&reply.body, |index| {
            indexes.get(index).copied()
        })),
    }
}

fn refusal_among(items: &Value, place: impl Fn(usize) -> Option<usize>) -> Setback {
    let failed =
        rioni_terminal::items(items).position(|item| item["publishing_status"] == "failed");
    let detail = items[failed.unwrap_or(0)]["detail"]
        .as_str()
        .filter(|text| !text.is_empty());
    Setback::refusal(
        failed.and_then(place),
        detail.unwrap_or("the server gave no reason"),
    )
}

async fn post(
    end: &BusEnd,
    route: &str,
    (media_type, encoding): (&str, &str),
    body: Vec<u8>,
) -> Result<Published, Setback> {
    let request = (end.request(Method::POST, &[route]).timeout(REQUEST_TIMEOUT))
        .header(header::CONTENT_TYPE, media_type)
        .header(header::CONTENT_ENCODING, encoding);
    (end.client.publish(request.body(body)).await).map_err(|error| match error.status() {
        Some(StatusCode::BAD_REQUEST | StatusCode::PAYLOAD_TOO_LARGE) => {
            Setback::refusal(None, error)
        }
        _ => Setback::other(anyhow!(error)),
    })
}
