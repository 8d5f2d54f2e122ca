//! The port at which Prometheus scrapes a process.

use anyhow::Context;
use tokio::net::TcpListener;
use tokio_util::task::AbortOnDropHandle;

use crate::Sheet;

pub type FillSheet = Box<dyn Fn(&mut Sheet) + Send + Sync>;

/// Answers scrapes until the handle is dropped. The binary hands the server's to the tools.
pub type ServeSheet = fn(TcpListener, FillSheet) -> AbortOnDropHandle<()>;

pub async fn listen_for_scrapes(address: Option<&str>) -> anyhow::Result<Option<TcpListener>> {
    let Some(wanted) = address else {
        return Ok(None);
    };
    let listener = (TcpListener::bind(wanted).await)
        .with_context(|| format!("cannot listen on --metrics-listen {wanted}"))?;
    tracing::info!("metrics are at http://{}/metrics", listener.local_addr()?);
    Ok(Some(listener))
}
