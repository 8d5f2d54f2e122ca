//! Encrypts webhooks' secrets for the store, under the operator's keys.
//!
//! A sealed text is `sealed:1:`, the key's id, `:`, and in base64 a nonce and the AES-256-GCM of the
//! JSON. The subscription's id is authenticated with it, so a text opens for no other webhook.

use std::{str::FromStr, sync::Arc, time::Duration};

use aws_lc_rs::aead::{AES_256_GCM, Aad, NONCE_LEN, Nonce, RandomizedNonceKey};
use base64::{Engine, engine::general_purpose::STANDARD};
use derive_new::new;
use rioni_model::{id::SubscriptionId, sha256_hex};
use rioni_runtime::workers::LogFailure;
use rioni_store::{Store, StoreError};
use tokio::time::sleep;

use super::Secrets;

const PREFIX: &str = "sealed:1:";
const ID_CHARS: usize = 8;
const RESEAL_INTERVAL: Duration = Duration::from_secs(5);

/// Not `Debug`.
pub struct SecretKey {
    /// It names the key in the store and in messages, and does not give it away.
    pub id: String,
    key: RandomizedNonceKey,
}

impl FromStr for SecretKey {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        const RULE: &str =
            "a key is 32 random bytes in base64, as `openssl rand -base64 32` prints them";
        let bytes = STANDARD.decode(text).map_err(|_| RULE)?;
        Ok(Self {
            key: RandomizedNonceKey::new(&AES_256_GCM, &bytes).map_err(|_| RULE)?,
            id: sha256_hex(&format!("rioni key id {text}"))[..ID_CHARS].to_owned(),
        })
    }
}

impl SecretKey {
    fn prefix(&self) -> String {
        format!("{PREFIX}{}:", self.id)
    }

    fn seal(&self, id: SubscriptionId, json: String) -> String {
        let mut bytes = json.into_bytes();
        let nonce = self
            .key
            .seal_in_place_append_tag(Aad::from(id.to_string()), &mut bytes);
        let nonce = nonce.expect("the system has a source of randomness");
        self.prefix() + &STANDARD.encode([&nonce.as_ref()[..], &bytes].concat())
    }

    fn open(&self, id: SubscriptionId, text: &str) -> Option<Vec<u8>> {
        let mut bytes = STANDARD.decode(text.strip_prefix(&self.prefix())?).ok()?;
        let (nonce, sealed) = bytes.split_at_mut_checked(NONCE_LEN)?;
        let nonce = Nonce::try_assume_unique_for_key(nonce).ok()?;
        let opened = self
            .key
            .open_in_place(nonce, Aad::from(id.to_string()), sealed);
        opened.ok().map(|json| json.to_vec())
    }
}

pub fn is_sealed(stored: &str) -> bool {
    stored.starts_with(PREFIX)
}

#[derive(new)]
pub struct Vault {
    store: Store,
    /// The first is the one to seal with.
    keys: Vec<SecretKey>,
}

/// Without a key, it leaves secrets as they are.
pub struct Sealer<'a>(Option<&'a SecretKey>);

impl Sealer<'_> {
    pub fn seal(&self, id: SubscriptionId, secrets: &Secrets) -> String {
        let json = serde_json::to_string(secrets).expect("it has only string keys");
        match self.0 {
            Some(key) => key.seal(id, json),
            None => json,
        }
    }
}

impl Vault {
    pub fn has_keys(&self) -> bool {
        !self.keys.is_empty()
    }

    /// The error quotes no secret.
    pub fn open(&self, id: SubscriptionId, stored: Option<&str>) -> Result<Secrets, String> {
        let stored = stored.unwrap_or_default();
        let json = match is_sealed(stored) {
            true => self
                .keys
                .iter()
                .find_map(|key| key.open(id, stored))
                .ok_or("no key in --secrets-key opens its secrets")?,
            false => stored.into(),
        };
        serde_json::from_slice(&json).map_err(|_| "its secrets are damaged".to_owned())
    }

    /// With the first key that all running nodes have, so that keys can change in a rolling restart.
    pub async fn sealer(&self) -> Result<Sealer<'_>, StoreError> {
        if self.keys.is_empty() {
            return Ok(Sealer(None));
        }
        let nodes = self.store.secret_keys_of_nodes().await?;
        let common = (self.keys.iter()).find(|key| nodes.iter().all(|ids| ids.contains(&key.id)));
        let own = self
            .keys
            .first()
            .filter(|_| !nodes.iter().any(Vec::is_empty));
        Ok(Sealer(common.or(own)))
    }

    /// The ids of the keys that stored secrets need and this node lacks, each with the number of webhooks.
    pub async fn missing_keys(&self) -> Result<Vec<(String, i64)>, StoreError> {
        let counts = self
            .store
            .count_secrets(PREFIX, PREFIX.len() + ID_CHARS)
            .await?;
        let by_id = counts
            .into_iter()
            .map(|(start, count)| (start[PREFIX.len()..].to_owned(), count));
        Ok(by_id
            .filter(|(id, _)| self.keys.iter().all(|key| key.id != *id))
            .collect())
    }

    /// Seals all secrets with the first key, once that is the first on every node.
    pub async fn reseal(&self) -> Result<(), StoreError> {
        let Some(key) = self.keys.first() else {
            return Ok(());
        };
        let nodes = self.store.secret_keys_of_nodes().await?;
        if !nodes.iter().all(|ids| ids.first() == Some(&key.id)) {
            return Ok(());
        }
        let (mut after, mut webhooks) = (SubscriptionId::NIL, 0);
        loop {
            let found = self.store.secrets_without(&key.prefix(), after).await?;
            let Some((last, _)) = found.last() else { break };
            after = *last;
            for (id, stored) in found {
                if let Ok(secrets) = self.open(id, Some(&stored)) {
                    self.store
                        .replace_secrets(id, &stored, &Sealer(Some(key)).seal(id, &secrets))
                        .await?;
                    webhooks += 1;
                }
            }
        }
        if webhooks > 0 {
            self.store.scrub().await?;
            tracing::info!(
                webhooks,
                key = key.id,
                "all secrets of webhooks are now encrypted with the first key"
            );
        }
        Ok(())
    }

    pub async fn keep_sealed(self: Arc<Self>) {
        loop {
            sleep(RESEAL_INTERVAL).await;
            self.reseal()
                .await
                .or_log("encrypt the secrets of webhooks");
        }
    }
}
