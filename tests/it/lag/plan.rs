//! A pipeline in which each event is given its fate. What is expected follows from the fates
//! alone: nothing here pairs events.

use std::collections::BTreeMap;

use super::*;

const START: i64 = 1_700_000_000_000;
const SINCE: i64 = START + 3500;
const UNTIL: i64 = START + 55_000;
const WINDOW: i64 = 10_000;
const DISORDER: i64 = 2000;
const LOST_AFTER: i64 = 20_000;
/// Neighbours above this are the same float.
const FIRST_ID: i64 = 1 << 60;
/// One more stays empty.
const USED_PARTITIONS: u32 = 3;
pub const PARTITIONS: u32 = USED_PARTITIONS + 1;

#[derive(Clone, Copy)]
pub struct Planted {
    pub id: i64,
    pub time: i64,
    pub partition: u32,
}

#[derive(Default)]
pub struct Plan {
    /// In the order of publishing, which is time order give or take the allowed disorder.
    pub sources: Vec<Planted>,
    pub targets: Vec<Planted>,
    pairs: Vec<Value>,
    windows: BTreeMap<i64, Expected>,
}

#[derive(Default)]
struct Expected {
    lags: Vec<i64>,
    counts: BTreeMap<&'static str, u64>,
}

impl Plan {
    pub fn new(seed: u64) -> Self {
        let (mut plan, mut random) = (Self::default(), fastrand::Rng::with_seed(seed));
        let (mut sources, mut targets) = (Vec::new(), Vec::new());
        for n in 0..1500 {
            let (mut id, time) = (FIRST_ID + n, START - 5000 + 45 * n);
            let mut arrive = |id, delay: i64| targets.push((id, time + delay));
            let lag = match random.u8(..20) {
                0 => None,
                1 => {
                    let delay = LOST_AFTER + random.i64(1..1000);
                    arrive(id, delay);
                    plan.count(time + delay, "unmatched");
                    None
                }
                2 => Some(random.i64(-DISORDER..0)),
                3 => Some(random.i64(10_000..=LOST_AFTER)),
                // One key, several times on its way at once.
                4 | 5 => {
                    id = 7;
                    Some(3000 + n % 40)
                }
                6 => {
                    arrive(id, 500 + random.i64(0..=LOST_AFTER));
                    plan.count(time, "duplicated");
                    Some(500)
                }
                7 => {
                    arrive(-id, 0);
                    plan.count(time, "unmatched");
                    Some(0)
                }
                _ => Some(random.i64(0..1500)),
            };
            sources.push((id, time));
            match lag {
                Some(lag) => {
                    arrive(id, lag);
                    plan.pair(id, time, lag);
                }
                None => plan.count(time, "lost"),
            }
        }
        let mut spread = |events: Vec<(i64, i64)>| {
            let mut events = Vec::from_iter(events.into_iter().map(|(id, time)| Planted {
                id,
                time,
                partition: random.u32(..USED_PARTITIONS),
            }));
            events.sort_by_cached_key(|event| event.time + random.i64(0..DISORDER));
            events
        };
        (plan.sources, plan.targets) = (spread(sources), spread(targets));
        plan
    }

    pub fn flags() -> String {
        let (since, until) = (rfc_3339(SINCE), rfc_3339(UNTIL));
        format!(
            "--since {since} --until {until} --window {WINDOW}ms --disorder {DISORDER}ms --lost-after {LOST_AFTER}ms"
        )
    }

    /// Runs the command, and compares every member of every line.
    pub async fn check(&self, words: &str) -> Process {
        let lag = run(&format!("{words} --json {}", Self::flags()), 0).await;
        let mut pairs = printed(&lag, "pair");
        pairs.sort_by_key(|pair| pair["timestamp0"].as_i64());
        assert_eq!(pairs.len(), self.pairs.len(), "{}", lag.stderr());
        (pairs.iter().zip(&self.pairs)).for_each(|(found, planted)| assert_eq!(found, planted));

        let (windows, expected) = (printed(&lag, "window"), self.windows());
        assert_eq!(windows.len(), expected.len());
        for (mut found, expected) in windows.into_iter().zip(expected) {
            for name in ["avg_lag_ms", "stddev_lag_ms"] {
                let error = found[name].as_f64().unwrap() - expected[name].as_f64().unwrap();
                assert!(error.abs() < 1e-6, "{found} is not {expected}");
                found[name] = expected[name].clone();
            }
            assert_eq!(found, expected);
        }
        lag
    }

    pub fn windows(&self) -> Vec<Value> {
        let window = |(start, Expected { lags, counts }): (&i64, &Expected)| {
            let mut lags = lags.clone();
            lags.sort();
            let (n, total) = (lags.len() as i64, lags.iter().sum::<i64>());
            let squares: i64 = lags.iter().map(|lag| lag * lag).sum();
            let rank = |percent: i64| {
                let is_enough = |&&lag: &&i64| {
                    100 * lags.iter().filter(|other| **other <= lag).count() as i64 >= percent * n
                };
                lags.iter().find(is_enough)
            };
            json!({
                "type": "window", "window_start": start, "window_end": start + WINDOW, "count": n,
                "min_lag_ms": lags.first(), "max_lag_ms": lags.last(),
                "avg_lag_ms": total as f64 / n as f64,
                "stddev_lag_ms": ((n * squares - total * total) as f64).sqrt() / n as f64,
                "p50_lag_ms": rank(50), "p95_lag_ms": rank(95), "p99_lag_ms": rank(99),
                "lost": 0, "late": 0, "duplicated": 0, "clock_skew": 0, "unmatched": 0,
                "out_of_order": 0, "pending": 0, "unreadable": 0, "dropped": 0,
            })
            .with(json!(counts))
        };
        self.windows.iter().map(window).collect()
    }

    fn pair(&mut self, id: i64, time: i64, lag: i64) {
        let late = time + lag >= time / WINDOW * WINDOW + WINDOW + DISORDER;
        for (name, applies) in [("late", late), ("clock_skew", lag < 0)] {
            if applies {
                self.count(time, name);
            }
        }
        if let Some(window) = self.window(time) {
            window.lags.push(lag);
            self.pairs.push(json!({
                "type": "pair", "key": id.to_string(), "timestamp0": time, "timestamp1": time + lag,
                "lag_ms": lag, "late": late, "clock_skew": lag < 0,
            }));
        }
    }

    fn count(&mut self, time: i64, name: &'static str) {
        if let Some(window) = self.window(time) {
            *window.counts.entry(name).or_default() += 1;
        }
    }

    fn window(&mut self, time: i64) -> Option<&mut Expected> {
        let is_in_range = (SINCE..UNTIL).contains(&time);
        is_in_range.then(|| self.windows.entry(time / WINDOW * WINDOW).or_default())
    }
}
