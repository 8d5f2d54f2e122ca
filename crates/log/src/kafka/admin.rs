//! Creating, changing and deleting Kafka topics.

use std::{
    collections::HashMap,
    sync::{
        Arc,
        atomic::{AtomicUsize, Ordering},
    },
    time::Duration,
};

use rdkafka::{
    admin::{
        AdminClient, AdminOptions, ConfigSource, NewPartitions, OwnedResourceSpecifier,
        ResourceSpecifier, TopicResult,
    },
    error::RDKafkaErrorCode as Code,
};
use rioni_librdkafka::{Failure, alter_topic, create_topic, topic_id};
use tokio::time::Instant;

use super::{
    client::{Client, Context, REQUEST_TIMEOUT, RETRY_PAUSE, in_time},
    config::{Config, Role},
    query::Query,
    topic_config::{self, TopicConfig},
};
use crate::{KafkaSettings, LogError, LogSettings, Result, TopicFacts, TopicPolicy};

const OPERATION_TIMEOUT: Duration = Duration::from_secs(20);
const ANSWER_TIMEOUT: Duration = Duration::from_secs(25);

pub struct Admin {
    pub client: Arc<Client<AdminClient<Context>>>,
    pub query: Arc<Query>,
    pub kafka: KafkaSettings,
    pub settings: LogSettings,
    /// The most ever seen, so that a broker's outage does not lower a new topic's replication.
    pub brokers: AtomicUsize,
}

/// The replication factor and the minimum of in-sync replicas.
pub fn replication(kafka: &KafkaSettings, brokers: usize) -> Result<(u16, u16)> {
    let factor = (kafka.replication_factor).unwrap_or(brokers.clamp(1, 3) as u16);
    let in_sync = (kafka.min_insync_replicas).unwrap_or(if factor >= 3 { 2 } else { 1 });
    if !(1..=factor).contains(&in_sync) {
        return Err(LogError::Unavailable(format!(
            "Kafka's minimum of in-sync replicas ({in_sync}) must be between 1 and the \
             replication factor ({factor}); see --kafka-min-insync-replicas and --kafka-replication-factor"
        )));
    }
    Ok((factor, in_sync))
}

impl Admin {
    pub async fn connect(
        config: &Arc<Config>,
        kafka: KafkaSettings,
        settings: LogSettings,
    ) -> Result<Self> {
        let query = Arc::new(Query::new(Client::create(config, Role::Query).await?));
        let brokers = (query.live_brokers(kafka.connect_timeout).await).map_err(|reason| {
            LogError::Unavailable(format!("cannot reach Kafka at {}: {reason}", kafka.brokers))
        })?;
        Ok(Self {
            client: Client::create(config, Role::Admin).await?,
            query,
            kafka,
            settings,
            brokers: brokers.into(),
        })
    }

    pub async fn create(&self, topic: &str, partitions: u32, policy: TopicPolicy) -> Result<()> {
        let config = topic_config::apply(TopicConfig::new(), policy, &self.settings);
        self.create_with(topic, partitions, config).await
    }

    pub async fn create_with(
        &self,
        topic: &str,
        partitions: u32,
        config: TopicConfig,
    ) -> Result<()> {
        let live = self.query.live_brokers(REQUEST_TIMEOUT).await;
        let live = live.map_err(|why| LogError::Unavailable(format!("Kafka failed: {why}")))?;
        let brokers = self.brokers.fetch_max(live, Ordering::Relaxed).max(live);
        let (factor, in_sync) = replication(&self.kafka, brokers)?;
        let mut wanted = TopicConfig::from([
            ("min.insync.replicas".to_owned(), in_sync.to_string()),
            (
                "unclean.leader.election.enable".to_owned(),
                "false".to_owned(),
            ),
        ]);
        wanted.extend(config);
        let wanted = self
            .kafka
            .topic_settings
            .applied(&TopicConfig::new(), wanted);
        let (name, size) = (topic.to_owned(), (partitions as i32, factor.into()));
        let created = (self.client)
            .call(move |admin| create_topic(admin.inner(), &name, size, &wanted, ANSWER_TIMEOUT));
        match created.await? {
            Ok(()) => self.wait_for_leaders(topic, partitions).await,
            Err(failure) if failure.code == Code::TopicAlreadyExists => {
                self.grow(topic, partitions).await
            }
            Err(failure) => Err(refused("create", topic, failure)),
        }
    }

    pub async fn grow(&self, topic: &str, partitions: u32) -> Result<()> {
        let new = NewPartitions::new(topic, partitions as usize);
        let results = self.client.native().create_partitions([&new], &options());
        match refusal(results.await?) {
            // `InvalidPartitions` means that it already has at least that many.
            None | Some(Code::InvalidPartitions) => self.wait_for_leaders(topic, partitions).await,
            Some(Code::UnknownTopicOrPartition) => Err(LogError::NoSuchTopic(topic.to_owned())),
            Some(code) => Err(refused("grow", topic, code.into())),
        }
    }

    /// The client can only replace all of a topic's settings, so they are read and written back.
    /// Returns them, unless the topic has them already.
    async fn alter(
        &self,
        topic: &str,
        policy: TopicPolicy,
        only_validates: bool,
    ) -> Result<Option<TopicConfig>> {
        let current = self.describe(topic).await?;
        let wanted = topic_config::apply(current.clone(), policy, &self.settings);
        let wanted = self.kafka.topic_settings.applied(&current, wanted);
        if wanted == current {
            return Ok(None);
        }
        let (name, settings) = (topic.to_owned(), wanted.clone());
        let altered = (self.client).call(move |admin| {
            alter_topic(
                admin.inner(),
                &name,
                &settings,
                only_validates,
                ANSWER_TIMEOUT,
            )
        });
        altered
            .await?
            .map_err(|failure| refused("change", topic, failure))?;
        Ok(Some(wanted))
    }

    pub async fn check_policy(&self, topic: &str, policy: TopicPolicy) -> Result<()> {
        in_time(self.alter(topic, policy, true)).await.map(drop)
    }

    pub async fn configure(&self, topic: &str, policy: TopicPolicy) -> Result<()> {
        let Some(wanted) = self.alter(topic, policy, false).await? else {
            return Ok(());
        };
        // Brokers hear of it from the controller, and the next change starts from what they show.
        let started = Instant::now();
        while self.describe(topic).await? != wanted {
            if started.elapsed() > REQUEST_TIMEOUT {
                return Err(LogError::Unavailable(format!(
                    "Kafka does not show the new settings of topic {topic}"
                )));
            }
            tokio::time::sleep(RETRY_PAUSE).await;
        }
        Ok(())
    }

    pub async fn delete(&self, topic: &str) -> Result<()> {
        let results = self.client.native().delete_topics(&[topic], &options());
        match refusal(results.await?) {
            None | Some(Code::UnknownTopicOrPartition) => Ok(()),
            Some(code) => Err(refused("delete", topic, code.into())),
        }
    }

    /// The topic's own, which an operator may have changed.
    pub fn keeps_to_policies(&self) -> bool {
        let mut names = self.kafka.topic_settings.0.keys();
        !names.any(|name| name.starts_with("retention.") || name == "cleanup.policy")
    }

    pub async fn compaction_lag(&self, topic: &str) -> Result<Duration> {
        let settings = self.describe(topic).await?;
        let lag_ms = (settings.get("min.compaction.lag.ms")).and_then(|text| text.parse().ok());
        Ok(Duration::from_millis(lag_ms.unwrap_or(0)))
    }

    /// The settings made on the topic itself.
    pub async fn describe(&self, topic: &str) -> Result<TopicConfig> {
        let resource = ResourceSpecifier::Topic(topic);
        let results = (self.client.native()).describe_configs([&resource], &options());
        let entries = results.await?.into_iter().flatten().flat_map(|r| r.entries);
        let entries: Vec<_> = entries.collect();
        // The client drops a refusal, which shows only as an empty answer.
        if entries.is_empty() {
            self.query.client.forget(topic);
            self.query.client.await_partition(topic, 0).await?;
            return Err(LogError::Refused(format!(
                "Kafka does not show the settings of topic {topic}; check the right DescribeConfigs"
            )));
        }
        let own = (entries.into_iter()).filter(|entry| entry.source == ConfigSource::DynamicTopic);
        Ok(own.filter_map(|e| Some((e.name, e.value?))).collect())
    }

    pub async fn facts(&self, topic: &str) -> Result<TopicFacts> {
        let partitions = self.query.partition_count(topic).await?;
        let partitions = partitions.ok_or_else(|| LogError::NoSuchTopic(topic.to_owned()))?;
        let settings = self.settings_in_force(&[topic]).await.unwrap_or_default();
        let retention_ms = settings.get(topic).and_then(topic_config::retention_ms);
        let cleanup = settings.get(topic).and_then(|it| it.get("cleanup.policy"));
        let name = topic.to_owned();
        let id = (self.client).call(move |admin| topic_id(admin.inner(), &name, REQUEST_TIMEOUT));
        Ok(TopicFacts {
            id: uuid::Uuid::from_u128(
                id.await?
                    .map_err(|failure| refused("describe", topic, failure))?,
            ),
            compacts: cleanup.is_some_and(|it| it.contains("compact")),
            partitions,
            retention_ms,
        })
    }

    /// With those that come from the broker. Empty for a topic whose settings may not be read.
    pub async fn settings_in_force(&self, topics: &[&str]) -> Result<HashMap<String, TopicConfig>> {
        let resources = Vec::from_iter(topics.iter().copied().map(ResourceSpecifier::Topic));
        let results = self
            .client
            .native()
            .describe_configs(&resources, &options());
        let described = results.await?.into_iter().flatten().filter_map(|resource| {
            let OwnedResourceSpecifier::Topic(topic) = resource.specifier else {
                return None;
            };
            let entries = resource.entries.into_iter();
            Some((
                topic,
                entries
                    .filter_map(|it| Some((it.name, it.value?)))
                    .collect(),
            ))
        });
        Ok(described.collect())
    }

    /// A leader that answers for its offsets also takes writes.
    async fn wait_for_leaders(&self, topic: &str, partitions: u32) -> Result<()> {
        let partitions = Vec::from_iter(0..partitions);
        let started = Instant::now();
        loop {
            match self.query.bounds(topic, &partitions).await {
                Ok(_) => return Ok(()),
                Err(error) if started.elapsed() > OPERATION_TIMEOUT => return Err(error),
                Err(_) => tokio::time::sleep(RETRY_PAUSE).await,
            }
        }
    }
}

fn options() -> AdminOptions {
    AdminOptions::new()
        .operation_timeout(Some(OPERATION_TIMEOUT))
        .request_timeout(Some(ANSWER_TIMEOUT))
}

fn refusal(results: Vec<TopicResult>) -> Option<Code> {
    (results.into_iter()).find_map(|result| result.err().map(|(_, code)| code))
}

fn refused(verb: &str, topic: &str, Failure { code, reason }: Failure) -> LogError {
    let text = format!("Kafka refused to {verb} topic {topic}: {reason}");
    match code {
        Code::PolicyViolation
        | Code::InvalidConfig
        | Code::InvalidPartitions
        | Code::InvalidRequest
        | Code::InvalidTopic
        | Code::TopicAuthorizationFailed
        | Code::ClusterAuthorizationFailed
        | Code::TopicDeletionDisabled => LogError::Refused(text),
        // Too few brokers for the replication factor may be an outage.
        _ => LogError::Unavailable(text),
    }
}
