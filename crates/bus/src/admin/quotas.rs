//! Each client's allowance of requests and bytes on this node.

use std::{collections::HashMap, sync::Arc, time::Duration};

use parking_lot::Mutex;
use tokio::time::Instant;

/// Past this, clients that are not known yet share one account.
const MAX_ACCOUNTS: usize = 100_000;
const SWEEP_INTERVAL: Duration = Duration::from_secs(10);
/// A client may use this much of its rate at once.
const BURST: Duration = Duration::from_secs(1);

#[derive(Clone, Copy, Default)]
pub struct QuotaLimits {
    pub requests_per_second: Option<u64>,
    pub bytes_per_second: Option<u64>,
}

pub struct Quotas {
    limits: QuotaLimits,
    ledger: Mutex<Ledger>,
}

struct Ledger {
    accounts: HashMap<String, Account>,
    swept_at: Instant,
}

/// A body's size is known only once it is read, so a client may run into debt, and then waits.
#[derive(Clone)]
pub struct Account {
    limits: QuotaLimits,
    /// The times by which the rates will have paid for the requests and for the bytes so far.
    paid_at: Arc<Mutex<(Instant, Instant)>>,
}

impl Quotas {
    /// `None` if there is no limit.
    pub fn new(limits: QuotaLimits) -> Option<Self> {
        limits.requests_per_second.or(limits.bytes_per_second)?;
        let ledger = Mutex::new(Ledger {
            accounts: HashMap::new(),
            swept_at: Instant::now(),
        });
        Some(Self { limits, ledger })
    }

    /// Counts one request, or says how long the client has to wait.
    pub fn admit(&self, client: &str) -> Result<Account, Duration> {
        let now = Instant::now();
        let mut ledger = self.ledger.lock();
        if now >= ledger.swept_at + SWEEP_INTERVAL {
            ledger.accounts.retain(|_, account| {
                Arc::strong_count(&account.paid_at) > 1 || account.settled_at() > now
            });
            ledger.swept_at = now;
        }
        let has_room = ledger.accounts.len() < MAX_ACCOUNTS || ledger.accounts.contains_key(client);
        let fresh = || Account {
            limits: self.limits,
            paid_at: Arc::new((now, now).into()),
        };
        let key = if has_room { client } else { "" };
        let account = ledger.accounts.entry(key.to_owned()).or_insert_with(fresh);
        let debt = account.settled_at().saturating_duration_since(now);
        if debt >= BURST {
            return Err(debt - BURST);
        }
        let rate = self.limits.requests_per_second;
        charge(&mut account.paid_at.lock().0, 1, rate);
        Ok(account.clone())
    }
}

impl Account {
    pub fn charge_bytes(&self, bytes: usize) {
        let rate = self.limits.bytes_per_second;
        charge(&mut self.paid_at.lock().1, bytes, rate);
    }

    fn settled_at(&self) -> Instant {
        let (requests, bytes) = *self.paid_at.lock();
        requests.max(bytes)
    }
}

fn charge(paid_at: &mut Instant, amount: usize, per_second: Option<u64>) {
    if let Some(rate) = per_second {
        *paid_at =
            (*paid_at).max(Instant::now()) + Duration::from_secs_f64(amount as f64 / rate as f64);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test(start_paused = true)]
    async fn each_client_gets_its_rate_and_pays_off_its_debt() {
        let quotas = Quotas::new(QuotaLimits {
            requests_per_second: Some(10),
            bytes_per_second: Some(1000),
        })
        .unwrap();
        let admitted = |client| (0..100).filter(|_| quotas.admit(client).is_ok()).count();
        assert_eq!((admitted("a"), admitted("b")), (10, 10));
        tokio::time::advance(Duration::from_millis(500)).await;
        assert_eq!(admitted("a"), 5);

        quotas.admit("c").unwrap().charge_bytes(31_000);
        tokio::time::advance(SWEEP_INTERVAL * 2).await;
        assert_eq!(quotas.admit("c").err(), Some(Duration::from_secs(10)));
        assert_eq!(quotas.ledger.lock().accounts.len(), 1);
    }
}
