//! Who the bus takes this outbox for, as far as its credentials tell. An idempotency key holds for
//! one caller only, so a batch names the one that sent it.

use anyhow::Context;
use rioni_model::{quoted, sha256_hex};
use rioni_oauth::jwt_part;
use rioni_runtime::secret_file;
use rioni_terminal::credentials::Credentials;

pub fn of(credentials: &Credentials) -> anyhow::Result<String> {
    let in_file = credentials.token_file.as_deref().map(secret_file::read);
    let in_file = in_file.transpose().context("cannot read the token-file")?;
    let token = in_file.as_ref().or(credentials.token.as_ref());
    Ok(match (token, &credentials.client_id) {
        (Some(token), _) => of_token(token.trim()),
        (None, Some(client)) => format!("client {}", quoted(client)),
        (None, None) => "unauthenticated".to_owned(),
    })
}

/// A JWT that is renewed keeps its subject. Of any other token, only a digest may be shown.
fn of_token(token: &str) -> String {
    let subject = || {
        let claims = jwt_part(token, 1)?;
        let names = ["sub", "client_id", "azp", "cid", "appid"];
        let name = names.iter().find_map(|name| claims[name].as_str())?;
        let issuer = claims["iss"].as_str().unwrap_or_default();
        Some(format!("{} of {}", quoted(name), quoted(issuer)))
    };
    subject().unwrap_or_else(|| format!("token {}", &sha256_hex(token)[..12]))
}
