//! Finding out what an unfinished attempt stored: stop its writer, then look for its mark.

use std::{collections::BTreeMap, time::Duration};

use rioni_log::{Log, LogError};
use rioni_runtime::clock;
use tokio::time::{Instant, timeout_at};

use super::{
    ClaimError,
    progress::{Attempt, Mark, Progress, Span},
};
use crate::{
    publish::PublishError,
    registry::{Loaded, Registry},
};

/// How long one request searches. The next request goes on where it stopped.
const TIMEOUT: Duration = Duration::from_secs(5);
const CHUNK_BYTES: usize = 1 << 20;
/// How far the clocks of nodes and brokers may differ.
const CLOCK_MARGIN_MS: i64 = 60_000;

const EXPIRED: ClaimError = ClaimError::Unknowable("retention");
const COMPACTED: ClaimError = ClaimError::Unknowable("compaction");

/// Moves what the attempt stored into `progress.stored`, and returns whether that is all of the
/// batch. After an error, `progress` holds how far the search came.
pub async fn settle<C>(
    registry: &Registry,
    loaded: &Loaded,
    progress: &mut Progress<C>,
) -> Result<bool, PublishError> {
    let Some(attempt) = &mut progress.attempt else {
        return Ok(false);
    };
    let mut timelines = loaded.timelines.all();
    // If the timeline is unknown, this node has yet to hear of a switch.
    let timeline = timelines.find(|timeline| timeline.topic == attempt.topic);
    let timeline = timeline.ok_or(ClaimError::InProgress)?;
    if timeline.cleaned_up {
        return Err(EXPIRED.into());
    }
    let log = registry.logs.get(&timeline.storage).await?;
    fence(&*log, attempt).await?;

    // An append is atomic, so one record proves that all are stored, unless a switch has cut some off.
    let is_open = timeline.last_offsets.is_none();
    let mut search = Search {
        log: &*log,
        topic: &timeline.topic,
        mark: Mark::of(attempt),
        deadline: Instant::now() + TIMEOUT,
        found: (!is_open).then_some(&mut progress.stored),
    };
    for span in &mut attempt.spans {
        if let Some(last) = timeline.last_offset(span.partition) {
            span.until = span.until.min(last + 1);
        }
        if search.finds_proof(span).await? {
            return Ok(true);
        }
    }
    if progress.stored.len() == progress.events {
        return Ok(true);
    }

    // Only the active timeline is ever compacted.
    let may_be_compacted = is_open && loaded.event_type.cleanup_policy.compacts() && {
        let lag = log.compaction_lag(&attempt.topic).await?;
        let age_ms = clock::now().millis() - attempt.began_at_ms + CLOCK_MARGIN_MS;
        i128::from(age_ms) >= lag.as_millis() as i128
    };
    if let Some(doubt) = doubt(&attempt.spans, is_open, may_be_compacted) {
        return Err(doubt.into());
    }
    progress.attempt = None;
    Ok(false)
}

async fn fence(log: &dyn Log, attempt: &mut Attempt) -> Result<(), LogError> {
    if !attempt.is_fenced {
        log.fence(&attempt.writer).await?;
        let partitions = Vec::from_iter(attempt.spans.iter().map(|span| span.partition));
        let bounds = log.bounds(&attempt.topic, &partitions).await?;
        for (span, bounds) in attempt.spans.iter_mut().zip(bounds) {
            span.until = bounds.end;
        }
        attempt.is_fenced = true;
    }
    Ok(())
}

/// Why records that were not found may have been stored all the same.
fn doubt(spans: &[Span], is_atomic: bool, may_be_compacted: bool) -> Option<ClaimError> {
    let of_span = |span: &Span| match span {
        Span {
            has_expired: true, ..
        } => Some(EXPIRED),
        Span { has_gaps: true, .. } if may_be_compacted => Some(COMPACTED),
        _ => None,
    };
    let is_disproved = is_atomic && spans.iter().any(|span| of_span(span).is_none());
    spans.iter().find_map(of_span).filter(|_| !is_disproved)
}

struct Search<'a> {
    log: &'a dyn Log,
    topic: &'a str,
    mark: Mark,
    deadline: Instant,
    /// `None` if the first marked record is proof enough.
    found: Option<&'a mut BTreeMap<usize, u32>>,
}

impl Search<'_> {
    async fn finds_proof(&mut self, span: &mut Span) -> Result<bool, PublishError> {
        let mut reader = None;
        while span.from < span.until {
            let open = || self.log.reader(self.topic, span.partition, span.from);
            let next = reader.get_or_insert_with(open).next(CHUNK_BYTES);
            let chunk = match timeout_at(self.deadline, next).await {
                Ok(Ok(chunk)) => chunk,
                Ok(Err(LogError::OutOfRange(_))) => {
                    let bounds = self.log.bounds(self.topic, &[span.partition]).await?;
                    span.has_expired = true;
                    span.from = match bounds.first() {
                        Some(bounds) if bounds.first > span.from => bounds.first,
                        _ => span.until,
                    };
                    reader = None;
                    continue;
                }
                Ok(Err(error)) => return Err(error.into()),
                Err(_) => return Err(ClaimError::InProgress.into()),
            };
            let next = chunk.next.min(span.until);
            let records = &chunk.records[..chunk.records.partition_point(|r| r.offset < next)];
            for index in records.iter().filter_map(|r| self.mark.index_in(r)) {
                match &mut self.found {
                    Some(found) => _ = found.insert(index, span.partition),
                    None => return Ok(true),
                }
            }
            span.has_gaps |= (records.len() as i64) < next - span.from;
            span.from = next;
        }
        Ok(false)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn absence_is_proof_only_where_nothing_can_have_been_removed() {
        let span = |kind| Span {
            partition: 0,
            from: 0,
            until: 0,
            has_expired: kind == 'x',
            has_gaps: kind == 'g',
        };
        // x has expired, g has gaps, and . is intact.
        for (spans, is_atomic, may_be_compacted, expected) in [
            ("..", false, true, None),
            ("gg", true, false, None),
            ("gg", true, true, Some(COMPACTED)),
            ("g.", true, true, None),
            ("xg", true, false, None),
            ("xg", true, true, Some(EXPIRED)),
            ("x.", true, false, None),
            (".x", false, false, Some(EXPIRED)),
        ] {
            let all = Vec::from_iter(spans.chars().map(span));
            assert_eq!(
                doubt(&all, is_atomic, may_be_compacted),
                expected,
                "{spans}"
            );
        }
    }
}
