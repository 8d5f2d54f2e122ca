//! Resolves an endpoint's name for each connection, and hands on only the addresses that pass the guard.

use std::{collections::HashMap, net::SocketAddr, sync::Arc};

use futures_util::{
    FutureExt,
    future::{BoxFuture, Shared},
};
use parking_lot::Mutex;
use reqwest::dns::{Addrs, Name, Resolve, Resolving};
use tokio::{net::lookup_host, sync::Semaphore};

use super::Guard;

/// A lookup holds a thread and cannot be cancelled. So there is one for each name, and few in all.
static LOOKUPS: Semaphore = Semaphore::const_new(128);

type DnsLookup = Shared<BoxFuture<'static, Result<Vec<SocketAddr>, String>>>;

pub struct GuardedResolver {
    guard: Arc<Guard>,
    under_way: Arc<Mutex<HashMap<String, DnsLookup>>>,
}

impl GuardedResolver {
    pub fn new(guard: Arc<Guard>) -> Self {
        Self {
            guard,
            under_way: Arc::default(),
        }
    }

    /// All of the name's addresses, unchecked.
    pub fn look_up(&self, name: &str) -> DnsLookup {
        let mut under_way = self.under_way.lock();
        let lookup = under_way.entry(name.to_owned());
        lookup
            .or_insert_with_key(|name| self.start(name.clone()))
            .clone()
    }

    fn start(&self, name: String) -> DnsLookup {
        let under_way = self.under_way.clone();
        let task = tokio::spawn(async move {
            let _permit = LOOKUPS.acquire().await;
            let found = lookup_host((&*name, 0)).await.map(Vec::from_iter);
            under_way.lock().remove(&name);
            found.map_err(|error| error.to_string())
        });
        task.map(|ended| ended.map_err(|error| error.to_string())?)
            .boxed()
            .shared()
    }
}

impl Resolve for GuardedResolver {
    fn resolve(&self, name: Name) -> Resolving {
        let (lookup, guard) = (self.look_up(name.as_str()), self.guard.clone());
        Box::pin(async move { Ok(Box::new(passing(lookup.await?, &guard)?.into_iter()) as Addrs) })
    }
}

fn passing(found: Vec<SocketAddr>, guard: &Guard) -> Result<Vec<SocketAddr>, String> {
    let mut passed = Vec::new();
    let mut refusal = "the name has no address".to_owned();
    for address in found {
        match guard.check(address.ip()) {
            Ok(()) => passed.push(address),
            Err(cause) => refusal = cause.to_string(),
        }
    }
    if passed.is_empty() {
        Err(refusal)
    } else {
        Ok(passed)
    }
}
