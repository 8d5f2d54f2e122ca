//! `delivery` as a client sends it, and the rules that it must meet.

use std::collections::BTreeMap;

use serde::Deserialize;
use url::Url;
use utoipa::ToSchema;

use super::{
    Backoff, Bounds, Delivery, Format, MAX_DELAY_SECONDS, MAX_LEASE_SECONDS, Mode, Ordering, Queue,
    Scheduling, Webhook,
    credentials::{self, GivenSecrets, OAuth2Draft, SecretText},
};
use crate::{errors::FieldErrors, partitioning::KeyPath, quoted};

const MAX_BACKOFF_MS: u32 = 24 * 3600 * 1000;
const MAX_URL_BYTES: usize = 2048;
const MAX_PATH_BYTES: usize = 256;
const MAX_FIELDS: usize = 200;

/// How a subscription delivers. Each mode takes only its own members, and replies give them all.
#[derive(Clone, Debug, Deserialize, ToSchema)]
#[serde(expecting = "a delivery object", deny_unknown_fields)]
#[schema(as = Delivery)]
pub struct DeliveryDraft {
    mode: Mode,
    /// After so many attempts an event is parked. Default 5 for a queue and 20 for a webhook, at most 1000.
    max_attempts: Option<u32>,
    /// The size of the window: open events, without those that wait outside it. Default 1000, at most 10,000.
    max_open_events: Option<u32>,
    /// Queue: how long a worker has an event to itself. Default 30, at most 43,200.
    lease_seconds: Option<u32>,
    /// Webhook: where events are posted. Required.
    url: Option<String>,
    /// Webhook: default `events`.
    #[schema(nullable = false)]
    format: Option<Format>,
    /// Webhook: with 1, the default, the body is the event. With more it is an array. At most 1000.
    batch_limit: Option<u32>,
    /// Default `none` for a queue, and `partition` for a webhook, where it is required with `not_before`. A queue cannot have `partition`.
    #[schema(nullable = false)]
    ordering: Option<Ordering>,
    /// With the ordering `key`: the path of the key in the event, such as `customer.id`. By default it is the record's key.
    ordering_key: Option<String>,
    /// The path of a time in the event, in RFC 3339. The event is not delivered before it.
    not_before: Option<String>,
    /// No event is delivered sooner after it was published. At most a year.
    delay_seconds: Option<u32>,
    /// Webhook: requests at once. Default 8, at most 100.
    max_concurrency: Option<u32>,
    /// Webhook: by default there is no cap.
    max_requests_per_second: Option<u32>,
    /// Webhook: for one request. Default 15, at most 60.
    timeout_seconds: Option<u32>,
    /// The least wait before a retry. Default 1000, but a queue has no backoff unless one of the two is given.
    min_backoff_ms: Option<u32>,
    /// The wait doubles up to this. Default 600,000, at most a day.
    max_backoff_ms: Option<u32>,
    /// Webhook: only these paths of each event are sent. An update keeps them if this is absent, and
    /// sends whole events if this is empty.
    fields: Option<Vec<String>>,
    /// Webhook: further headers of each request. Replies hide their values. An update keeps them if
    /// this is absent and the URL stays, and removes them if this is empty.
    #[schema(value_type = Option<BTreeMap<String, String>>)]
    #[serde(default, deserialize_with = "credentials::secret_object")]
    headers: Option<BTreeMap<String, SecretText>>,
    /// Webhook: each request has a bearer token from these client credentials. An update treats them like `headers`.
    #[schema(nullable = false)]
    #[serde(default, deserialize_with = "credentials::secret_object")]
    oauth2: Option<OAuth2Draft>,
}

impl DeliveryDraft {
    /// `None` for streams.
    pub fn checked(mut self, errors: &mut FieldErrors) -> Option<Delivery> {
        let delivery = match self.mode {
            Mode::Stream => None,
            Mode::Queue => Some(Delivery::Queue(self.take_queue(errors))),
            Mode::Webhook => Some(Delivery::Webhook(Box::new(self.take_webhook(errors)))),
        };
        for (member, is_left) in [
            ("max_attempts", self.max_attempts.is_some()),
            ("max_open_events", self.max_open_events.is_some()),
            ("lease_seconds", self.lease_seconds.is_some()),
            ("url", self.url.is_some()),
            ("format", self.format.is_some()),
            ("batch_limit", self.batch_limit.is_some()),
            ("ordering", self.ordering.is_some()),
            ("max_concurrency", self.max_concurrency.is_some()),
            (
                "max_requests_per_second",
                self.max_requests_per_second.is_some(),
            ),
            ("timeout_seconds", self.timeout_seconds.is_some()),
            ("min_backoff_ms", self.min_backoff_ms.is_some()),
            ("max_backoff_ms", self.max_backoff_ms.is_some()),
            ("ordering_key", self.ordering_key.is_some()),
            ("not_before", self.not_before.is_some()),
            ("delay_seconds", self.delay_seconds.is_some()),
            ("fields", self.fields.is_some()),
            ("headers", self.headers.is_some()),
            ("oauth2", self.oauth2.is_some()),
        ] {
            let rule = format_args!("does not apply to the mode {}", self.mode);
            errors.require(!is_left, &format!("delivery.{member}"), rule);
        }
        delivery
    }

    /// The values that the checked form hides.
    pub fn secrets(&self) -> GivenSecrets {
        credentials::given(self.headers.as_ref(), self.oauth2.as_ref())
    }

    /// For an update, perhaps by a client that knows nothing of them: fields that are left out stay, and
    /// so do credentials as long as the URL does.
    pub fn keep_omitted_of(&mut self, old: &Webhook) {
        if self.mode != Mode::Webhook {
            return;
        }
        self.fields = match self.fields.take() {
            None => old.fields.clone(),
            given => given.filter(|paths| !paths.is_empty()),
        };
        if self.url.as_ref() == Some(&old.url) {
            let hidden = |name: &String| (name.clone(), SecretText::hidden());
            (self.headers).get_or_insert_with(|| old.headers.keys().map(hidden).collect());
            self.oauth2 = self
                .oauth2
                .take()
                .or(old.oauth2.as_ref().map(OAuth2Draft::like));
        }
    }

    fn take_queue(&mut self, errors: &mut FieldErrors) -> Queue {
        let lease = count(
            "lease_seconds",
            self.lease_seconds.take(),
            MAX_LEASE_SECONDS,
            errors,
        );
        let ordering = self.ordering.take().unwrap_or(Ordering::Unordered);
        errors.require(
            ordering != Ordering::Partition,
            "delivery.ordering",
            "must be key or none for a queue",
        );
        let has_backoff = self.min_backoff_ms.or(self.max_backoff_ms).is_some();
        Queue {
            lease_seconds: lease.unwrap_or(30),
            ordering: (ordering == Ordering::Key).then_some(ordering),
            backoff: has_backoff.then(|| self.take_backoff(errors)),
            bounds: self.take_bounds(5, errors),
            scheduling: self.take_scheduling(ordering, errors),
        }
    }

    fn take_scheduling(&mut self, ordering: Ordering, errors: &mut FieldErrors) -> Scheduling {
        errors.require(
            self.ordering_key.is_none() || ordering == Ordering::Key,
            "delivery.ordering_key",
            "needs the ordering key",
        );
        for (member, path) in [
            ("ordering_key", &self.ordering_key),
            ("not_before", &self.not_before),
        ] {
            path.iter()
                .for_each(|path| check_path(member, path, errors));
        }
        let delay = errors.count(
            "delivery.delay_seconds",
            self.delay_seconds.take(),
            0..=MAX_DELAY_SECONDS,
        );
        Scheduling {
            ordering_key: self.ordering_key.take(),
            not_before: self.not_before.take(),
            delay_seconds: delay.filter(|seconds| *seconds > 0),
        }
    }

    fn take_backoff(&mut self, errors: &mut FieldErrors) -> Backoff {
        let longest = count(
            "max_backoff_ms",
            self.max_backoff_ms.take(),
            MAX_BACKOFF_MS,
            errors,
        );
        let shortest = count(
            "min_backoff_ms",
            self.min_backoff_ms.take(),
            MAX_BACKOFF_MS,
            errors,
        )
        .unwrap_or(longest.unwrap_or(u32::MAX).clamp(1, 1000));
        let longest = longest.unwrap_or(shortest.max(600_000));
        errors.require(
            shortest <= longest,
            "delivery.max_backoff_ms",
            "must be at least min_backoff_ms",
        );
        Backoff {
            min_backoff_ms: shortest,
            max_backoff_ms: longest,
        }
    }

    fn take_fields(&mut self, errors: &mut FieldErrors) -> Option<Vec<String>> {
        let fields = self.fields.take()?;
        let rule = format_args!(
            "must list from 1 to {MAX_FIELDS} paths; leave it out to send whole events"
        );
        errors.require(
            (1..=MAX_FIELDS).contains(&fields.len()),
            "delivery.fields",
            rule,
        );
        fields
            .iter()
            .for_each(|path| check_path("fields", path, errors));
        Some(fields)
    }

    fn take_bounds(&mut self, usual_attempts: u32, errors: &mut FieldErrors) -> Bounds {
        let mut take =
            |member, given: &mut Option<u32>, most| count(member, given.take(), most, errors);
        Bounds {
            max_attempts: take("max_attempts", &mut self.max_attempts, 1000)
                .unwrap_or(usual_attempts),
            max_open_events: take("max_open_events", &mut self.max_open_events, 10_000)
                .unwrap_or(1000),
        }
    }

    fn take_webhook(&mut self, errors: &mut FieldErrors) -> Webhook {
        let url = errors.present("delivery.url", self.url.take());
        if let Some(Err(rule)) = url.as_deref().map(|url| check_url(url, "delivery.headers")) {
            errors.add("delivery.url", rule);
        }
        errors.require(
            self.ordering.is_some() || self.not_before.is_none(),
            "delivery.ordering",
            "is required with not_before: with partition, an event that is not yet due holds up all later ones, so you may want none or key",
        );
        let ordering = self.ordering.take().unwrap_or(Ordering::Partition);
        let oauth2 = self.oauth2.take().and_then(|draft| draft.checked(errors));
        let headers = self.headers.take().unwrap_or_default();
        let headers = credentials::checked_headers(&headers, oauth2.is_some(), errors);
        let mut take =
            |member, given: &mut Option<u32>, most| count(member, given.take(), most, errors);
        let cap = &mut self.max_requests_per_second;
        let webhook = Webhook {
            url: url.unwrap_or_default(),
            format: self.format.take().unwrap_or(Format::Plain),
            batch_limit: take("batch_limit", &mut self.batch_limit, 1000).unwrap_or(1),
            ordering,
            max_concurrency: take("max_concurrency", &mut self.max_concurrency, 100).unwrap_or(8),
            max_requests_per_second: take("max_requests_per_second", cap, 100_000),
            timeout_seconds: take("timeout_seconds", &mut self.timeout_seconds, 60).unwrap_or(15),
            backoff: self.take_backoff(errors),
            bounds: self.take_bounds(20, errors),
            scheduling: self.take_scheduling(ordering, errors),
            fields: self.take_fields(errors),
            headers,
            oauth2,
        };
        errors.require(
            webhook.format != Format::Binary || webhook.batch_limit == 1,
            "delivery.batch_limit",
            "must be 1 with the format cloudevents_binary",
        );
        let lists = |path: &str| webhook.fields.iter().flatten().any(|field| field == path);
        errors.require(
            webhook.format == Format::Plain || lists("metadata.eid") == lists("metadata.occurred_at"),
            "delivery.fields",
            "must list both or neither of metadata.eid and metadata.occurred_at, which together become a CloudEvent's id and time",
        );
        webhook
    }
}

fn count(member: &str, given: Option<u32>, most: u32, errors: &mut FieldErrors) -> Option<u32> {
    errors.count(&format!("delivery.{member}"), given, 1..=most)
}

fn check_path(member: &str, path: &str, errors: &mut FieldErrors) {
    let field = format!("delivery.{member}");
    if path.len() > MAX_PATH_BYTES {
        errors.add(
            &field,
            format_args!("has a path of more than {MAX_PATH_BYTES} bytes"),
        );
    } else if !KeyPath::is_well_formed(path) {
        errors.add(&field, format_args!("has {}, which is not a path such as order.buyer.id; put a name with other signs in single quotes", quoted(path)));
    }
}

pub(super) fn check_url(text: &str, place_of_credentials: &str) -> Result<(), String> {
    if text.len() > MAX_URL_BYTES || text.contains(char::is_control) {
        return Err(format!("must be one line of at most {MAX_URL_BYTES} bytes"));
    }
    let url = Url::parse(text).map_err(|cause| format!("is not a URL: {cause}"))?;
    if !matches!(url.scheme(), "http" | "https") {
        return Err("must start with https:// or http://".to_owned());
    }
    if !url.username().is_empty() || url.password().is_some() {
        return Err(format!(
            "must not hold credentials, since listings show it; give them in {place_of_credentials}"
        ));
    }
    Ok(())
}
