//! Gives each queue and each webhook a node. Its stream is its claim, so a dead node's pass to the others.

use std::{
    collections::HashMap,
    pin::pin,
    sync::{Arc, atomic::Ordering},
    time::Duration,
};

use rioni_model::{
    rights::{Caller, Denied, Rights},
    subscription::{Subscription, delivery::Delivery, ending::Ending},
};
use rioni_store::{DeliveryState, Priority};
use tokio::{
    sync::{OwnedSemaphorePermit, Semaphore},
    time::{sleep, timeout},
};
use tokio_util::{
    sync::CancellationToken,
    task::{AbortOnDropHandle, TaskTracker},
};
use uuid::Uuid;

use super::{Result, SubscriptionError, Subscriptions, Use, session::Session, webhook::Pusher};

const POLL_INTERVAL: Duration = Duration::from_secs(1);
/// Before this node tries one again that it could not start.
const REST: Duration = Duration::from_secs(3);
/// Each start takes a connection to the store, and asks the log.
const STARTS_AT_ONCE: usize = 4;
/// A start that takes longer, perhaps because its subscription is locked, stops counting as one of those.
const SLOW_START: Duration = Duration::from_secs(1);

impl Subscriptions {
    /// It ends when the future is dropped. What it has started ends when the node stops.
    pub(super) async fn attend(self: &Arc<Self>, tasks: &TaskTracker) {
        let slots = Arc::new(Semaphore::new(STARTS_AT_ONCE));
        let mut starts: HashMap<Uuid, AbortOnDropHandle<()>> = HashMap::new();
        loop {
            let mut unattended = self.store.unattended_deliveries().await.unwrap_or_default();
            starts.retain(|_, start| !start.is_finished());
            unattended.retain(|id| !starts.contains_key(id));
            // So that the nodes do not all reach for the same one.
            fastrand::shuffle(&mut unattended);
            while let Some(id) = unattended.pop()
                && let Ok(slot) = slots.clone().acquire_owned().await
                && !self.is_leaving.load(Ordering::SeqCst)
                && !self.streams.stopping.is_cancelled()
            {
                let start = tokio::spawn(self.clone().try_to_start(id, slot, tasks.clone()));
                starts.insert(id, AbortOnDropHandle::new(start));
            }
            let _ = timeout(POLL_INTERVAL, self.unattended.notified()).await;
        }
    }

    /// Returns when the subscription may be tried again.
    async fn try_to_start(
        self: Arc<Self>,
        id: Uuid,
        slot: OwnedSemaphorePermit,
        tasks: TaskTracker,
    ) {
        let mut start = pin!(self.take_on(id, &tasks));
        let early = timeout(SLOW_START, &mut start).await;
        drop(slot);
        let outcome = match early {
            Ok(outcome) => outcome,
            Err(_) => start.await,
        };
        match outcome {
            Ok(()) | Err(SubscriptionError::NoRoom(_) | SubscriptionError::Resetting) => return,
            Err(SubscriptionError::Denied(_) | SubscriptionError::NoSuchSubscription(_)) => {}
            Err(error) => tracing::warn!(%error, subscription = %id, "cannot start delivering"),
        }
        sleep(REST).await;
    }

    async fn take_on(self: &Arc<Self>, id: Uuid, tasks: &TaskTracker) -> Result<()> {
        let (subscription, state) = (self.get(id).await?, self.delivery_state(id).await?);
        let Some(delivery) = subscription.delivery.clone() else {
            return Ok(());
        };
        if let Some(reason) = self.loss_of_rights(&subscription, &state).await? {
            return self.pause_by_itself(id, reason).await;
        }
        let (rights, window) = (
            self.rights_of(&state),
            delivery.bounds().max_open_events as usize,
        );
        let mut session = self
            .open_inside(subscription.clone(), rights.clone(), window)
            .await?;
        // A change that comes after this look finds the stream, and ends it.
        let (latest, now) = (self.get(id).await?, self.delivery_state(id).await?);
        if now.paused.is_some()
            || now.principal != state.principal
            || !latest.delivers_like(&subscription)
        {
            session.finish(Ok(Ending::Changed)).await;
            return Ok(());
        }
        let (priority, pusher) = match delivery {
            Delivery::Queue(_) => (Priority::Queue, None),
            Delivery::Webhook(webhook) => (
                Priority::Webhook,
                Some(Pusher::new(self.clone(), id, webhook, &now, rights)?),
            ),
        };
        let node = self.clone();
        tasks.spawn(priority.scope(async move {
            let served = deliver(&mut session, pusher).await;
            let ending = session.finish(served).await;
            if matches!(
                ending,
                Ending::Changed | Ending::Forbidden | Ending::Repartitioned | Ending::CursorReset
            ) {
                node.unattended.notify_one();
            }
        }));
        Ok(())
    }

    pub(super) async fn delivery_state(&self, id: Uuid) -> Result<DeliveryState> {
        let state = self.store.delivery_state(id).await?;
        state.ok_or_else(|| SubscriptionError::NoSuchSubscription(id.to_string()))
    }

    fn rights_of(&self, state: &DeliveryState) -> Rights {
        self.registry.rights(
            state
                .principal
                .clone()
                .map_or(Caller::Anyone, Caller::Bearer),
        )
    }

    /// Why a webhook must not deliver. The blacklist is an error instead, since it pauses nothing for good.
    pub(super) async fn loss_of_rights(
        &self,
        subscription: &Subscription,
        state: &DeliveryState,
    ) -> Result<Option<String>> {
        if !matches!(subscription.delivery, Some(Delivery::Webhook(_))) {
            return Ok(None);
        }
        if self.webhooks.need_principal && state.principal.is_none() {
            return Ok(Some(
                "It was set up while authentication was off, so it has nobody's rights.".to_owned(),
            ));
        }
        match self
            .check(subscription, &self.rights_of(state), Use::Push)
            .await
        {
            Err(SubscriptionError::Denied(denied @ Denied::Forbidden { .. })) => {
                Ok(Some(denied.to_string()))
            }
            checked => checked.map(|()| None),
        }
    }
}

/// The stream stays until the pusher's last request has ended, so whoever waits for it waits for that.
async fn deliver(session: &mut Session, pusher: Option<Pusher>) -> Result<Ending> {
    let Some(pusher) = pusher else {
        return session.fill_window().await;
    };
    let stop = CancellationToken::new();
    let fill = async {
        let _stop_pushing = stop.clone().drop_guard();
        session.fill_window().await
    };
    tokio::join!(fill, pusher.run(&stop)).0
}
