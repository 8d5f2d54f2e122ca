//! Lets `scripts/scenarios` play its table against this library.

use std::{
    collections::{HashMap, HashSet},
    error::Error,
    process::ExitCode,
    sync::{LazyLock, Mutex},
    time::Duration,
};

use opentelemetry::{
    Context, context::FutureExt, propagation::TextMapPropagator, trace::TraceContextExt,
};
use opentelemetry_sdk::propagation::TraceContextPropagator;
use rioni_client::{
    Client, Handled, HandlerError, Message, NewSubscription, Start, Until, views::EventType,
};
use serde::Deserialize;
use serde_json::{Value, json};
use tokio::{
    io::{AsyncBufReadExt, BufReader, stdin},
    task::JoinSet,
};

type Outcome = Result<(), Box<dyn Error>>;

static SEEN: LazyLock<Mutex<HashSet<u64>>> = LazyLock::new(Mutex::default);

#[derive(Default, Deserialize)]
#[serde(default)]
struct Config {
    role: String,
    event_type: String,
    partitions: u32,
    traceparent: String,
    group: String,
    start: String,
    until: Option<Until>,
    tombstones: bool,
    max_attempts: Option<u32>,
    commit_timeout: Option<u16>,
    wait_for_stdin: bool,
    concurrency: usize,
    lease_seconds: Option<u32>,
}

#[derive(Deserialize)]
struct Order {
    key: String,
    number: u64,
    #[serde(default)]
    action: String,
    #[serde(default)]
    millis: u64,
}

fn say(line: Value) {
    println!("{line}");
}

#[tokio::main(worker_threads = 2)]
async fn main() -> ExitCode {
    tracing_subscriber::fmt()
        .with_writer(std::io::stderr)
        .init();
    let Err(error) = play().await else {
        return ExitCode::SUCCESS;
    };
    say(json!({"fatal": format!("{error} ({error:?})")}));
    ExitCode::FAILURE
}

async fn play() -> Outcome {
    let config: Config = serde_json::from_str(&std::env::args().nth(1).ok_or("no CONFIG")?)?;
    let client = Client::from_env()?;
    match config.role.as_str() {
        "register" => register(client, config).await,
        "produce" => {
            let fields = HashMap::from([("traceparent".to_owned(), config.traceparent.clone())]);
            let context = TraceContextPropagator::new().extract(&fields);
            produce(client, config).with_context(context).await
        }
        "consume" => consume(client, config).await,
        "work" => work(client, config).await,
        other => Err(format!("no role is named {other}").into()),
    }
}

async fn register(client: Client, config: Config) -> Outcome {
    let schema = json!({
        "type": "object",
        "properties": {
            "key": {"type": "string"},
            "number": {"type": "integer", "minimum": 0},
            "action": {"type": "string"},
            "millis": {"type": "integer"},
        },
        "required": ["key", "number"],
    });
    let definition = EventType::new(&config.event_type, "scenarios", schema);
    let definition = definition
        .keyed_by(&["key"])
        .with_partitions(config.partitions);
    client.register(definition).await?;
    say(json!({"registered": true}));
    Ok(())
}

async fn produce(client: Client, config: Config) -> Outcome {
    let producer = client.event_type(&config.event_type).producer();
    let (mut lines, mut reports) = (BufReader::new(stdin()).lines(), JoinSet::new());
    while let Some(text) = lines.next_line().await? {
        let event: Value = serde_json::from_str(&text)?;
        let receipt = match event["delete"].as_str() {
            Some(key) => producer.delete(key).await?,
            None => producer.send(&event).await?,
        };
        let line = reports.len();
        reports.spawn(async move {
            say(match receipt.await {
                Ok(()) => json!({"line": line, "stored": true}),
                Err(error) => json!({"line": line, "error": error.to_string()}),
            })
        });
    }
    producer.flush().await?;
    reports.join_all().await;
    Ok(())
}

fn subscription(config: &Config) -> NewSubscription {
    NewSubscription {
        consumer_group: config.group.clone(),
        read_from: (config.start == "begin").then_some(Start::Begin),
        ..NewSubscription::new("scenarios", &[&config.event_type])
    }
}

async fn announce(id: &str, config: &Config) -> Outcome {
    say(json!({"subscribed": id}));
    if config.wait_for_stdin {
        BufReader::new(stdin()).lines().next_line().await?;
    }
    Ok(())
}

async fn consume(client: Client, config: Config) -> Outcome {
    let mut consumer = client.consumer(subscription(&config)).await?;
    consumer.until = config.until;
    consumer.max_attempts = config.max_attempts;
    if let Some(seconds) = config.commit_timeout {
        consumer.commit_timeout_seconds = seconds;
    }
    announce(&consumer.subscription.id, &config).await?;
    if !config.tombstones {
        return Ok(consumer.run(handle).await?);
    }
    let handler = async |message: Message<Option<Order>>| match &message.event {
        Some(order) => act(order, message.cursor.partition()).await,
        None => {
            say(json!({"deleted": message.compaction_key()}));
            Ok(())
        }
    };
    Ok(consumer.run_with_tombstones(handler).await?)
}

async fn work(client: Client, config: Config) -> Outcome {
    let mut wanted = subscription(&config);
    wanted.delivery = config
        .max_attempts
        .map(|most| json!({"max_attempts": most}));
    let mut worker = client.worker(wanted).await?;
    worker.concurrency = config.concurrency;
    if let Some(seconds) = config.lease_seconds {
        worker.lease_seconds = seconds;
    }
    announce(&worker.queue.id, &config).await?;
    Ok(worker.run(handle).await?)
}

async fn handle(message: Message<Order>) -> Handled {
    act(&message.event, message.cursor.partition()).await
}

async fn act(order: &Order, partition: &str) -> Handled {
    let span = Context::current().span().span_context().clone();
    let trace_id = span.is_valid().then(|| span.trace_id().to_string());
    say(
        json!({"begin": order.number, "key": order.key, "partition": partition, "trace_id": trace_id}),
    );
    if order.millis > 0 {
        tokio::time::sleep(Duration::from_millis(order.millis)).await;
    }
    let is_first = SEEN.lock().is_ok_and(|mut seen| seen.insert(order.number));
    match order.action.as_str() {
        "reject" => Err(HandlerError::Reject("rejected by the handler".to_owned())),
        "fail" => Err("the handler fails".into()),
        "fail_once" if is_first => Err("the handler fails once".into()),
        "defer_once" if is_first => Err(HandlerError::Defer(Duration::from_secs(1))),
        _ => {
            say(json!({"done": order.number}));
            Ok(())
        }
    }
}
