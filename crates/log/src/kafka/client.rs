//! A librdkafka client for async code: calls that block, and its drop, run on other threads.

use std::{
    collections::HashMap,
    sync::{
        Arc,
        atomic::{AtomicBool, AtomicU64, Ordering},
    },
    time::Duration,
};

use parking_lot::Mutex;
use rdkafka::{
    ClientContext,
    admin::AdminClient,
    config::{FromClientConfigAndContext, RDKafkaLogLevel},
    consumer::{BaseConsumer, Consumer as _, ConsumerContext, Rebalance},
    error::{KafkaError, KafkaResult, RDKafkaErrorCode},
    metadata::Metadata,
    producer::{DeliveryResult, Producer, ProducerContext, ThreadedProducer},
};
use rioni_librdkafka::Failure;
use rioni_metrics::kafka::Reporter;
use rioni_oauth::AccessToken;
use tokio::time::Instant;
use tokio_util::task::AbortOnDropHandle;

use super::{
    bearer::Bearer,
    config::{Config, Role},
    reports::Reports,
};
use crate::{LogError, Result, readers::closed};

/// For one request to a broker.
pub const REQUEST_TIMEOUT: Duration = Duration::from_secs(5);
/// For one query, with its retries and its wait for a permit.
pub const QUERY_TIMEOUT: Duration = Duration::from_secs(10);
pub const RETRY_PAUSE: Duration = Duration::from_millis(50);
/// How long a broker may take to hear of a topic that another one already serves.
const PROPAGATION_TIME: Duration = Duration::from_secs(1);
/// While a broker is down, each client reports many failed connections a second.
const WARNING_PAUSE: Duration = Duration::from_secs(10);

pub type Consumer = BaseConsumer<Context>;

/// Logs what librdkafka reports, and remembers why it last failed.
#[derive(Clone)]
pub struct Context {
    config: Arc<Config>,
    last_reason: Arc<Mutex<Option<String>>>,
    has_logged: Arc<AtomicBool>,
    warnings: Arc<WarningLimiter>,
    reporter: Arc<Reporter>,
    rebalances: Arc<AtomicU64>,
    pub reports: Arc<Reports>,
}

/// Lets each kind of error through once in a [`WARNING_PAUSE`].
#[derive(Default)]
struct WarningLimiter(Mutex<HashMap<Option<i32>, Instant>>);

impl WarningLimiter {
    fn admits(&self, code: Option<RDKafkaErrorCode>, now: Instant) -> bool {
        let mut due_times = self.0.lock();
        let due = due_times.entry(code.map(|code| code as i32)).or_insert(now);
        let is_due = now >= *due;
        if is_due {
            *due = now + WARNING_PAUSE;
        }
        is_due
    }
}

impl Context {
    pub fn last_reason(&self) -> Option<String> {
        self.last_reason.lock().clone()
    }

    /// Changes whenever a group takes this consumer's partitions away.
    pub fn rebalances(&self) -> u64 {
        self.rebalances.load(Ordering::SeqCst)
    }
}

impl ClientContext for Context {
    fn log(&self, level: RDKafkaLogLevel, facility: &str, message: &str) {
        self.has_logged.store(true, Ordering::Relaxed);
        let message = self.config.redact(message);
        // Failures come as errors too, and every client is told of the other role's options.
        if matches!(level, RDKafkaLogLevel::Debug) || matches!(facility, "FAIL" | "CONFWARN") {
            tracing::debug!(facility, "Kafka: {message}");
        } else {
            tracing::warn!(facility, "Kafka: {message}");
        }
    }

    fn stats_raw(&self, statistics: &[u8]) {
        self.has_logged.store(true, Ordering::Relaxed);
        self.reporter.take(statistics);
    }

    fn error(&self, error: KafkaError, reason: &str) {
        use RDKafkaErrorCode::{AllBrokersDown, PartitionEOF};
        let code = error.rdkafka_error_code();
        if !matches!(code, Some(PartitionEOF | AllBrokersDown)) {
            let reason = self.config.redact(reason);
            if self.warnings.admits(code, Instant::now()) {
                tracing::warn!("Kafka: {reason}");
            } else {
                tracing::debug!("Kafka: {reason}");
            }
            *self.last_reason.lock() = Some(reason);
        }
    }
}

impl ProducerContext for Context {
    type DeliveryOpaque = usize;

    fn delivery(&self, delivery: &DeliveryResult<'_>, number: usize) {
        self.reports.take(delivery, number);
    }
}

impl ConsumerContext for Context {
    fn pre_rebalance(&self, _: &Consumer, rebalance: &Rebalance<'_>) {
        if !matches!(rebalance, Rebalance::Assign(_)) {
            self.rebalances.fetch_add(1, Ordering::SeqCst);
        }
    }
}

pub trait HasMetadata {
    fn metadata(&self, topic: &str) -> KafkaResult<Metadata>;
}

impl HasMetadata for Consumer {
    fn metadata(&self, topic: &str) -> KafkaResult<Metadata> {
        self.fetch_metadata(Some(topic), REQUEST_TIMEOUT)
    }
}

impl HasMetadata for ThreadedProducer<Context> {
    fn metadata(&self, topic: &str) -> KafkaResult<Metadata> {
        self.client().fetch_metadata(Some(topic), REQUEST_TIMEOUT)
    }
}

pub struct Client<T: Send + Sync + 'static> {
    /// `None` only while it is dropped.
    native: Option<Arc<T>>,
    /// The partition counts that this client has seen. Each client has its own metadata.
    seen: Mutex<HashMap<String, u32>>,
    /// Makes callers that miss the same topic share one request.
    refreshing: tokio::sync::Mutex<()>,
    _renewing: Option<AbortOnDropHandle<()>>,
}

pub trait TakesToken: Send + Sync + 'static {
    fn set_token(&self, token: &AccessToken, extensions: &[String]) -> Result<(), Failure>;
}

macro_rules! takes_token {
    ($($native:ty: $client:ident),+) => {$(
        impl TakesToken for $native {
            fn set_token(&self, token: &AccessToken, extensions: &[String]) -> Result<(), Failure> {
                rioni_librdkafka::set_token(self.$client(), &token.text, token.expires_at_ms, extensions)
            }
        }
    )+};
}

takes_token!(Consumer: client, ThreadedProducer<Context>: client, AdminClient<Context>: inner);

/// Gives the client the present token, and each later one for as long as the handle is kept.
async fn supply_tokens(
    native: &Arc<impl TakesToken>,
    bearer: Arc<Bearer>,
) -> Result<AbortOnDropHandle<()>> {
    let mut tokens = bearer.tokens().await.map_err(LogError::Unavailable)?;
    let first = native.set_token(&tokens.borrow_and_update(), &bearer.extensions);
    first.map_err(|it| {
        LogError::Unavailable(format!("the Kafka client takes no token: {}", it.reason))
    })?;
    let native = Arc::downgrade(native);
    Ok(AbortOnDropHandle::new(tokio::spawn(async move {
        while tokens.changed().await.is_ok() {
            let (native, token, bearer) = (native.clone(), tokens.borrow().clone(), bearer.clone());
            // This may be the last owner, whose drop blocks.
            let set = blocking(move || {
                native
                    .upgrade()?
                    .set_token(&token, &bearer.extensions)
                    .err()
            });
            if let Ok(Some(Failure { reason, .. })) = set.await {
                tracing::warn!(reason, "a Kafka client does not take the new token");
            }
        }
    })))
}

impl<T: Send + Sync + 'static> Client<T> {
    pub async fn create(config: &Arc<Config>, role: Role) -> Result<Arc<Self>>
    where
        T: FromClientConfigAndContext<Context> + TakesToken,
    {
        let (config, bearer) = (Arc::clone(config), config.bearer.clone());
        let create = move || {
            let context = Context {
                config: Arc::clone(&config),
                last_reason: Arc::default(),
                has_logged: Arc::default(),
                warnings: Arc::default(),
                rebalances: Arc::default(),
                reports: Arc::default(),
                reporter: Arc::new(config.reporter(&role)),
            };
            let native = config.for_role(&role).create_with_context(context);
            native.map_err(|error| {
                let reason = config.redact(&error.to_string());
                LogError::Unavailable(format!("cannot set up the Kafka client: {reason}"))
            })
        };
        let mut client = Self {
            native: Some(Arc::new(blocking(create).await??)),
            seen: Mutex::default(),
            refreshing: tokio::sync::Mutex::default(),
            _renewing: None,
        };
        if let Some(bearer) = bearer {
            client._renewing = Some(supply_tokens(client.native(), bearer).await?);
        }
        Ok(Arc::new(client))
    }

    pub fn native(&self) -> &Arc<T> {
        self.native.as_ref().expect("it is taken only on drop")
    }

    pub async fn call<R: Send + 'static>(
        &self,
        call: impl FnOnce(&T) -> R + Send + 'static,
    ) -> Result<R> {
        let native = Arc::clone(self.native());
        blocking(move || call(&native)).await
    }

    /// Makes the next [`Self::await_partition`] ask Kafka.
    pub fn forget(&self, topic: &str) {
        self.seen.lock().remove(topic);
    }
}

impl<T: HasMetadata + Send + Sync + 'static> Client<T> {
    /// Makes sure that this client knows the partition, which another node may just have made.
    pub async fn await_partition(&self, topic: &str, partition: u32) -> Result<()> {
        if self.knows(topic, partition) {
            return Ok(());
        }
        in_time(async {
            let mut first_miss = None;
            loop {
                self.refresh(topic, partition).await?;
                if self.knows(topic, partition) {
                    return Ok(());
                }
                if first_miss.get_or_insert_with(Instant::now).elapsed() > PROPAGATION_TIME {
                    return Err(LogError::NoSuchTopic(topic.to_owned()));
                }
                tokio::time::sleep(RETRY_PAUSE).await;
            }
        })
        .await
    }

    fn knows(&self, topic: &str, partition: u32) -> bool {
        (self.seen.lock().get(topic)).is_some_and(|&count| partition < count)
    }

    async fn refresh(&self, topic: &str, partition: u32) -> Result<()> {
        let _alone = self.refreshing.lock().await;
        if self.knows(topic, partition) {
            return Ok(());
        }
        let name = topic.to_owned();
        let count = self.call(move |native| partition_count(&native.metadata(&name)?));
        match count.await?? {
            0 => self.forget(topic),
            count => _ = self.seen.lock().insert(topic.to_owned(), count),
        }
        Ok(())
    }
}

impl<T: Send + Sync + 'static> Drop for Client<T> {
    fn drop(&mut self) {
        drop_off_thread(self.native.take());
    }
}

/// For a value whose drop blocks. If no thread can be had, it is dropped here.
pub fn drop_off_thread(value: impl Send + 'static) {
    let thread = std::thread::Builder::new().name("kafka-close".to_owned());
    let _ = thread.spawn(move || drop(value));
}

/// Zero for a topic that does not exist.
pub fn partition_count(metadata: &Metadata) -> KafkaResult<u32> {
    let Some(topic) = metadata.topics().first() else {
        return Ok(0);
    };
    match topic.error().map(RDKafkaErrorCode::from) {
        None => Ok(topic.partitions().len() as u32),
        Some(RDKafkaErrorCode::UnknownTopicOrPartition) => Ok(0),
        Some(code) => Err(KafkaError::MetadataFetch(code)),
    }
}

pub async fn blocking<R: Send + 'static>(call: impl FnOnce() -> R + Send + 'static) -> Result<R> {
    (tokio::task::spawn_blocking(call).await).map_err(|_| closed())
}

pub async fn in_time<R>(request: impl Future<Output = Result<R>>) -> Result<R> {
    let late = |_| LogError::Unavailable("Kafka did not answer in time".to_owned());
    (tokio::time::timeout(QUERY_TIMEOUT, request).await).map_err(late)?
}

/// Handles a consumer's pending reports, which would otherwise pile up. It blocks briefly.
pub fn drain_reports(consumer: &Consumer) {
    // A poll that spent its time on log lines returns nothing, though more reports may wait.
    let has_logged = &consumer.context().has_logged;
    while consumer.poll(Duration::from_micros(200)).is_some()
        || has_logged.swap(false, Ordering::Relaxed)
    {}
}

impl From<KafkaError> for LogError {
    fn from(error: KafkaError) -> Self {
        Self::Unavailable(format!("Kafka failed: {error}"))
    }
}

#[cfg(test)]
mod tests {
    use RDKafkaErrorCode::{Authentication, BrokerTransportFailure};

    use super::*;

    #[test]
    fn a_lasting_error_is_told_now_and_then_and_hides_no_other() {
        let throttle = WarningLimiter::default();
        let start = Instant::now();
        let down = Some(BrokerTransportFailure);
        let soon = start + WARNING_PAUSE / 2;
        assert!(throttle.admits(down, start));
        assert!(!throttle.admits(down, soon));
        assert!(throttle.admits(Some(Authentication), soon));
        assert!(throttle.admits(down, start + WARNING_PAUSE));
    }
}
