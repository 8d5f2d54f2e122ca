//! Reading a subscription with nakadion's own connector, line scanner and committer.

use futures::TryStreamExt;
use nakadion::{
    api::ApiClient,
    components::{committer::Committer, connector::Connector},
    nakadi_types::{event::BusinessEvent, subscription::SubscriptionId},
};
use serde_json::Value;

use crate::Result;

/// Commits each batch until the server ends the stream after `limit` events. Returns their `n`.
pub async fn consume(api: &ApiClient, id: SubscriptionId, limit: u32) -> Result<Vec<Value>> {
    let mut connector = Connector::new(api.clone());
    let parameters = connector.stream_parameters_mut();
    parameters.batch_limit = Some(2.into());
    parameters.stream_limit = Some(limit.into());
    let (stream, mut batches) = connector.events_stream::<BusinessEvent<Value>>(id).await?;
    let committer = Committer::new(api.clone(), id, stream);
    let mut numbers = Vec::new();
    while let Some((batch, events)) = batches.try_next().await? {
        if let Some(events) = events {
            numbers.extend(events.iter().map(|event| event.data["n"].clone()));
            assert!(committer.commit(&[batch.cursor]).await?.all_committed());
        }
    }
    Ok(numbers)
}
