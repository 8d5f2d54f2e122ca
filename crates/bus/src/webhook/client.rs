//! The node's one HTTP client for webhooks, which goes only where the guard allows.

use std::{
    collections::HashMap,
    str::FromStr,
    sync::{Arc, OnceLock},
    time::Duration,
};

use parking_lot::Mutex;
use reqwest::{Client, Proxy, redirect};
use rioni_model::root_cause;
use tokio::{
    sync::Semaphore,
    time::{Instant, timeout},
};
use url::Url;

use super::{Guard, guard::AddressError, resolver::GuardedResolver};

/// Behind a proxy, what a name resolves to is checked this often.
const NAME_CHECK_INTERVAL: Duration = Duration::from_secs(10);
const NAME_CHECK_TIMEOUT: Duration = Duration::from_secs(1);

/// Not `Debug`, since its URL may hold a password.
#[derive(Clone)]
pub struct EgressProxy(Proxy);

impl FromStr for EgressProxy {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let url = Url::parse(text)
            .ok()
            .filter(|url| matches!(url.scheme(), "http" | "https"));
        let proxy = url.and_then(|url| Proxy::all(url).ok());
        proxy
            .map(Self)
            .ok_or("it must be a URL such as http://proxy.internal:3128")
    }
}

pub struct WebhookClient {
    /// A permit for each request, so that slow endpoints cannot use up the node's open files.
    pub sockets: Arc<Semaphore>,
    guard: Arc<Guard>,
    resolver: Arc<GuardedResolver>,
    proxy: Option<EgressProxy>,
    /// The names that may go to the proxy, and when that was found.
    checked_names: Mutex<HashMap<String, Instant>>,
    /// Made on first use, since loading the system's root certificates takes time.
    client: OnceLock<Result<Client, String>>,
}

impl WebhookClient {
    pub fn new(guard: Guard, proxy: Option<EgressProxy>, max_requests: usize) -> Self {
        let guard = Arc::new(guard);
        Self {
            sockets: Arc::new(Semaphore::new(max_requests)),
            resolver: Arc::new(GuardedResolver::new(guard.clone())),
            guard,
            proxy,
            checked_names: Mutex::default(),
            client: OnceLock::new(),
        }
    }

    /// Checks a URL that holds an address. A name is checked when it is resolved, for each connection.
    pub fn check(&self, url: &str) -> Result<Url, AddressError> {
        let url = Url::parse(url)?;
        self.guard.check_host(&url)?;
        Ok(url)
    }

    /// For each request. A proxy resolves names itself, so one is refused here if any of its addresses
    /// is, and is left to the proxy if this node cannot resolve it.
    pub(super) async fn admit(&self, url: &Url) -> Result<(), AddressError> {
        self.guard.check_host(url)?;
        let Some(name) = url.domain().filter(|_| self.proxy.is_some()) else {
            return Ok(());
        };
        let is_fresh = |at: &Instant| at.elapsed() < NAME_CHECK_INTERVAL;
        if self.checked_names.lock().get(name).is_some_and(is_fresh) {
            return Ok(());
        }
        let found = timeout(NAME_CHECK_TIMEOUT, self.resolver.look_up(name)).await;
        for address in found.into_iter().flatten().flatten() {
            self.guard.check(address.ip())?;
        }
        let mut checked = self.checked_names.lock();
        checked.retain(|_, at| is_fresh(at));
        checked.insert(name.to_owned(), Instant::now());
        Ok(())
    }

    pub(super) fn has_proxy(&self) -> bool {
        self.proxy.is_some()
    }

    pub(super) fn http(&self) -> Result<Client, String> {
        self.client.get_or_init(|| self.new_client()).clone()
    }

    fn new_client(&self) -> Result<Client, String> {
        // A redirect, or a proxy from the environment, would lead to an address that the guard has not seen.
        let builder = || {
            let builder = Client::builder()
                .redirect(redirect::Policy::none())
                .no_proxy()
                .user_agent(concat!("rioni/", env!("CARGO_PKG_VERSION")));
            match self.proxy.clone() {
                // The only name that it then resolves is the proxy's, which the operator has chosen.
                Some(EgressProxy(proxy)) => builder.proxy(proxy),
                None => builder.dns_resolver(self.resolver.clone()),
            }
        };
        // A system without root certificates can still speak plain HTTP.
        let client = builder()
            .build()
            .or_else(|_| builder().tls_certs_only([]).build());
        client.map_err(|error| root_cause(&error))
    }
}
