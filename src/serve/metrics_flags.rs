//! The flags for Prometheus, and for the health of subscriptions.

use std::time::Duration;

use clap::{Args, value_parser};
use rioni_bus::subscription::{HealthSettings, LagWatch};
use rioni_metrics::listen_for_scrapes;
use tokio::net::TcpListener;

#[derive(Args)]
#[command(next_help_heading = "Metrics")]
pub struct MetricsFlags {
    /// Also serve Prometheus's metrics, and nothing else, at this address: plain HTTP, with no token
    #[arg(long, env = "RIONI_METRICS_LISTEN", value_name = "ADDRESS")]
    metrics_listen: Option<String>,
    /// The least pause between two measurements of subscription lag
    #[arg(long, env = "RIONI_METRICS_LAG_INTERVAL_MS", default_value_t = 10_000, value_parser = value_parser!(u64).range(10..=3_600_000), value_name = "MS")]
    metrics_lag_interval_ms: u64,
    /// How many subscriptions have metrics, newest first
    #[arg(long, env = "RIONI_METRICS_MAX_SUBSCRIPTIONS", default_value_t = 2000, value_parser = value_parser!(u32).range(0..=100_000), value_name = "N")]
    metrics_max_subscriptions: u32,
    /// How long a healthy consumer may leave an event waiting. Past it, a subscription is stalled or behind
    #[arg(long, env = "RIONI_STALLED_AFTER_MS", default_value_t = 60_000, value_parser = value_parser!(u64).range(1000..=86_400_000), value_name = "MS")]
    stalled_after_ms: u64,
    /// The time between two samples of each subscription's lag, of which 120 are kept. 0 keeps no history
    #[arg(long, env = "RIONI_LAG_HISTORY_INTERVAL_MS", default_value_t = 30_000, value_parser = value_parser!(u64).range(0..=3_600_000), value_name = "MS")]
    lag_history_interval_ms: u64,
}

impl MetricsFlags {
    pub fn lag_watch(&self) -> LagWatch {
        let pause = Duration::from_millis(self.metrics_lag_interval_ms);
        LagWatch::new(pause, self.metrics_max_subscriptions)
    }

    pub fn health(&self) -> HealthSettings {
        let interval = Duration::from_millis(self.lag_history_interval_ms);
        HealthSettings {
            patience: Duration::from_millis(self.stalled_after_ms),
            history_interval: Some(interval).filter(|it| !it.is_zero()),
        }
    }

    pub async fn listen(&self) -> anyhow::Result<Option<TcpListener>> {
        listen_for_scrapes(self.metrics_listen.as_deref()).await
    }
}
