//! Reads a request's body within its limits, and hands it on as plain UTF-8.

mod budget;
mod decode;

use std::time::Duration;

use axum::{
    body::Body,
    extract::Request,
    http::{StatusCode, header},
};
use bytes::Bytes;
use http_body_util::BodyExt;
use hyper::body::Body as _;
use rioni_bus::admin::Account;
use rioni_runtime::blocking::off_thread;
use tokio::time::{Instant, timeout, timeout_at};

pub use self::budget::{Budget, BudgetShare, TOO_MANY_BYTES, WorkShare};
use self::decode::{Compression, declared_charset, to_utf8};
use super::{idle::Activity, problem::Problem, server::Connection};

/// A body gets this long, and another second for each [`SLOWEST_BYTES_PER_SECOND`] that arrive.
const READ_TIMEOUT: Duration = Duration::from_secs(30);
const SLOWEST_BYTES_PER_SECOND: u64 = 32 * 1024;
/// A body that takes longer is slow: it has less room, and its connection counts as idle.
const SLOW_AFTER: Duration = Duration::from_secs(3);

/// Up to here a body's buffer is not worth counting beyond its content.
const SMALL_BYTES: usize = 1024 * 1024;

pub struct RequestBody {
    pub bytes: Bytes,
    /// Keep it for as long as the bytes, or what is made of them, are in memory.
    pub share: BudgetShare,
}

pub async fn read(
    request: Request,
    limit_bytes: usize,
    budget: &Budget,
) -> Result<RequestBody, Problem> {
    let charset = declared_charset(request.headers())?;
    let RequestBody { bytes, mut share } = read_binary(request, limit_bytes, budget).await?;
    let bytes = to_utf8(bytes, charset, limit_bytes, &mut share)?;
    Ok(RequestBody { bytes, share })
}

pub async fn read_binary(
    request: Request,
    limit_bytes: usize,
    budget: &Budget,
) -> Result<RequestBody, Problem> {
    let compression = Compression::of(request.headers())?;
    let mut share = budget.share();
    let (head, body) = request.into_parts();
    let activity = head.extensions.get().map(Connection::activity);
    let received = receive(body, limit_bytes, &mut share, activity).await;
    activity.inspect(|activity| activity.mark_busy());
    let mut bytes = received?;
    if let Some(compression) = compression.filter(|_| !bytes.is_empty()) {
        (bytes, share) = off_thread(move || {
            let plain = compression.expand(&bytes, limit_bytes, &mut share)?;
            drop(bytes);
            share.resize(plain.len())?;
            Ok::<_, Problem>((plain, share))
        })
        .await?;
    }
    if let Some(account) = head.extensions.get::<Account>() {
        account.charge_bytes(bytes.len());
    }
    let bytes = bytes.into();
    Ok(RequestBody { bytes, share })
}

/// Bytes that keep `guard` alive until the connection has sent them.
pub fn holding(content: impl AsRef<[u8]> + Send + 'static, guard: impl Send + 'static) -> Bytes {
    struct Owner<Content, Guard>(Content, Guard);
    impl<Content: AsRef<[u8]>, Guard> AsRef<[u8]> for Owner<Content, Guard> {
        fn as_ref(&self) -> &[u8] {
            self.0.as_ref()
        }
    }
    Bytes::from_owner(Owner(content, guard))
}

/// Reads past the body of a refused request, where that costs less than a new connection.
pub async fn discard(request: Request) {
    const MOST_BYTES: u64 = 1024 * 1024;
    const TIMEOUT: Duration = Duration::from_secs(1);
    let length = request.body().size_hint().exact();
    // Reading would ask a client that waits for `100 Continue` to send.
    if length.is_some_and(|bytes| bytes <= MOST_BYTES)
        && !request.headers().contains_key(header::EXPECT)
    {
        let mut body = request.into_body();
        let _ = timeout(TIMEOUT, async {
            while let Some(Ok(_)) = body.frame().await {}
        })
        .await;
    }
}

async fn receive(
    mut body: Body,
    limit_bytes: usize,
    share: &mut BudgetShare,
    activity: Option<&Activity>,
) -> Result<Vec<u8>, Problem> {
    let announced = body.size_hint().lower();
    if announced > limit_bytes as u64 {
        return Err(over_limit(limit_bytes));
    }
    let most_bytes = (body.size_hint().exact()).map_or(limit_bytes, |bytes| bytes as usize);
    let mut bytes = Vec::with_capacity(SMALL_BYTES.min(announced as usize));
    let started = Instant::now();
    loop {
        let allowed = if started.elapsed() < SLOW_AFTER {
            SLOW_AFTER
        } else {
            share.count_as_slow()?;
            activity.inspect(|activity| activity.mark_idle());
            READ_TIMEOUT + Duration::from_secs(bytes.len() as u64 / SLOWEST_BYTES_PER_SECOND)
        };
        let frame = match timeout_at(started + allowed, body.frame()).await {
            Ok(None) => return Ok(bytes),
            Ok(Some(frame)) => frame
                .map_err(|error| Problem::bad_request(format!("The body broke off: {error}")))?,
            Err(_) if allowed == SLOW_AFTER => continue,
            Err(_) => {
                let detail = "The body arrives too slowly.";
                return Err(Problem::new(StatusCode::REQUEST_TIMEOUT, detail));
            }
        };
        if let Some(data) = frame.data_ref() {
            if bytes.len() + data.len() > limit_bytes {
                return Err(over_limit(limit_bytes));
            }
            append(&mut bytes, data, most_bytes, share)?;
        }
    }
}

/// A large buffer counts whole, and while it moves so does the old one.
fn append(
    bytes: &mut Vec<u8>,
    more: &[u8],
    most_bytes: usize,
    share: &mut BudgetShare,
) -> Result<(), Problem> {
    let length = bytes.len() + more.len();
    let old_capacity = bytes.capacity();
    if length > old_capacity.max(SMALL_BYTES) {
        let capacity = (2 * old_capacity).min(most_bytes).max(length);
        share.grow_body(length, old_capacity + capacity)?;
        bytes.reserve_exact(capacity - bytes.len());
    }
    bytes.extend_from_slice(more);
    let is_small = length <= SMALL_BYTES;
    share.grow_body(length, if is_small { length } else { bytes.capacity() })
}

fn over_limit(limit_bytes: usize) -> Problem {
    Problem::too_large(format!(
        "The body is larger than the limit of {limit_bytes} bytes, counted after decompression."
    ))
}
