use super::{Side::*, *};

const LIVE: Settings = Settings {
    window: 100,
    disorder: 10,
    lost_after: 50,
    since: 1000,
    until: None,
    memory_bytes: 1 << 20,
};
const NOW: i64 = 1_000_000;

/// Partition 0 is the source's, and 1 the target's.
fn monitor(settings: Settings) -> Monitor {
    let mut monitor = Monitor::new(settings);
    monitor.add_partition(Source);
    monitor.add_partition(Target);
    monitor
}

fn event(key: &str, time: i64) -> Observation {
    Observation {
        key: key.as_bytes().into(),
        time,
        appended_at: time,
    }
}

fn idle_until(monitor: &mut Monitor, partitions: usize, time: i64) -> Vec<Finding> {
    (0..2 * partitions).for_each(|n| monitor.caught_up(n % partitions, time));
    monitor.step(time)
}

fn said(counts: Counts) -> String {
    let some = counts.named().into_iter().filter(|(_, n)| *n > 0);
    Vec::from_iter(some.map(|(name, n)| format!("{n} {name}"))).join(", ")
}

fn windows(findings: Vec<Finding>) -> Vec<String> {
    let shown = |finding| match finding {
        Finding::Window(it) => Some(format!("{}: {}", it.window_start, said(it.counts))),
        Finding::Pair(_) => None,
    };
    findings.into_iter().filter_map(shown).collect()
}

#[test]
fn each_rule_has_an_exact_edge() {
    let cases: &[(&[i64], &[i64], &str)] = &[
        (&[1000], &[1000], "1 paired"),
        (&[1000], &[1050], "1 paired"),
        (&[1000], &[1051], "1 lost, 1 unmatched"),
        (&[1020], &[1010], "1 paired, 1 clock_skew"),
        (&[1020], &[1009], "1 lost, 1 unmatched"),
        (&[1090], &[1109], "1 paired"),
        (&[1090], &[1110], "1 paired, 1 late"),
        (&[1000], &[1005, 1055], "1 paired, 1 duplicated"),
        (&[1000], &[1005, 1056], "1 paired, 1 unmatched"),
        (
            &[1020],
            &[1015, 1016],
            "1 paired, 1 duplicated, 1 clock_skew",
        ),
        (&[1000, 1001], &[1002, 1051], "2 paired"),
        (&[999], &[1001, 1002], ""),
    ];
    for (sources, targets, expected) in cases {
        let mut monitor = monitor(LIVE);
        for (partition, times) in [sources, targets].into_iter().enumerate() {
            (times.iter()).for_each(|&time| monitor.observe(partition, event("k", time), NOW));
        }
        idle_until(&mut monitor, 2, NOW);
        assert_eq!(said(monitor.totals()), *expected, "{sources:?} {targets:?}");
        assert_eq!(monitor.memory_bytes(), 0);
    }
}

#[test]
fn a_live_window_waits_for_its_events_and_later_counts_go_to_the_present() {
    let mut monitor = monitor(LIVE);
    monitor.observe(0, event("a", 1090), NOW);
    assert!(idle_until(&mut monitor, 2, 1120).is_empty());
    monitor.observe(1, event("a", 1125), NOW);
    let closed = windows(idle_until(&mut monitor, 2, 1140));
    assert_eq!(closed, ["1000: 1 paired, 1 late"]);

    monitor.observe(1, event("a", 1145), NOW);
    monitor.observe(0, event("b", 1050), NOW);
    let closed = windows(idle_until(&mut monitor, 2, 1300));
    assert_eq!(closed, ["1100: 1 duplicated, 1 out_of_order"]);
}

#[test]
fn a_silent_partition_makes_no_loss_and_wild_times_move_nothing() {
    let mut monitor = monitor(LIVE);
    for (key, time) in [("a", 1000), ("future", LATEST_TIME), ("b", 5000)] {
        monitor.observe(0, event(key, time), NOW);
    }
    assert!(monitor.step(NOW).is_empty());
    assert_eq!(monitor.furthest_behind(), Some(1));
    monitor.observe(1, event("c", 6000), NOW);
    monitor.step(NOW);
    assert_eq!(monitor.furthest_behind(), Some(0));
    monitor.finish();
    assert_eq!(said(monitor.totals()), "1 lost, 3 pending");
}

#[test]
fn results_do_not_depend_on_the_interleaving() {
    for seed in 0..50 {
        let mut random = fastrand::Rng::with_seed(seed);
        let mut partition = || {
            let times = (1000..2000).step_by(9);
            let jitter = |time| event(&random.u8(..12).to_string(), time + random.i64(0..=10));
            Vec::from_iter(times.map(jitter))
        };
        let partitions = [partition(), partition(), partition(), partition()];
        let mut run = || {
            let mut monitor = monitor(LIVE);
            monitor.add_partition(Source);
            monitor.add_partition(Target);
            let (mut rest, mut findings) = (partitions.clone().map(Vec::into_iter), Vec::new());
            while rest.iter().any(|events| events.len() > 0) {
                let index = random.usize(..4);
                for event in rest[index].by_ref().take(random.usize(..20)) {
                    monitor.observe(index, event, NOW);
                }
                findings.extend(monitor.step(NOW));
            }
            findings.extend(idle_until(&mut monitor, 4, NOW));
            let totals = monitor.totals();
            assert_eq!(totals.count + totals.lost, 224, "seed {seed}");
            assert_eq!(totals.count + totals.duplicated + totals.unmatched, 224);
            findings
        };
        assert_eq!(run(), run(), "seed {seed}");
    }
}
