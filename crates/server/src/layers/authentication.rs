//! Finds out who the caller is, and refuses as RFC 6750 says.

use axum::{
    extract::{MatchedPath, Request},
    http::{HeaderMap, HeaderValue, Method, StatusCode, header},
    response::{IntoResponse, Response},
};
use rioni_metrics::Cause;
use rioni_model::quoted;

use super::scopes::RouteScopes;
use crate::{
    HttpSettings,
    auth::{Authenticator, Refusal},
    problem::Problem,
};

pub struct Authentication {
    pub tokens: Authenticator,
    pub scopes: Option<RouteScopes>,
}

/// Whether anyone may GET this path.
pub fn is_open(path: &str) -> bool {
    super::is_probe(path) || path == "/openapi.json" || crate::console::has_path(path)
}

/// While authentication is on, only a request for an open route passes without an `Arc<Identity>`.
pub async fn check(settings: &HttpSettings, request: &mut Request) -> Result<(), Denial> {
    let reads = matches!(*request.method(), Method::GET | Method::HEAD);
    match &settings.authentication {
        Some(_) if reads && is_open(request.uri().path()) => Ok(()),
        // Boxed, since asking the provider takes a large future, which every request would copy.
        Some(authentication) => Box::pin(authentication.admit(request)).await,
        None => Ok(()),
    }
}

impl Authentication {
    async fn admit(&self, request: &mut Request) -> Result<(), Denial> {
        let token = bearer_token(request.headers())?;
        let identity = self.tokens.identify(token).await.map_err(Denial::Token)?;
        let route = request.extensions().get::<MatchedPath>();
        if let Some((scopes, route)) = self.scopes.as_ref().zip(route)
            && let Some(scope) = scopes.needed(request.method(), route.as_str())
            && !identity.attributes.contains(scope)
        {
            return Err(Denial::Scope(scope.value.clone()));
        }
        request.extensions_mut().insert(identity);
        Ok(())
    }
}

fn bearer_token(headers: &HeaderMap) -> Result<&[u8], Denial> {
    let mut values = headers.get_all(header::AUTHORIZATION).iter();
    let value = values.next().ok_or(Denial::NoToken)?;
    if values.next().is_some() {
        return Err(Denial::SeveralTokens);
    }
    match value.as_bytes().split_at_checked("Bearer ".len()) {
        Some((scheme, token)) if scheme.eq_ignore_ascii_case(b"Bearer ") => Ok(token.trim_ascii()),
        _ => Err(Denial::NoToken),
    }
}

pub enum Denial {
    NoToken,
    SeveralTokens,
    Token(Refusal),
    Scope(String),
}

impl IntoResponse for Denial {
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
            Self::Token(refusal @ Refusal::Invalid(_)) => (
                unauthorized(&refusal.to_string()),
                format!(r#", error="invalid_token", error_description="{refusal}""#),
            ),
            Self::Token(refusal @ Refusal::ForeignRealm) => (
                Problem::forbidden(refusal),
                r#", error="insufficient_scope""#.to_owned(),
            ),
            Self::Token(refusal @ Refusal::Unavailable) => {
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
