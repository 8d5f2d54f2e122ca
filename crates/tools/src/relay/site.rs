//! One end of a relay, once it has been reached.

use std::sync::Arc;

use reqwest::{Method, StatusCode};
use rioni_client::ClientError;
use rioni_log::PlainTopic;
use rioni_model::{replica::Abilities, sha256_hex};
use rioni_terminal::items;

use crate::end::{BusEnd, End};

#[derive(Clone)]
pub enum Site {
    /// With abilities if it replicates.
    Bus(BusEnd, Option<Abilities>),
    Topic(Arc<PlainTopic>),
}

impl Site {
    pub async fn reach(end: End) -> anyhow::Result<Self> {
        Ok(match end {
            End::Bus(end) => Self::Bus(end, None),
            End::Topic(end) => {
                Self::Topic(Arc::new(PlainTopic::open(&end.settings, &end.topic).await?))
            }
        })
    }

    /// The same through any address, and new for an event type that is made again. `None` if it does not exist.
    pub async fn identity(&self) -> anyhow::Result<Option<String>> {
        let text = match self {
            Self::Bus(end, _) => (end.definition().await?)
                .map(|found| format!("{}/{}", end.name, found["created_at"])),
            Self::Topic(topic) => match topic.partitions().await? {
                Some(_) => Some(topic.identity().await?),
                None => None,
            },
        };
        Ok(text.map(|text| sha256_hex(&text)[..16].to_owned()))
    }

    /// Falling back in silence would lose tombstones and make duplicates.
    pub async fn ask_to_replicate(&mut self) -> Result<(), ClientError> {
        let Self::Bus(end, abilities) = self else {
            return Ok(());
        };
        *abilities = end.abilities().await?;
        match abilities {
            Some(Abilities {
                may_replicate: false,
                ..
            }) => Err(ClientError::Refused {
                status: StatusCode::FORBIDDEN,
                detail: format!(
                    "this caller may not replicate {}: name it in that server's --replicator, or pass --plain",
                    end.name
                ),
                retry_after: None,
            }),
            Some(_) => Ok(()),
            None => {
                tracing::warn!(
                    event_type = end.name,
                    "this server does not replicate, so less is kept"
                );
                Ok(())
            }
        }
    }

    pub async fn partitions(&self) -> anyhow::Result<u32> {
        Ok(match self {
            Self::Bus(end, _) => items(
                &end.client
                    .parse(end.request(Method::GET, &["partitions"]))
                    .await?,
            )
            .count() as u32,
            Self::Topic(topic) => topic.partitions().await?.unwrap_or(0),
        })
    }
}

/// Whether waiting may help. A token may be renewed, and Kafka's errors are all of the moment.
pub fn may_pass(error: &anyhow::Error) -> bool {
    match error.downcast_ref::<ClientError>() {
        Some(error) => {
            error.may_pass()
                || matches!(
                    error.status(),
                    Some(StatusCode::UNAUTHORIZED | StatusCode::CONFLICT)
                )
        }
        None => error.is::<rioni_log::LogError>(),
    }
}
