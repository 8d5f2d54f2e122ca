//! Makes sure, before a node serves, that it can open the secrets of webhooks.

use std::sync::Arc;

use anyhow::bail;
use rioni_bus::webhook::{SecretKey, Vault};
use rioni_runtime::workers::Workers;
use rioni_store::{Priority, Store};

/// The node has its lease, so the others know which keys it has.
pub async fn start(
    store: &Store,
    keys: Vec<SecretKey>,
    may_lack_keys: bool,
    workers: &mut Workers,
) -> anyhow::Result<Arc<Vault>> {
    let ids = Vec::from_iter(keys.iter().map(|key| key.id.as_str())).join(", ");
    let vault = Arc::new(Vault::new(store.clone(), keys));
    for (id, webhooks) in vault.missing_keys().await? {
        let lack = format!(
            "the secrets of {webhooks} webhook(s) are encrypted with the key {id}, which --secrets-key does not have"
        );
        if !may_lack_keys {
            bail!(
                "{lack}; list it after the new key, or pass --allow-unreadable-secrets if it is lost"
            );
        }
        tracing::warn!("{lack}");
    }
    if !vault.has_keys() {
        tracing::info!(
            "the secrets of webhooks are stored unencrypted, since there is no --secrets-key"
        );
        return Ok(vault);
    }
    tracing::info!(keys = ids, "the secrets of webhooks are encrypted");
    vault.reseal().await?;
    workers.spawn(
        "encrypt secrets",
        Priority::Queue.scope(vault.clone().keep_sealed()),
    );
    Ok(vault)
}
