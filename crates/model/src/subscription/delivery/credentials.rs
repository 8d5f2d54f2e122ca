//! What a webhook shows to its endpoint: headers, and OAuth2 client credentials. The definition has
//! their names, and the values are kept with the webhook's secrets. No message here quotes a value.

use std::{
    collections::{BTreeMap, BTreeSet},
    fmt,
};

use serde::{
    Deserialize, Deserializer, Serialize, Serializer,
    de::{DeserializeOwned, Error, IgnoredAny},
};
use serde_json::Value;
use utoipa::ToSchema;

use super::{Webhook, draft::check_url};
use crate::{
    errors::{FieldErrors, Invalid},
    quoted,
};

/// It stands for a value in replies, and in an update it says that the value stays.
pub const HIDDEN: &str = "********";
const MAX_HEADERS: usize = 20;
const MAX_NAME_BYTES: usize = 128;
const MAX_VALUE_BYTES: usize = 8192;
const OWN_PREFIXES: [&str; 5] = ["ce-", "content-", "proxy-", "webhook-", "x-rioni-"];
const OWN_HEADERS: [&str; 9] = [
    "connection",
    "expect",
    "host",
    "keep-alive",
    "te",
    "trailer",
    "transfer-encoding",
    "upgrade",
    "user-agent",
];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Hidden;

impl Serialize for Hidden {
    fn serialize<S: Serializer>(&self, output: S) -> Result<S::Ok, S::Error> {
        output.serialize_str(HIDDEN)
    }
}

impl<'de> Deserialize<'de> for Hidden {
    fn deserialize<D: Deserializer<'de>>(input: D) -> Result<Self, D::Error> {
        IgnoredAny::deserialize(input).map(|_| Self)
    }
}

#[derive(Clone, PartialEq, Eq, Serialize)]
#[serde(transparent)]
pub struct SecretText(pub String);

impl<'de> Deserialize<'de> for SecretText {
    fn deserialize<D: Deserializer<'de>>(input: D) -> Result<Self, D::Error> {
        match Value::deserialize(input)? {
            Value::String(text) => Ok(Self(text)),
            _ => Err(D::Error::custom(
                "a header's value or a client_secret must be a string in quotes",
            )),
        }
    }
}

/// Serde's own message for another type would quote the value.
pub(super) fn secret_object<'de, D: Deserializer<'de>, T: DeserializeOwned>(
    input: D,
) -> Result<Option<T>, D::Error> {
    match Value::deserialize(input)? {
        value @ (Value::Null | Value::Object(_)) => {
            serde_json::from_value(value).map_err(D::Error::custom)
        }
        _ => Err(D::Error::custom(
            "delivery.headers and delivery.oauth2 must be objects of names and values",
        )),
    }
}

impl SecretText {
    pub(super) fn hidden() -> Self {
        Self(HIDDEN.to_owned())
    }

    fn is_given(&self) -> bool {
        self.0 != HIDDEN
    }
}

impl fmt::Debug for SecretText {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(HIDDEN)
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct OAuth2 {
    pub token_url: String,
    pub client_id: String,
    pub client_secret: Hidden,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub scope: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub audience: Option<String>,
}

/// Client credentials. The first three are required, unless the object is empty.
#[derive(Clone, Debug, Default, PartialEq, Deserialize, ToSchema)]
#[serde(expecting = "an object with client credentials", deny_unknown_fields)]
#[schema(as = WebhookOAuth2)]
pub struct OAuth2Draft {
    token_url: Option<String>,
    client_id: Option<String>,
    /// Replies hide it.
    #[schema(value_type = Option<String>)]
    client_secret: Option<SecretText>,
    /// Separated by spaces.
    scope: Option<String>,
    audience: Option<String>,
}

impl OAuth2Draft {
    pub(super) fn like(stored: &OAuth2) -> Self {
        Self {
            token_url: Some(stored.token_url.clone()),
            client_id: Some(stored.client_id.clone()),
            client_secret: Some(SecretText::hidden()),
            scope: stored.scope.clone(),
            audience: stored.audience.clone(),
        }
    }

    pub(super) fn checked(self, errors: &mut FieldErrors) -> Option<OAuth2> {
        if self == Self::default() {
            return None;
        }
        let secret = self.client_secret.map(|secret| secret.0);
        for (member, text, is_required) in [
            ("client_id", &self.client_id, true),
            ("client_secret", &secret, true),
            ("scope", &self.scope, false),
            ("audience", &self.audience, false),
        ] {
            let field = format!("delivery.oauth2.{member}");
            let is_line = |text: &String| {
                (1..=MAX_VALUE_BYTES).contains(&text.len()) && !text.contains(char::is_control)
            };
            errors.require(text.is_some() || !is_required, &field, "is required");
            let rule = format_args!("must be one line of 1 to {MAX_VALUE_BYTES} bytes");
            errors.require(text.as_ref().is_none_or(is_line), &field, rule);
        }
        let token_url = errors.present("delivery.oauth2.token_url", self.token_url)?;
        if let Err(rule) = check_url(&token_url, "client_id and client_secret") {
            errors.add("delivery.oauth2.token_url", rule);
        }
        Some(OAuth2 {
            token_url,
            client_id: self.client_id?,
            client_secret: Hidden,
            scope: self.scope,
            audience: self.audience,
        })
    }
}

pub(super) fn checked_headers(
    headers: &BTreeMap<String, SecretText>,
    has_oauth2: bool,
    errors: &mut FieldErrors,
) -> BTreeMap<String, Hidden> {
    const FIELD: &str = "delivery.headers";
    errors.require(
        headers.len() <= MAX_HEADERS,
        FIELD,
        format_args!("must have at most {MAX_HEADERS} members"),
    );
    let mut seen = BTreeSet::new();
    for (name, SecretText(value)) in headers {
        let is_token =
            |byte: u8| byte.is_ascii_alphanumeric() || b"!#$%&'*+-.^_`|~".contains(&byte);
        if !(1..=MAX_NAME_BYTES).contains(&name.len()) || !name.bytes().all(is_token) {
            // It may be a whole header, with its value.
            errors.add(FIELD, format_args!("has a name that is not 1 to {MAX_NAME_BYTES} letters, digits and signs such as '-'"));
            continue;
        }
        let lower = name.to_ascii_lowercase();
        let is_text = value.bytes().all(|byte| matches!(byte, b' '..=b'~'));
        let rule = if OWN_HEADERS.contains(&&*lower)
            || OWN_PREFIXES.iter().any(|own| lower.starts_with(own))
        {
            "which only Rioni sets".to_owned()
        } else if has_oauth2 && lower == "authorization" {
            "which delivery.oauth2 sets".to_owned()
        } else if !seen.insert(lower) {
            "twice".to_owned()
        } else if !is_text || value.len() > MAX_VALUE_BYTES || value.trim().is_empty() {
            format!(
                "whose value must be one line of 1 to {MAX_VALUE_BYTES} printable ASCII characters"
            )
        } else {
            continue;
        };
        errors.add(FIELD, format_args!("has {}, {rule}", quoted(name)));
    }
    headers.keys().map(|name| (name.clone(), Hidden)).collect()
}

/// The values in a request. Header names are in lower case.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct GivenSecrets {
    pub headers: BTreeMap<String, SecretText>,
    pub client_secret: Option<SecretText>,
}

pub(super) fn given(
    headers: Option<&BTreeMap<String, SecretText>>,
    oauth2: Option<&OAuth2Draft>,
) -> GivenSecrets {
    let headers = headers
        .into_iter()
        .flatten()
        .filter(|(_, value)| value.is_given());
    GivenSecrets {
        headers: headers
            .map(|(name, value)| (name.to_ascii_lowercase(), value.clone()))
            .collect(),
        client_secret: oauth2
            .and_then(|it| it.client_secret.clone())
            .filter(SecretText::is_given),
    }
}

/// The values, with the only addresses that they may be used for. This JSON form is the stored one.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Credentials {
    url: String,
    token_url: Option<String>,
    #[serde(flatten)]
    pub values: GivenSecrets,
}

impl Credentials {
    /// Takes what is not given from `old`, unless it would go to another address. `None` if the webhook has none.
    pub fn of(
        webhook: &Webhook,
        mut given: GivenSecrets,
        old: Option<&Self>,
    ) -> Result<Option<Self>, Invalid> {
        let token_url = webhook.oauth2.as_ref().map(|it| it.token_url.clone());
        let kept = old.filter(|old| old.url == webhook.url);
        let why = |had_it: bool| match had_it {
            true => "must be given again, since it is not sent on to a changed URL",
            false => "needs its real value, since there is none to keep",
        };
        let mut errors = FieldErrors::default();
        for name in webhook.headers.keys() {
            let lower = name.to_ascii_lowercase();
            let value_in = |stored: Option<&Self>| stored?.values.headers.get(&lower).cloned();
            match given.headers.remove(&lower).or_else(|| value_in(kept)) {
                Some(value) => _ = given.headers.insert(lower, value),
                None => errors.add(
                    &format!("delivery.headers.{name}"),
                    why(value_in(old).is_some()),
                ),
            }
        }
        if token_url.is_some() && given.client_secret.is_none() {
            let kept = kept.filter(|old| old.token_url == token_url);
            given.client_secret = kept.and_then(|old| old.values.client_secret.clone());
            let rule = why(old.is_some_and(|old| old.token_url.is_some()));
            errors.require(
                given.client_secret.is_some(),
                "delivery.oauth2.client_secret",
                rule,
            );
        }
        errors.finish()?;
        Ok(webhook.has_credentials().then(|| Self {
            url: webhook.url.clone(),
            token_url,
            values: given,
        }))
    }
}
