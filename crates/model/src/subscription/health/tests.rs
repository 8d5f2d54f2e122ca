use super::{HealthState::*, *};
use crate::{id::StreamId, subscription::PartitionKey};

const fn seconds(count: i64) -> Option<i64> {
    Some(count * 1000)
}

/// Two partitions of one stream that has run for an hour. The first has nine events of five minutes ago.
fn facts(mode: Mode) -> Facts {
    let quiet = |partition| PartitionFacts {
        key: PartitionKey {
            event_type: "orders".parse().unwrap(),
            partition,
        },
        waiting: 0,
        oldest_ms: None,
        leased: 0,
        deferred: 0,
        holder: Some(StreamId::NIL),
        held_ms: seconds(3600),
        gathering_ms: 0,
        returning_ms: None,
        moved_ms: seconds(400),
        committed_ms: seconds(400),
        failed_streams: 0,
        failed_ms: None,
        lost_ms: None,
    };
    let delivery = match mode {
        Mode::Stream => DeliveryFacts::default(),
        _ => DeliveryFacts {
            lease_ms: 30_000,
            settled_ms: seconds(400),
            asked_ms: seconds(2).filter(|_| mode == Mode::Queue),
            asking_ms: seconds(3600),
            ..DeliveryFacts::default()
        },
    };
    Facts {
        now: Timestamp::from_millis(1_700_000_000_000),
        patience_ms: 60_000,
        mode,
        partitions: vec![
            PartitionFacts {
                waiting: 9,
                oldest_ms: seconds(300),
                ..quiet(0)
            },
            quiet(1),
        ],
        is_whole: true,
        delivery,
        dead_letters: 0,
        filter_failed_ms: None,
        met_invalid_ms: None,
        earlier: None,
    }
}

fn drain(facts: &mut Facts) {
    facts.partitions[0].waiting = 0;
}

fn disconnect(facts: &mut Facts) {
    facts.partitions.iter_mut().for_each(|it| it.holder = None);
}

fn commit(facts: &mut Facts, earlier: Option<i64>) {
    facts.partitions[0].moved_ms = seconds(1);
    facts.delivery.settled_ms = seconds(1);
    facts.earlier = earlier.map(|events| EarlierLag {
        ago_ms: 120_000,
        events,
    });
}

fn fail(facts: &mut Facts, streams: u32, ago_seconds: i64) {
    let first = &mut facts.partitions[0];
    (first.failed_streams, first.failed_ms, first.held_ms) =
        (streams, seconds(ago_seconds), seconds(1));
}

type Case = (fn(&mut Facts), HealthState, &'static str);

fn check(mode: Mode, cases: &[Case]) {
    for (change, state, words) in cases {
        let mut facts = facts(mode);
        change(&mut facts);
        let worst = Health::of(&facts).worst;
        assert!(
            worst.state == *state && worst.cause.contains(words),
            "{worst:?}, and not {state}: {words}"
        );
    }
}

#[rustfmt::skip]
#[test]
fn each_state_of_a_stream() {
    check(Mode::Stream, &[
        (|_| {}, Stalled, "not committed partition 0 for 5 min. 9 events are waiting, the oldest for 5 min."),
        (|it| it.partitions.clear(), NotStarted, "No consumer has connected yet"),
        (drain, CaughtUp, "No event"),
        (|it| { drain(it); disconnect(it) }, Idle, "No consumer"),
        (disconnect, Unattended, "No consumer is connected. 9 events"),
        (|it| it.partitions[0].holder = None, Unattended, "No connected stream holds partition 0"),
        (|it| (it.partitions[0].holder, it.partitions[0].oldest_ms) = (None, seconds(1)), Working, "9 events"),
        // An event on a quiet partition, a consumer that has just come, and one that is busy elsewhere.
        (|it| it.partitions[0].oldest_ms = seconds(30), Working, "the oldest for 30 s"),
        (|it| it.partitions[0].held_ms = seconds(5), Behind, "9 events"),
        (|it| (it.partitions[1].committed_ms, it.partitions[0].oldest_ms) = (seconds(1), seconds(90)), Behind, "9 events"),
        (|it| it.partitions[1].committed_ms = seconds(1), Stalled, "partition 0 for 5 min"),
        (|it| { it.partitions.resize(9, it.partitions[1].clone()); it.partitions.iter_mut().for_each(|it| it.waiting = 1); it.partitions[1].committed_ms = seconds(1) }, Behind, "9 events"),
        // The server itself holds a batch back until it is full.
        (|it| it.partitions[0].gathering_ms = 280_000, Working, "9 events"),
        (|it| it.partitions[0].gathering_ms = 120_000, Stalled, "for 3 min"),
        (|it| fail(it, 1, 5), Stalled, "for 5 min"),
        (|it| fail(it, 3, 5), Failing, "3 streams in a row ended without committing partition 0"),
        (|it| { fail(it, 3, 5); disconnect(it) }, Failing, "3 streams"),
        (|it| { fail(it, 3, 7200); disconnect(it) }, Unattended, "No consumer"),
        (|it| commit(it, Some(9)), Behind, "only as fast as they come"),
        (|it| commit(it, Some(4)), Behind, "5 events more than 2 min ago"),
        (|it| commit(it, Some(12)), Behind, "catching up, and at the pace of the last 2 min needs 6 min"),
        (|it| { drain(it); it.is_whole = false }, NotChecked, "The log did not say"),
        (|it| { drain(it); it.dead_letters = 2 }, DeadLetters, "2 events"),
        (|it| { drain(it); it.partitions[1].lost_ms = seconds(7200) }, MissedEvents, "last noticed 2 h ago"),
        (|it| { drain(it); it.filter_failed_ms = seconds(5) }, MissedEvents, "The filter failed"),
        (|it| { drain(it); it.met_invalid_ms = seconds(90_000) }, CaughtUp, "No event"),
    ]);
}

#[rustfmt::skip]
#[test]
fn each_state_of_a_queue() {
    check(Mode::Queue, &[
        (|_| {}, Stalled, "have accepted none for 5 min"),
        (|it| it.delivery.lease_ms = 600_000, Behind, "9 events"),
        (|it| it.delivery.asking_ms = seconds(3), Behind, "9 events"),
        (|it| commit(it, None), Behind, "9 events"),
        (|it| it.delivery.asked_ms = None, Unattended, "No worker has been seen"),
        (|it| it.delivery.asked_ms = seconds(90), Unattended, "for 1 min 30 s"),
        (|it| { drain(it); it.delivery.asked_ms = seconds(90) }, Idle, "No event"),
        (|it| { drain(it); it.delivery.asked_ms = seconds(90); it.partitions[0].leased = 1 }, Working, "Being delivered: 1 event"),
        (drain, CaughtUp, "No event"),
        (|it| { drain(it); it.partitions[0].deferred = 1 }, Working, "Put off until later: 1 event"),
        (|it| (it.delivery.is_ordered, it.partitions[0].deferred) = (true, 1), Behind, "keep their order"),
        (|it| { drain(it); (it.partitions[0].deferred, it.partitions[0].returning_ms) = (3, seconds(90)) }, Failing, "accepted none for 1 min 30 s"),
        (|it| { drain(it); (it.partitions[0].deferred, it.partitions[0].returning_ms) = (3, seconds(30)) }, Working, "Put off"),
        (|it| { drain(it); commit(it, None); (it.partitions[0].deferred, it.partitions[0].returning_ms) = (3, seconds(90)) }, Working, "Put off"),
        (|it| it.delivery.held_up = Some("No room.".into()), Failing, "No room."),
    ]);
}

#[rustfmt::skip]
#[test]
fn each_state_of_a_webhook() {
    fn fails(facts: &mut Facts) {
        facts.delivery.failure = Some((facts.partitions[0].key.clone(), "attempt 2 failed: 500".into()));
    }
    check(Mode::Webhook, &[
        (|_| {}, Stalled, "has delivered nothing for 5 min"),
        (disconnect, Stalled, "has delivered nothing"),
        (|it| commit(it, None), Behind, "9 events"),
        (fails, Failing, "Attempt 2 failed: 500. Not delivered yet: 9 events."),
        (|it| { fails(it); it.delivery.paused = Some("it answered 410".into()) }, Paused, "It answered 410. Attempt 2"),
        (|it| { drain(it); it.partitions[0].deferred = 3 }, CaughtUp, "Put off until later: 3 events"),
    ]);
}

#[test]
fn whoever_may_not_list_letters_is_never_told_that_all_is_well() {
    for (letters, parks, is_drained, expected) in [
        (0, true, true, vec![NotChecked]),
        (2, true, true, vec![NotChecked]),
        (2, false, true, vec![NotChecked]),
        (0, false, true, vec![CaughtUp]),
        (2, true, false, vec![Stalled, NotChecked]),
    ] {
        let mut facts = facts(Mode::Stream);
        facts.dead_letters = letters;
        if is_drained {
            drain(&mut facts);
        }
        let seen = Health::of(&facts).without_dead_letters(parks);
        let states = [&seen.worst]
            .into_iter()
            .chain(&seen.also)
            .map(|it| it.state);
        assert_eq!(
            (Vec::from_iter(states), seen.dead_letters),
            (expected, None)
        );
    }
}
