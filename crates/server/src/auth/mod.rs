//! Authentication: from a bearer token to who its bearer is.

mod cache;
mod claims;
mod jwt;
mod keys;
mod lookup;
mod provider;

use std::sync::Arc;

use rioni_model::access::Identity;

use self::cache::Fingerprint;
pub use self::{
    claims::ClaimNames,
    jwt::{Jwt, JwtRules},
    keys::{KeySet, KeyTimes},
    lookup::{Introspection, Lookup, Protocol, Tokeninfo},
    provider::{Endpoint, Provider, parse_url},
};

const MAX_TOKEN_BYTES: usize = 32 * 1024;

/// Why a token gives no access. No message holds any part of the token.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum TokenError {
    #[error("The token is refused: {0}.")]
    Invalid(&'static str),
    #[error("The token's realm has no access to this server.")]
    ForeignRealm,
    #[error("The token cannot be checked now, because the identity provider cannot be asked.")]
    Unavailable,
}

const EXPIRED: TokenError = TokenError::Invalid("it has expired");
const NOT_YET_VALID: TokenError = TokenError::Invalid("it is not valid yet");
const WRONG_ISSUER: TokenError = TokenError::Invalid("it is from another issuer");
const WRONG_AUDIENCE: TokenError = TokenError::Invalid("it is for another audience");
const MALFORMED: TokenError = TokenError::Invalid("it is malformed");

type TokenResult = Result<Arc<Identity>, TokenError>;

pub enum Authenticator {
    Jwt(Box<Jwt>),
    Lookup(Arc<Lookup>),
}

impl Authenticator {
    pub async fn identify(&self, token: &[u8]) -> TokenResult {
        if token.len() > MAX_TOKEN_BYTES {
            return Err(TokenError::Invalid("it is longer than 32 KiB"));
        }
        let fingerprint = Fingerprint::of(token);
        let cached = match self {
            Self::Jwt(jwt) => jwt.cached(&fingerprint),
            Self::Lookup(lookup) => lookup.cached(&fingerprint),
        };
        match cached {
            Some(identity) => Ok(identity),
            // Boxed, so that the usual request does not carry the state of the rare one.
            None => Box::pin(self.check(token, fingerprint)).await,
        }
    }

    async fn check(&self, token: &[u8], fingerprint: Fingerprint) -> TokenResult {
        let token = str::from_utf8(token)
            .ok()
            .filter(|token| !token.is_empty() && token.bytes().all(|byte| byte.is_ascii_graphic()))
            .ok_or(MALFORMED)?;
        match self {
            Self::Jwt(jwt) => jwt.verify(token, fingerprint).await,
            Self::Lookup(lookup) => lookup.ask(token, fingerprint).await,
        }
    }
}
