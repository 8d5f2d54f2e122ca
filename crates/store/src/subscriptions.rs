//! The subscription resource.

use std::{sync::Arc, time::Duration};

use rioni_model::{
    access::{Attribute, Identity},
    cursor::Position,
    name::EventTypeName,
    sha256_hex,
    subscription::{PartitionKey, Subscription, delivery::Mode},
};
use uuid::Uuid;

use super::{
    DeliveryState, Store, StoreError, deliveries,
    event_types::definitions,
    locks::{self, LOCK_TIMEOUT, Locked},
    positions,
    sql::{Param, Sql, params},
    to_json,
};

#[derive(Default)]
pub struct SubscriptionFilter {
    pub owning_application: Option<String>,
    pub reader: Option<Attribute>,
    /// Distinct. A subscription must have them all.
    pub event_types: Vec<EventTypeName>,
}

/// Where a page of subscriptions starts.
#[derive(Clone, Copy)]
pub enum PageStart {
    /// Newest first.
    Offset(i64),
    /// By ascending id.
    After(Uuid),
    /// By descending id.
    Before(Uuid),
}

pub enum Insertion {
    Inserted,
    Exists,
    EventTypeGone(EventTypeName),
}

/// `replace(text, part, '') <> text` is a search for `part` that both databases read alike.
/// `$indexed` repeats a part of the filter in a form that an index serves.
macro_rules! filtered {
    ($filter:ident, $rest:literal) => {
        if $filter.owning_application.is_some() {
            filtered!("AND substr(owning_application, 1, 200) = substr($1, 1, 200) ", $rest)
        } else if !$filter.event_types.is_empty() {
            filtered!("AND id IN (SELECT subscription_id FROM subscribed_event_types WHERE event_type = $7) ", $rest)
        } else {
            filtered!("", $rest)
        }
    };
    ($indexed:literal, $rest:literal) => {
        concat!(
            "SELECT definition FROM subscriptions s
             WHERE deleted = 0 AND ($1 IS NULL OR owning_application = $1)
               AND ($2 IS NULL OR replace(readers, $2, '') <> readers)
               AND ($4 = 0 OR $4 = (SELECT count(*) FROM subscribed_event_types t
                                    WHERE t.subscription_id = s.id AND replace($3, ',' || t.event_type || ',', '') <> $3)) ",
            $indexed,
            $rest
        )
    };
}

impl Store {
    pub async fn subscription(&self, id: Uuid) -> Result<Option<Subscription>, StoreError> {
        const SELECT: &str = "SELECT definition FROM subscriptions WHERE id = $1 AND deleted = 0";
        Ok(definitions(self.database.read().all(SELECT, params![id]).await?)?.pop())
    }

    /// The stored one with the same owner, group and event types.
    pub async fn subscription_like(
        &self,
        other: &Subscription,
    ) -> Result<Option<Subscription>, StoreError> {
        const SELECT: &str = "SELECT definition FROM subscriptions WHERE identity = $1";
        Ok(definitions(
            self.database
                .read()
                .all(SELECT, params![&identity(other)])
                .await?,
        )?
        .pop())
    }

    pub async fn subscriptions(
        &self,
        filter: &SubscriptionFilter,
        start: PageStart,
        limit: i64,
    ) -> Result<Vec<Subscription>, StoreError> {
        let (text, from) = match start {
            PageStart::Offset(offset) => (
                filtered!(filter, "ORDER BY created_at DESC, id LIMIT $5 OFFSET $6"),
                offset.into(),
            ),
            PageStart::After(id) => (
                filtered!(filter, "AND id > $6 ORDER BY id LIMIT $5"),
                id.into(),
            ),
            PageStart::Before(id) => (
                filtered!(filter, "AND id < $6 ORDER BY id DESC LIMIT $5"),
                Param::from(id),
            ),
        };
        let (owner, reader) = (
            filter.owning_application.as_ref().map(to_json),
            filter.reader.as_ref().map(to_json),
        );
        let names: String = filter
            .event_types
            .iter()
            .map(|name| format!(",{name},"))
            .collect();
        let count = filter.event_types.len() as i64;
        let first = filter.event_types.first().map_or("", |name| name.as_str());
        definitions(
            self.database
                .read()
                .all(
                    text,
                    params![&owner, &reader, &names, count, limit, from, first],
                )
                .await?,
        )
    }

    pub async fn subscriptions_to(
        &self,
        event_type: &EventTypeName,
    ) -> Result<Vec<Subscription>, StoreError> {
        subscribers(&mut self.database.read(), event_type).await
    }

    /// Without `starts`, the start is fixed later.
    pub async fn insert_subscription(
        &self,
        new: &Subscription,
        starts: &[(PartitionKey, Position)],
        state: Option<&DeliveryState>,
    ) -> Result<Insertion, StoreError> {
        const INSERT: &str = "
            INSERT INTO subscriptions (id, identity, created_at, owning_application, readers, definition)
            VALUES ($1, $2, $3, $4, $5, $6) ON CONFLICT (identity) DO NOTHING";
        const LINK: &str =
            "INSERT INTO subscribed_event_types (subscription_id, event_type) VALUES ($1, $2)";
        let mut sql = self.database.begin().await?;
        for name in &new.event_types {
            if !lock_event_type(&mut sql, name).await? {
                return Ok(Insertion::EventTypeGone(name.clone()));
            }
        }
        let (owner, created_at) = (to_json(&new.owning_application), new.created_at.millis());
        if sql
            .execute(
                INSERT,
                params![
                    new.id,
                    &identity(new),
                    created_at,
                    &owner,
                    &readers(new),
                    &to_json(new)
                ],
            )
            .await?
            == 0
        {
            return Ok(Insertion::Exists);
        }
        for name in &new.event_types {
            sql.execute(LINK, params![new.id, name]).await?;
        }
        for (key, start) in starts {
            positions::insert(&mut sql, new.id, key, *start).await?;
        }
        if let Some(state) = state {
            deliveries::save_state(&mut sql, new.id, state).await?;
        }
        sql.commit().await?;
        Ok(Insertion::Inserted)
    }

    /// False if it has changed or gone since `old` was read. Whoever changes how a webhook delivers becomes its principal.
    pub async fn replace_subscription(
        &self,
        old: &Subscription,
        new: &Subscription,
        by: Option<&Arc<Identity>>,
    ) -> Result<bool, StoreError> {
        const LOCK: &str = "SELECT definition FROM subscriptions WHERE id = $1 {lock if free}";
        const UPDATE: &str = "UPDATE subscriptions SET readers = $2, definition = $3, revision = revision + 1 WHERE id = $1";
        let locked = self.lock_and_read(old.id, LOCK, LOCK_TIMEOUT).await?;
        let Some((
            Locked {
                mut sql,
                turn: _turn,
            },
            row,
        )) = locked
        else {
            return Ok(false);
        };
        if definitions::<Subscription>(vec![row])?.first() != Some(old) {
            return Ok(false);
        }
        sql.execute(UPDATE, params![new.id, &readers(new), &to_json(new)])
            .await?;
        if !new.filters_like(old) {
            sql.execute(
                "DELETE FROM filter_failures WHERE subscription_id = $1",
                params![new.id],
            )
            .await?;
        }
        if new.mode() == Mode::Webhook && !new.delivers_like(old) {
            deliveries::change_state(&mut sql, new.id, |state| state.principal = by.cloned())
                .await?;
        }
        sql.commit().await?;
        Ok(true)
    }

    pub async fn delete_subscription(&self, id: Uuid) -> Result<(), StoreError> {
        let Some(mut locked) = self.lock_subscription(id).await? else {
            return Ok(());
        };
        remove(&mut locked.sql, id).await?;
        locked.sql.commit().await
    }
}

/// Keeps an event type from being deleted and subscribed to at once. False if it does not exist.
pub(super) async fn lock_event_type(
    sql: &mut Sql,
    name: &EventTypeName,
) -> Result<bool, StoreError> {
    let row: Option<(i64,)> = sql
        .optional(
            "SELECT revision FROM event_types WHERE name = $1 {lock}",
            params![name],
        )
        .await?;
    Ok(row.is_some())
}

pub(super) async fn subscribers(
    sql: &mut Sql,
    event_type: &EventTypeName,
) -> Result<Vec<Subscription>, StoreError> {
    const SELECT: &str = "
        SELECT s.definition FROM subscriptions s JOIN subscribed_event_types t ON t.subscription_id = s.id
        WHERE t.event_type = $1";
    let mut found: Vec<Subscription> = definitions(sql.all(SELECT, params![event_type]).await?)?;
    // Whoever locks several subscriptions does so in this order.
    found.sort_by_key(|subscription| subscription.id);
    Ok(found)
}

/// For the deletion of its event type, which holds up all changes to the registry while it waits.
pub(super) async fn delete(sql: &mut Sql, id: Uuid) -> Result<(), StoreError> {
    locks::lock_within(sql, id, Duration::from_millis(500)).await?;
    remove(sql, id).await
}

/// Dead letters may be many, so a row that has some is only emptied and marked, and they go later.
async fn remove(sql: &mut Sql, id: Uuid) -> Result<(), StoreError> {
    const DELETE: &str = "
        DELETE FROM subscriptions WHERE id = $1
        AND (SELECT id FROM dead_letters WHERE subscription_id = $1 ORDER BY parked_at LIMIT 1) IS NULL";
    if sql.execute(DELETE, params![id]).await? == 1 {
        return Ok(());
    }
    for statement in [
        "UPDATE subscriptions SET deleted = 1, identity = id WHERE id = $1",
        "DELETE FROM subscribed_event_types WHERE subscription_id = $1",
        "DELETE FROM streams WHERE subscription_id = $1",
        "DELETE FROM positions WHERE subscription_id = $1",
        "DELETE FROM deliveries WHERE subscription_id = $1",
        "DELETE FROM open_events WHERE subscription_id = $1",
    ] {
        sql.execute(statement, params![id]).await?;
    }
    Ok(())
}

fn identity(subscription: &Subscription) -> String {
    let key = to_json(&(
        &subscription.owning_application,
        &subscription.consumer_group,
        &subscription.event_types,
    ));
    sha256_hex(&key)
}

fn readers(subscription: &Subscription) -> String {
    to_json(
        &subscription
            .authorization
            .as_ref()
            .map(|section| &section.readers),
    )
}
