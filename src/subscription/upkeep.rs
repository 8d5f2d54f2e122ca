//! The node's loops that keep streams and the store in step.

use std::{collections::HashMap, time::Duration};

use tokio::time::sleep;

use super::{Result, Subscriptions, bells::Tone};
use crate::{model::subscription::ending::Ending, store::Signal};

const POLL_INTERVAL: Duration = Duration::from_secs(1);
const TIDY_INTERVAL: Duration = Duration::from_secs(60);
/// For this long, a refused commit can be told why its stream ended.
const REMEMBER_ENDINGS: Duration = Duration::from_secs(2 * 3600);

impl Subscriptions {
    pub(super) async fn pass_on_signals(&self) {
        let mut signals = self.store.signals();
        loop {
            match signals.recv().await {
                Ok(Signal::Subscription(id)) => self.hub.mark_subscription_stale(id),
                Ok(Signal::Heartbeat(stream)) => _ = self.hub.mark_stream_stale(stream),
                Ok(Signal::Commits(commits)) => commits
                    .iter()
                    .for_each(|commit| _ = self.hub.deliver(commit)),
                Ok(Signal::Windows { work, room }) => {
                    work.into_iter()
                        .for_each(|id| self.bells.ring_here(id, Tone::Work));
                    room.into_iter()
                        .for_each(|id| self.bells.ring_here(id, Tone::Room));
                }
                // The poll makes up for signals that were missed.
                Ok(Signal::Registry) | Err(_) => {}
            }
        }
    }

    /// One poll for the whole node. It alone gives the right result; signals only make it sooner.
    pub(super) async fn poll_streams(&self) {
        loop {
            sleep(POLL_INTERVAL).await;
            // A store that does not answer is reported by the registry's refresh.
            if let Err(error) = self.poll_once().await {
                tracing::debug!(%error, "cannot poll the streams");
                self.hub.wake_all();
            }
        }
    }

    async fn poll_once(&self) -> Result<()> {
        let pulses = self.store.pulses(self.registry.node()).await?.into_iter();
        let mut pulses: HashMap<_, _> = pulses
            .map(|(stream, subscription, pulse)| (stream, (subscription, pulse)))
            .collect();
        self.hub.hand_out(&mut pulses);
        // What is left has ended here without being able to say so.
        for (stream, (subscription, _)) in pulses {
            if let Some(mut roster) = self.store.roster(subscription).await? {
                roster.end_member(stream, Ending::StorageFault).await?;
                roster.save().await?;
            }
        }
        for subscription in self.store.subscriptions_with_orphans().await? {
            if let Some(roster) = self.store.roster(subscription).await? {
                roster.save().await?;
            }
        }
        Ok(())
    }

    pub(super) async fn tidy_up(&self) {
        loop {
            let _ = self.store.forget_ended_streams(REMEMBER_ENDINGS).await;
            self.bells.forget_unused();
            sleep(TIDY_INTERVAL).await;
        }
    }
}
