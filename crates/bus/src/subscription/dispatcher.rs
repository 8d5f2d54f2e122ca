//! Gives each queue and each webhook to one node. The node claims it by opening its stream, so other
//! nodes take over when that node dies.

use std::{collections::HashMap, pin::pin, sync::Arc, time::Duration};

use derive_new::new;
use rioni_model::{
    id::SubscriptionId,
    subscription::{delivery::Delivery, ending::Ending},
};
use rioni_runtime::workers::LogFailure;
use rioni_store::{Priority, Store};
use tokio::{
    sync::{OwnedSemaphorePermit, Semaphore},
    time::{sleep, timeout},
};
use tokio_util::{
    sync::CancellationToken,
    task::{AbortOnDropHandle, TaskTracker},
};

use super::{
    OpenError, Result, Sessions, SubscriptionAccess, SubscriptionError, Wakeups, Webhooks,
    session::Session, webhook::Pusher,
};

const POLL_INTERVAL: Duration = Duration::from_secs(1);
/// How long this node waits before it tries again to start a subscription.
const RETRY_PAUSE: Duration = Duration::from_secs(3);
/// Each start takes a connection to the store, and asks the log.
const STARTS_AT_ONCE: usize = 4;
/// A start that takes longer, perhaps because its subscription is locked, stops counting as one of those.
const SLOW_START: Duration = Duration::from_secs(1);

#[derive(new)]
pub struct Dispatcher {
    store: Store,
    access: Arc<SubscriptionAccess>,
    sessions: Arc<Sessions>,
    webhooks: Arc<Webhooks>,
    wakeups: Arc<Wakeups>,
    deliveries: TaskTracker,
}

impl Dispatcher {
    /// What it has started goes on without it, until the node stops.
    pub async fn run(self: Arc<Self>) {
        let slots = Arc::new(Semaphore::new(STARTS_AT_ONCE));
        let mut starts: HashMap<SubscriptionId, AbortOnDropHandle<()>> = HashMap::new();
        loop {
            let found = self.store.unattended_deliveries().await;
            let mut unassigned = found
                .or_log("find unassigned deliveries")
                .unwrap_or_default();
            starts.retain(|_, start| !start.is_finished());
            unassigned.retain(|id| !starts.contains_key(id));
            // So that the nodes do not all reach for the same one.
            fastrand::shuffle(&mut unassigned);
            while let Some(id) = unassigned.pop()
                && let Ok(slot) = slots.clone().acquire_owned().await
                && !self.sessions.is_stopping()
            {
                let start = tokio::spawn(self.clone().try_to_start(id, slot));
                starts.insert(id, AbortOnDropHandle::new(start));
            }
            let _ = timeout(POLL_INTERVAL, self.wakeups.delivery_unassigned.notified()).await;
        }
    }

    /// Returns when the subscription may be tried again.
    async fn try_to_start(self: Arc<Self>, id: SubscriptionId, slot: OwnedSemaphorePermit) {
        let mut start = pin!(self.start(id));
        let early = timeout(SLOW_START, &mut start).await;
        drop(slot);
        let outcome = match early {
            Ok(outcome) => outcome,
            Err(_) => start.await,
        };
        match outcome {
            Ok(())
            | Err(OpenError::Admission(_) | OpenError::Other(SubscriptionError::Resetting)) => {
                return;
            }
            Err(OpenError::Other(
                SubscriptionError::Denied(_) | SubscriptionError::NoSuchSubscription(_),
            )) => {}
            Err(error) => tracing::warn!(%error, subscription = %id, "cannot start delivering"),
        }
        sleep(RETRY_PAUSE).await;
    }

    async fn start(&self, id: SubscriptionId) -> Result<(), OpenError> {
        let subscription = self.access.get(id).await?;
        let state = self.access.delivery_state(id).await?;
        let Some(delivery) = subscription.delivery.clone() else {
            return Ok(());
        };
        if let Some(reason) = self.webhooks.loss_of_rights(&subscription, &state).await? {
            return Ok(self.webhooks.pause_automatically(id, reason).await?);
        }
        let pusher = match delivery {
            Delivery::Queue(_) => None,
            Delivery::Webhook(_) => Some(self.webhooks.pusher(&subscription, &state).await?),
        };
        let rights = self.access.rights_of(&state);
        let max_open = delivery.bounds().max_open_events as usize;
        let mut session = self
            .sessions
            .open_for_delivery(subscription.clone(), rights, max_open)
            .await?;
        // A change that comes after this check finds the stream, and ends it.
        let latest = self.access.get(id).await?;
        let now = self.access.delivery_state(id).await?;
        if now.paused.is_some()
            || now.principal != state.principal
            || now.secrets != state.secrets
            || !latest.delivers_like(&subscription)
        {
            session.finish(Ok(Ending::Changed)).await;
            return Ok(());
        }
        let priority = pusher
            .as_ref()
            .map_or(Priority::Queue, |_| Priority::Webhook);
        let wakeups = self.wakeups.clone();
        self.deliveries.spawn(priority.scope(async move {
            let served = deliver(&mut session, pusher).await;
            let ending = session.finish(served).await;
            if matches!(
                ending,
                Ending::Changed | Ending::Forbidden | Ending::Repartitioned | Ending::CursorReset
            ) {
                wakeups.delivery_unassigned.notify_one();
            }
        }));
        Ok(())
    }
}

/// The stream stays until the pusher's last request has ended, so waiting for the stream to end covers those requests.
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
