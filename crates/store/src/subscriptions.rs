//! The subscription resource.

use std::{sync::Arc, time::Duration};

use rioni_model::{
    access::{Attribute, Identity},
    cursor::Position,
    id::SubscriptionId,
    name::EventTypeName,
    subscription::{PartitionKey, Subscription, delivery::Mode},
};

use super::{
    DeliveryState, Result, Store, deliveries,
    locks::{self, LOCK_TIMEOUT, LockedTx},
    positions,
    sql::{Param, Sql, params},
    stored::{Stored, identity, readers, to_json},
};

#[derive(Default)]
pub struct SubscriptionFilter {
    pub owning_application: Option<String>,
    pub reader: Option<Attribute>,
    /// Distinct. A subscription must have them all.
    pub event_types: Vec<EventTypeName>,
}

impl SubscriptionFilter {
    /// What [`Store::subscriptions`] asks of each row.
    pub fn admits(&self, one: &Subscription) -> bool {
        let readers = one.authorization.iter().flat_map(|it| &it.readers);
        (self.owning_application.as_ref()).is_none_or(|owner| *owner == one.owning_application)
            && (self.reader.as_ref()).is_none_or(|reader| readers.clone().any(|it| it == reader))
            && (self.event_types.iter()).all(|name| one.event_types.contains(name))
    }
}

/// Where a page of subscriptions starts.
#[derive(Clone, Copy)]
pub enum PageStart {
    /// Newest first.
    Offset(i64),
    /// By ascending id.
    After(SubscriptionId),
    /// By descending id.
    Before(SubscriptionId),
}

/// A webhook's stored secrets, before and after an update.
pub struct SecretsChange {
    pub from: Option<String>,
    pub to: String,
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
    pub async fn subscription(&self, id: SubscriptionId) -> Result<Option<Subscription>> {
        const SELECT: &str = "SELECT definition FROM subscriptions WHERE id = $1 AND deleted = 0";
        self.read().optional(SELECT, params![id]).await
    }

    /// The stored one with the same owner, group and event types.
    pub async fn subscription_like(&self, other: &Subscription) -> Result<Option<Subscription>> {
        const SELECT: &str = "SELECT definition FROM subscriptions WHERE identity = $1";
        let identity = identity(other);
        self.read().optional(SELECT, params![&identity]).await
    }

    pub async fn subscriptions(
        &self,
        filter: &SubscriptionFilter,
        start: PageStart,
        limit: i64,
    ) -> Result<Vec<Subscription>> {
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
        let owner = filter.owning_application.as_ref().map(to_json);
        let reader = filter.reader.as_ref().map(Stored::encode);
        let names: String = filter
            .event_types
            .iter()
            .map(|name| format!(",{name},"))
            .collect();
        let count = filter.event_types.len() as i64;
        let first = filter.event_types.first().map_or("", |name| name.as_str());
        let values = params![&owner, &reader, &names, count, limit, from, first];
        self.read().all(text, values).await
    }

    pub async fn subscriptions_to(&self, event_type: &EventTypeName) -> Result<Vec<Subscription>> {
        subscribers(&mut self.read(), event_type).await
    }

    /// Without `starts`, the start is fixed later.
    pub async fn insert_subscription(
        &self,
        new: &Subscription,
        starts: &[(PartitionKey, Position)],
        state: Option<&DeliveryState>,
    ) -> Result<Insertion> {
        const INSERT: &str = "
            INSERT INTO subscriptions (id, identity, created_at, owning_application, readers, definition, letter_lifetime)
            VALUES ($1, $2, $3, $4, $5, $6, $7) ON CONFLICT DO NOTHING";
        const LINK: &str =
            "INSERT INTO subscribed_event_types (subscription_id, event_type) VALUES ($1, $2)";
        let mut sql = self.begin().await?;
        for name in &new.event_types {
            if !lock_event_type(&mut sql, name).await? {
                return Ok(Insertion::EventTypeGone(name.clone()));
            }
        }
        let identity = identity(new);
        let created_at = new.created_at.millis();
        let owner = to_json(&new.owning_application);
        let readers = readers(new);
        let definition = new.encode();
        let values = params![
            new.id,
            &identity,
            created_at,
            &owner,
            &readers,
            &definition,
            letter_lifetime_ms(new)
        ];
        if sql.execute(INSERT, values).await? == 0 {
            return Ok(Insertion::Exists);
        }
        for name in &new.event_types {
            sql.run(LINK, params![new.id, name]).await?;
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

    /// False if it has gone, or it or the secrets that are to be replaced have changed since they were read.
    /// Whoever changes how a webhook delivers becomes its principal.
    pub async fn replace_subscription(
        &self,
        old: &Subscription,
        new: &Subscription,
        by: Option<&Arc<Identity>>,
        secrets: Option<&SecretsChange>,
    ) -> Result<bool> {
        let Some(mut locked) = self.write_definition(old, new).await? else {
            return Ok(false);
        };
        let sql = &mut locked.sql;
        if new.mode() == Mode::Webhook && (secrets.is_some() || !new.delivers_like(old)) {
            let mut is_current = true;
            let change = |state: &mut DeliveryState| {
                state.principal = by.cloned();
                if let Some(secrets) = secrets {
                    is_current = state.secrets.replace(secrets.to.clone()) == secrets.from;
                }
            };
            deliveries::change_state(sql, new.id, change).await?;
            if !is_current {
                return Ok(false);
            }
        }
        locked.sql.commit().await?;
        Ok(true)
    }

    /// Turns a stream's subscription into a queue or a webhook. False if it has changed, or has an open stream.
    pub async fn change_mode(
        &self,
        old: &Subscription,
        new: &Subscription,
        state: Option<&DeliveryState>,
    ) -> Result<bool> {
        const OPEN: &str = "SELECT id FROM streams WHERE subscription_id = $1 AND ended_at IS NULL";
        let Some(mut locked) = self.write_definition(old, new).await? else {
            return Ok(false);
        };
        if locked.sql.has_row(OPEN, params![new.id]).await? {
            return Ok(false);
        }
        if let Some(state) = state {
            deliveries::save_state(&mut locked.sql, new.id, state).await?;
        }
        locked.sql.commit().await?;
        Ok(true)
    }

    /// The caller commits. `None` unless `old` is what is stored.
    async fn write_definition(
        &self,
        old: &Subscription,
        new: &Subscription,
    ) -> Result<Option<LockedTx>> {
        const LOCK: &str = "SELECT definition FROM subscriptions WHERE id = $1 {lock if free}";
        const UPDATE: &str = "UPDATE subscriptions SET readers = $2, definition = $3, letter_lifetime = $4, revision = revision + 1 WHERE id = $1";
        const FORGET: &str = "DELETE FROM filter_failures WHERE subscription_id = $1";
        let row = self.lock_and_read::<Subscription>(old.id, LOCK, LOCK_TIMEOUT);
        let Some((mut locked, _)) = row.await?.filter(|(_, stored)| stored == old) else {
            return Ok(None);
        };
        let (readers, definition) = (readers(new), new.encode());
        let values = params![new.id, &readers, &definition, letter_lifetime_ms(new)];
        locked.sql.run(UPDATE, values).await?;
        if !new.filters_like(old) {
            locked.sql.run(FORGET, params![new.id]).await?;
        }
        Ok(Some(locked))
    }

    pub async fn delete_subscription(&self, id: SubscriptionId) -> Result<()> {
        let Some(mut locked) = self.lock_subscription(id).await? else {
            return Ok(());
        };
        remove(&mut locked.sql, id).await?;
        locked.sql.commit().await
    }
}

fn letter_lifetime_ms(of: &Subscription) -> Option<i64> {
    (of.dead_letter_lifetime_seconds).map(|seconds| i64::from(seconds) * 1000)
}

/// Keeps an event type from being deleted and subscribed to at once. False if it does not exist.
pub(super) async fn lock_event_type(sql: &mut Sql, name: &EventTypeName) -> Result<bool> {
    const LOCK: &str = "SELECT revision FROM event_types WHERE name = $1 {lock}";
    sql.has_row(LOCK, params![name]).await
}

pub(super) async fn subscribers(
    sql: &mut Sql,
    event_type: &EventTypeName,
) -> Result<Vec<Subscription>> {
    const SELECT: &str = "
        SELECT s.definition FROM subscriptions s JOIN subscribed_event_types t ON t.subscription_id = s.id
        WHERE t.event_type = $1";
    let mut found: Vec<Subscription> = sql.all(SELECT, params![event_type]).await?;
    // Several subscriptions are always locked in this order, so that there is no deadlock.
    found.sort_by_key(|subscription| subscription.id);
    Ok(found)
}

/// For the deletion of its event type, which holds up all changes to the registry while it waits.
pub(super) async fn delete(sql: &mut Sql, id: SubscriptionId) -> Result<()> {
    locks::lock_within(sql, id, Duration::from_millis(500)).await?;
    remove(sql, id).await
}

/// Dead letters and waiting events may be many, so a row that has some is only emptied and marked, and they go later.
async fn remove(sql: &mut Sql, id: SubscriptionId) -> Result<()> {
    const DELETE: &str = "
        DELETE FROM subscriptions WHERE id = $1
        AND (SELECT id FROM dead_letters WHERE subscription_id = $1 ORDER BY parked_at LIMIT 1) IS NULL
        AND (SELECT number FROM kept_events WHERE subscription_id = $1 ORDER BY number LIMIT 1) IS NULL";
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
        "DELETE FROM window_pages WHERE subscription_id = $1",
    ] {
        sql.run(statement, params![id]).await?;
    }
    Ok(())
}
