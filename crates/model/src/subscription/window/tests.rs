use std::collections::VecDeque;

use serde_json::{Value, json};

use super::*;
use crate::{
    cursor::Position,
    errors::FieldErrors,
    subscription::{
        PartitionKey,
        delivery::{DeliveryDraft, Ordering},
    },
};

pub fn arrival(partition: u32, offset: i64) -> Entry {
    Entry {
        number: 0,
        key: PartitionKey {
            event_type: "orders".parse().unwrap(),
            partition,
        },
        position: Position {
            timeline: 1,
            offset,
        },
        appended_at_ms: 0,
        owner: None,
        stored_bytes: 1,
        size_bytes: 1,
        attempts: 0,
        lease: None,
        due_at_ms: 0,
        not_before_ms: 0,
        ordering_key: None,
        home: Home::Log { copy_at_ms: 0 },
        value: Some("1".into()),
    }
}

fn delivery(members: Value) -> Delivery {
    let draft: DeliveryDraft = serde_json::from_value(members).unwrap();
    draft.checked(&mut FieldErrors::default()).unwrap()
}

fn open(window: &mut Window, entry: Entry) {
    window.insert(Entry {
        number: window.opened,
        ..entry
    });
    window.opened += 1;
}

#[test]
fn room_goes_to_the_partition_with_the_fewest_open_events() {
    const MIB: usize = 1 << 20;
    // A partition is the sizes of its open events, and of those that have been read.
    for (most, ordering, partitions, expected) in [
        (
            4,
            "none",
            vec![(vec![], vec![1; 9]), (vec![], vec![1; 9])],
            vec![2, 2],
        ),
        (
            7,
            "none",
            vec![(vec![1; 3], vec![1; 9]), (vec![], vec![1; 9])],
            vec![1, 3],
        ),
        (
            4,
            "none",
            vec![(vec![], vec![1]), (vec![], vec![1; 9])],
            vec![1, 3],
        ),
        (
            6,
            "partition",
            vec![(vec![1; 3], vec![1; 9]), (vec![1], vec![1; 9])],
            vec![0, 2],
        ),
        (
            9,
            "none",
            vec![(vec![], vec![4, 40]), (vec![16 * MIB - 10], vec![1; 9])],
            vec![1, 0],
        ),
        (9, "none", vec![(vec![], vec![20 * MIB, 1])], vec![1]),
        (9, "none", vec![(vec![], vec![2 * MIB, 1])], vec![1]),
        (1, "none", vec![(vec![1], vec![1])], vec![0]),
    ] {
        let delivery = delivery(
            json!({"mode": "webhook", "url": "http://a", "ordering": ordering, "max_open_events": most}),
        );
        let (mut window, mut arrivals) = (Window::default(), Arrivals::new());
        for (partition, (held, read)) in (0..).zip(partitions) {
            let sized = |stored_bytes| Entry {
                stored_bytes,
                ..arrival(partition, 0)
            };
            held.into_iter()
                .for_each(|size| open(&mut window, sized(size)));
            let read = read.into_iter().map(|size| Arrival {
                entry: sized(size),
                refusal: None,
            });
            arrivals.insert(sized(0).key, read.collect());
        }
        let rules = Rules {
            delivery: &delivery,
            now_ms: 0,
            max_waiting: 9,
        };
        assert_eq!(window.admissible(&arrivals, rules), expected);
    }
}

#[test]
fn slow_events_do_not_keep_a_page_each() {
    let mut window = Window::default();
    for offset in 0..100_000 {
        open(&mut window, arrival(0, offset));
        if offset >= 500 && offset % 250 != 0 {
            window.remove(offset - 500);
        }
    }
    assert!(window.page_sizes.len() <= 2 * window.len() / PAGE_EVENTS + 1);
}

/// Plays the store and the workers, with limits so small that every one of them is met.
#[test]
fn each_keys_events_go_out_in_order_one_at_a_time_and_never_early() {
    const EVENTS: i64 = 120;
    let mut waited = 0;
    for seed in 0..300 {
        let mut rng = fastrand::Rng::with_seed(seed);
        let delivery = delivery(
            json!({"mode": "queue", "ordering": "key", "max_open_events": rng.u32(1..12)}),
        );
        let (max_waiting, keys) = (rng.i64(0..40), rng.i64(1..8));
        let events = Vec::from_iter((0..EVENTS).map(|offset| Entry {
            ordering_key: Some(OrderingKey(rng.i64(..keys).rem_euclid(keys))),
            due_at_ms: if rng.u8(..6) == 0 {
                rng.i64(0..60_000)
            } else {
                0
            },
            ..arrival(0, offset)
        }));
        let read = events.iter().cloned().map(|entry| Arrival {
            entry,
            refusal: None,
        });
        let mut arrivals = Arrivals::from([(events[0].key.clone(), VecDeque::from_iter(read))]);
        let mut window = Window::default();
        let mut outside: BTreeMap<i64, (Entry, Wait)> = BTreeMap::new();
        let mut done = BTreeSet::new();
        let mut now_ms = 0;
        while done.len() < EVENTS as usize {
            now_ms += 100;
            assert!(now_ms < 3_000_000, "seed {seed} is stuck");
            let rules = Rules {
                delivery: &delivery,
                now_ms,
                max_waiting,
            };
            let leased = window.entries().filter(|entry| entry.lease.is_some());
            for number in Vec::from_iter(leased.map(|entry| entry.number)) {
                match rng.u8(..8) {
                    0..=3 => {
                        let key = window.remove(number).unwrap().ordering_key;
                        done.insert(number);
                        let next = outside.values_mut().find(|(it, _)| it.ordering_key == key);
                        if let Some((_, wait)) =
                            next.filter(|_| !window.lacking(key.into_iter().collect()).is_empty())
                        {
                            *wait = Wait::Time;
                        }
                    }
                    4 => {
                        let entry = window.change(number).unwrap();
                        (entry.lease, entry.due_at_ms) = (None, now_ms + rng.i64(0..3000));
                    }
                    _ => {}
                }
            }
            let due = outside.extract_if(.., |_, (it, wait)| {
                *wait == Wait::Time && it.due_at_ms <= now_ms
            });
            for (_, (entry, _)) in Vec::from_iter(due.take(window.room(rules).0)) {
                window.bring_back(entry);
            }
            for lane in window.unknown_lanes(&arrivals) {
                let waits = outside
                    .values()
                    .any(|(it, _)| it.ordering_key.map(Lane::Key) == Some(lane.clone()));
                window.known_lanes.insert(lane, waits);
            }
            let (first_new, count) = (window.opened, window.admissible(&arrivals, rules)[0]);
            for arrival in arrivals.values_mut().next().unwrap().drain(..count) {
                open(&mut window, arrival.entry);
            }
            for is_starved in [false, true] {
                let (wanted, first_new) = match is_starved {
                    false => (window.should_leave(rules, first_new), first_new),
                    true => (
                        window.in_the_way(rules, window.is_crowded(rules), |_| true),
                        i64::MAX,
                    ),
                };
                for (entry, wait) in window.take_out(&wanted, rules, first_new).0 {
                    waited += 1;
                    outside.insert(entry.number, (entry, wait));
                }
            }
            assert!(
                window.len() <= delivery.bounds().max_open_events as usize,
                "seed {seed}"
            );
            assert_eq!(window.waiting.events(), outside.len() as i64);
            assert!(window.waiting.events() <= max_waiting, "seed {seed}");

            let due = window
                .due(Ordering::Key, now_ms, |_| true)
                .take(rng.usize(..4));
            for number in Vec::from_iter(due.map(|entry| entry.number)) {
                let (earlier, event) = (&events[..number as usize], &events[number as usize]);
                let mut same = earlier
                    .iter()
                    .filter(|it| it.ordering_key == event.ordering_key);
                assert!(
                    same.all(|it| done.contains(&it.position.offset)),
                    "seed {seed}"
                );
                assert!(event.due_at_ms <= now_ms, "seed {seed}");
                let entry = window.change(number).unwrap();
                (entry.lease, entry.due_at_ms) = (Some(1), i64::MAX);
            }
        }
    }
    assert!(waited > 10_000, "{waited}");
}
