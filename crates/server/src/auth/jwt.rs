//! Signed tokens, checked on this node.

use std::{sync::Arc, time::Duration};

use jsonwebtoken::{AlgorithmFamily, Header, Validation, errors::ErrorKind};
use rioni_model::access::Identity;
use tokio_util::task::AbortOnDropHandle;

use super::{
    ClaimNames, EXPIRED, KeySet, MALFORMED, NOT_YET_VALID, TokenError, TokenResult, WRONG_AUDIENCE,
    WRONG_ISSUER,
    cache::{Fingerprint, TokenCache},
    claims::Claims,
    keys::Keys,
};

const KEEP: Duration = Duration::from_secs(3600);
const UNSIGNED: TokenError = TokenError::Invalid("its signature is not by a key of the provider");

pub struct JwtRules {
    pub issuer: Option<String>,
    /// A token needs one of them.
    pub audiences: Vec<String>,
    pub leeway: Duration,
    pub require_at_jwt: bool,
    pub claims: ClaimNames,
}

pub struct Jwt {
    rules: JwtRules,
    keys: Arc<KeySet>,
    cache: TokenCache,
    _refreshing: AbortOnDropHandle<()>,
}

impl Jwt {
    pub fn start(rules: JwtRules, keys: Arc<KeySet>) -> Self {
        Self {
            _refreshing: AbortOnDropHandle::new(tokio::spawn(keys.clone().keep_current())),
            rules,
            keys,
            cache: TokenCache::new(KEEP),
        }
    }

    pub(super) fn cached(&self, fingerprint: &Fingerprint) -> Option<Arc<Identity>> {
        (self.cache).get(fingerprint, self.keys.current.load().version)
    }

    pub(super) async fn verify(&self, token: &str, fingerprint: Fingerprint) -> TokenResult {
        let header = self.rules.header(token)?;
        let mut keys = self.keys.current.load_full();
        let mut claims = self.rules.claims(token, &header, &keys);
        if claims == Err(UNSIGNED) && !header.kid.as_ref().is_some_and(|id| keys.knows(id)) {
            keys = self.keys.newer_than(keys.version).await?;
            claims = self.rules.claims(token, &header, &keys);
        }
        let claims = claims?;
        let identity = Arc::new(self.rules.claims.identity(&claims)?);
        let expires_s = claims.get("exp").and_then(|exp| exp.as_f64());
        let expires_s = expires_s.ok_or(MALFORMED)? as u64;
        (self.cache).put(fingerprint, keys.version, identity.clone(), Some(expires_s));
        Ok(identity)
    }
}

impl JwtRules {
    fn header(&self, token: &str) -> Result<Header, TokenError> {
        let header = jsonwebtoken::decode_header(token).map_err(|_| {
            TokenError::Invalid("it is malformed, or its algorithm is not supported")
        })?;
        if header.alg.family() == AlgorithmFamily::Hmac {
            return Err(TokenError::Invalid("its algorithm is not supported"));
        }
        if header.crit.is_some() {
            return Err(TokenError::Invalid("it needs an unsupported extension"));
        }
        let kind = header.typ.as_deref().unwrap_or("").to_ascii_lowercase();
        if self.require_at_jwt && !matches!(&*kind, "at+jwt" | "application/at+jwt") {
            return Err(TokenError::Invalid("its type is not at+jwt"));
        }
        Ok(header)
    }

    fn claims(&self, token: &str, header: &Header, keys: &Keys) -> Result<Claims, TokenError> {
        // A token without a key id must not cost a signature check for each of very many keys.
        const MAX_TRIES: usize = 8;
        let validation = self.validation(header);
        let outcomes = keys.fitting(header).take(MAX_TRIES).map(|key| {
            let decoded = jsonwebtoken::decode(token, &key.public, &validation);
            decoded.map_err(|error| refusal(error.kind()))
        });
        let mut signed =
            outcomes.filter(|outcome| !matches!(outcome, Err(why) if *why == UNSIGNED));
        Ok(signed.next().ok_or(UNSIGNED)??.claims)
    }

    fn validation(&self, header: &Header) -> Validation {
        let mut validation = Validation::new(header.alg);
        validation.leeway = self.leeway.as_secs();
        validation.validate_nbf = true;
        validation.set_audience(&self.audiences);
        // A claim that is missing would pass unless it is required.
        validation.set_required_spec_claims(&["exp", "aud"]);
        if let Some(issuer) = &self.issuer {
            validation.set_issuer(&[issuer]);
            validation.required_spec_claims.insert("iss".to_owned());
        }
        validation
    }
}

fn refusal(kind: &ErrorKind) -> TokenError {
    match kind {
        ErrorKind::ExpiredSignature => EXPIRED,
        ErrorKind::ImmatureSignature => NOT_YET_VALID,
        ErrorKind::InvalidIssuer => WRONG_ISSUER,
        ErrorKind::InvalidAudience => WRONG_AUDIENCE,
        ErrorKind::MissingRequiredClaim(claim) => TokenError::Invalid(match claim.as_str() {
            "iss" => "it names no issuer",
            "aud" => "it names no audience",
            _ => "it has no expiry time",
        }),
        ErrorKind::InvalidSignature => UNSIGNED,
        _ => MALFORMED,
    }
}
