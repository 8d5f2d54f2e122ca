//! Finds out who the caller is, and refuses as RFC 6750 says.

use axum::{
    extract::Request,
    http::{HeaderMap, HeaderValue, StatusCode, header},
    response::{IntoResponse, Response},
};
use rioni_metrics::Cause;
use rioni_model::{
    access::{Attribute, Identity},
    quoted,
};

use crate::{
    Bus,
    auth::{Authenticator, TokenError},
    policy::{Access, RoutePolicy},
    problem::Problem,
};

pub struct Authentication {
    pub tokens: Authenticator,
    pub scopes: Option<RouteScopes>,
}

/// The scopes that tokens must have, when scopes are enforced.
pub struct RouteScopes {
    pub read: Attribute,
    pub write: Attribute,
    pub event_type: Attribute,
    pub config: Attribute,
}

impl RouteScopes {
    fn needed(&self, access: Access) -> Option<&Attribute> {
        match access {
            Access::Open | Access::AnyToken => None,
            Access::ReadScope => Some(&self.read),
            Access::WriteScope => Some(&self.write),
            Access::EventTypeScope => Some(&self.event_type),
            Access::ConfigScope => Some(&self.config),
        }
    }
}

/// While authentication is on, only a request for an open route passes without an `Arc<Identity>`.
pub async fn check(bus: &Bus, policy: RoutePolicy, request: &mut Request) -> Result<(), AuthError> {
    let access = policy.access(request.method());
    match &bus.settings.authentication {
        Some(_) if access == Access::Open => Ok(()),
        // Boxed, since asking the provider takes a large future, which every request would copy.
        Some(authentication) => Box::pin(authentication.admit(bus, access, request)).await,
        None => Ok(()),
    }
}

impl Authentication {
    async fn admit(
        &self,
        bus: &Bus,
        access: Access,
        request: &mut Request,
    ) -> Result<(), AuthError> {
        let token = bearer_token(request.headers())?;
        let gateway = bus.registry.policy.gateway();
        let identity = self
            .tokens
            .identify(token, &gateway.tokens)
            .await
            .map_err(AuthError::Token)?;
        if let Some(scope) = self.missing_scope(&identity, access) {
            return Err(AuthError::Scope(scope.to_owned()));
        }
        request.extensions_mut().insert(identity);
        Ok(())
    }

    pub(crate) fn missing_scope(&self, identity: &Identity, access: Access) -> Option<&str> {
        let scope = self.scopes.as_ref()?.needed(access)?;
        (!identity.attributes.contains(scope)).then_some(&scope.value)
    }
}

fn bearer_token(headers: &HeaderMap) -> Result<&[u8], AuthError> {
    let mut values = headers.get_all(header::AUTHORIZATION).iter();
    let value = values.next().ok_or(AuthError::NoToken)?;
    if values.next().is_some() {
        return Err(AuthError::SeveralTokens);
    }
    match value.as_bytes().split_at_checked("Bearer ".len()) {
        Some((scheme, token)) if scheme.eq_ignore_ascii_case(b"Bearer ") => Ok(token.trim_ascii()),
        _ => Err(AuthError::NoToken),
    }
}

pub enum AuthError {
    NoToken,
    SeveralTokens,
    Token(TokenError),
    Scope(String),
}

impl IntoResponse for AuthError {
    fn into_response(self) -> Response {
        let unauthorized = |detail: &str| Problem::new(StatusCode::UNAUTHORIZED, detail);
        let (problem, parameters) = match self {
            Self::NoToken => (
                unauthorized("This route needs a token, sent as \"Authorization: Bearer TOKEN\"."),
                String::new(),
            ),
            Self::SeveralTokens => (
                Problem::bad_request("The request has more than one Authorization header."),
                r#", error="invalid_request""#.to_owned(),
            ),
            Self::Token(refusal @ TokenError::Invalid(_)) => (
                unauthorized(&refusal.to_string()),
                format!(r#", error="invalid_token", error_description="{refusal}""#),
            ),
            Self::Token(refusal @ TokenError::ForeignRealm) => (
                Problem::forbidden(refusal),
                r#", error="insufficient_scope""#.to_owned(),
            ),
            Self::Token(refusal @ TokenError::Unavailable) => {
                return Problem::unavailable(refusal)
                    .caused_by(Cause::IdentityProvider)
                    .into_response();
            }
            Self::Scope(scope) => (
                Problem::forbidden(format!("The token lacks the scope {}.", quoted(&scope))),
                format!(r#", error="insufficient_scope", scope="{scope}""#),
            ),
        };
        let challenge = HeaderValue::try_from(format!(r#"Bearer realm="rioni"{parameters}"#))
            .unwrap_or(HeaderValue::from_static("Bearer"));
        ([(header::WWW_AUTHENTICATE, challenge)], problem).into_response()
    }
}
