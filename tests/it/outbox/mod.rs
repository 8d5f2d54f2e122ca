//! `rioni outbox`, between a service's Postgres and a node. A file for each topic.

mod events;
mod gate;
mod once;
mod order;
mod refusals;
mod replicas;
mod set_up;

use std::{collections::BTreeMap, process::Command};

use regex::Regex;
use sqlx::{AssertSqlSafe, PgConnection, Row};

use self::gate::{Fault, Gate};
use crate::support::*;

const PARTITIONS: u32 = 3;
const KEYS: i64 = 7;
const RESEND: &str = "UPDATE rioni_outbox SET set_aside = false WHERE set_aside";

/// A service's database, with the outbox's tables.
struct Shop {
    link: PgConnection,
    url: String,
    _storage: Storage,
}

fn definition_of_tables(flags: &[&str]) -> String {
    let mut print = rioni();
    let printed = print.args(["outbox", "--print-table"]).args(flags);
    String::from_utf8(printed.output().unwrap().stdout).unwrap()
}

async fn run_on(link: &mut PgConnection, sql: &str) {
    let sql = sqlx::raw_sql(AssertSqlSafe(sql.to_owned()));
    let done = within_deadline("a statement", sql.execute(link)).await;
    done.unwrap();
}

/// Inserts `{"n": …}` for each number, with the key `k` and the number modulo [`KEYS`].
fn insertion(event_type: &str, numbers: std::ops::Range<i64>) -> String {
    format!(
        "INSERT INTO rioni_outbox (event_type, key, event)
         SELECT '{event_type}', 'k' || n % {KEYS}, json_build_object('n', n) FROM generate_series({}, {} - 1) n;",
        numbers.start, numbers.end
    )
}

fn command(database_url: &str, bus: &Api) -> Command {
    let mut command = rioni();
    command
        .args(["outbox", "--metrics-listen=127.0.0.1:0"])
        .args(["--database-url", database_url, "--url", &bus.address()])
        .env("NO_PROXY", "127.0.0.1");
    command
}

impl Shop {
    async fn open() -> Self {
        let storage = Backend::Kafka.storage().await;
        let url = storage.database_url();
        let mut link = connect_to_postgres(&url).await.unwrap();
        run_on(&mut link, &definition_of_tables(&[])).await;
        Self {
            link,
            url,
            _storage: storage,
        }
    }

    fn outbox(&self, bus: &Api, flags: &[&str]) -> Process {
        Process::spawn(command(&self.url, bus).args(flags))
    }

    async fn another_link(&self) -> PgConnection {
        connect_to_postgres(&self.url).await.unwrap()
    }

    async fn run(&mut self, sql: &str) {
        run_on(&mut self.link, sql).await;
    }

    async fn insert(&mut self, numbers: std::ops::Range<i64>) {
        self.run(&insertion("orders", numbers)).await;
    }

    async fn texts(&mut self, query: &str) -> Vec<String> {
        let query = sqlx::raw_sql(AssertSqlSafe(query.to_owned()));
        let rows = query.fetch_all(&mut self.link).await.unwrap();
        rows.iter().map(|row| row.get(0)).collect()
    }

    async fn until_waiting(&mut self, count: usize) {
        let query = "SELECT count(*)::text FROM rioni_outbox WHERE NOT set_aside";
        eventually(&format!("{count} waiting rows"), async || {
            self.texts(query).await == [count.to_string()]
        })
        .await;
    }

    /// Of the rows that are set aside, once none waits.
    async fn causes(&mut self) -> Vec<String> {
        self.until_waiting(0).await;
        let query = "SELECT cause FROM rioni_outbox ORDER BY id";
        self.texts(query).await
    }

    async fn until_empty(&mut self) {
        assert_eq!(self.causes().await, [""; 0]);
    }
}

/// A node with the event type `orders`, in which the key chooses the partition.
async fn start(backend: Backend) -> (Shop, Node, EventType) {
    let (shop, node) = tokio::join!(Shop::open(), backend.start(&[]));
    let orders = node.create(user_partitioned("orders", PARTITIONS)).await;
    (shop, node, orders)
}

/// The numbers in each partition of a type like `orders`.
async fn stored(orders: &EventType) -> BTreeMap<u32, Vec<i64>> {
    // On Kafka a partition ends in a transaction's marker, so reading ends at an event put after it.
    let last = -10 * fastrand::i64(0..1 << 40) - 1;
    let ends = (0..PARTITIONS).map(|partition| event_in(partition, last));
    orders.publish(ends).await;
    let cursors = Value::from_iter((0..PARTITIONS).map(|partition| cursor(partition, "BEGIN")));
    let stream = orders.try_stream_from(&cursors, "batch_limit=1000&batch_flush_timeout=1");
    let (mut stream, mut ended) = (stream.stream().await, 0);
    let mut found = BTreeMap::<_, Vec<_>>::new();
    while ended < PARTITIONS {
        let batch = stream.next_with_events().await;
        let numbers = batch.numbers();
        ended += u32::from(numbers.contains(&last));
        let of_partition = found.entry(batch.partition).or_default();
        of_partition.extend(numbers.into_iter().filter(|n| *n >= 0));
    }
    found
}

/// Expects each number once, and those of each key in one partition and in order.
async fn assert_stored(orders: &EventType, expected: impl IntoIterator<Item = i64>) {
    let (mut all, mut places) = (Vec::new(), BTreeMap::new());
    for (partition, numbers) in stored(orders).await {
        assert!(numbers.is_sorted(), "out of order: {numbers:?}");
        for n in numbers {
            assert_eq!(*places.entry(n % KEYS).or_insert(partition), partition);
            all.push(n);
        }
    }
    all.sort_unstable();
    assert_eq!(all, Vec::from_iter(expected));
}

/// `series` follows `rioni_outbox_`.
async fn metric(outbox: &Process, series: &str) -> Option<f64> {
    let log = outbox.stderr();
    let address = Regex::new("http://([0-9.:]+)/metrics").unwrap();
    let address = address.captures(&log)?[1].to_owned();
    let reply = Api::new(address).get("/metrics").await;
    let text = str::from_utf8(&reply.expect(200).body).unwrap();
    let prefix = format!("rioni_outbox_{series} ");
    let value = text.lines().find_map(|line| line.strip_prefix(&prefix));
    value.map(|value| value.parse().unwrap())
}

async fn until_metric(outbox: &Process, series: &str, value: u32) {
    eventually(&format!("{series} to be {value}"), async || {
        metric(outbox, series).await == Some(value.into())
    })
    .await;
}

async fn until_logged(outbox: &Process, text: &str) {
    eventually(text, async || outbox.stderr().contains(text)).await;
}

/// Expects so many causes, each with the text.
#[track_caller]
fn assert_causes(causes: &[String], count: usize, text: &str) {
    let fits = causes.iter().all(|cause| cause.contains(text));
    assert!(causes.len() == count && fits, "{causes:?}");
}
