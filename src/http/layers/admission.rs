//! Once the caller is known: its rights, its quota, and the access log.

use std::sync::Arc;

use axum::{
    extract::{FromRequestParts, Request},
    http::request::Parts,
    middleware::Next,
    response::Response,
};
use tokio::time::Instant;

use crate::{
    http::{Bus, State, problem::Problem, server::Connection},
    model::{
        access::Identity,
        gateway::Feature,
        rights::{Caller, Right, Rights},
    },
};

impl FromRequestParts<Arc<Bus>> for Rights {
    type Rejection = std::convert::Infallible;

    async fn from_request_parts(
        parts: &mut Parts,
        bus: &Arc<Bus>,
    ) -> Result<Self, Self::Rejection> {
        // With authentication on, only the open routes come without an identity, and they ask for no right.
        let caller = parts
            .extensions
            .get::<Arc<Identity>>()
            .cloned()
            .map_or(Caller::Anyone, Caller::Bearer);
        Ok(bus.registry.rights(caller))
    }
}

pub async fn admit(
    bus: State,
    rights: Rights,
    mut request: Request,
    next: Next,
) -> Result<Response, Problem> {
    if let Some(quotas) = &bus.quotas
        && let Some(client) = client(&rights, &request)
    {
        let account = quotas.admit(&client).map_err(Problem::over_quota)?;
        request.extensions_mut().insert(account);
    }
    let started = Instant::now();
    let response = next.run(request).await;
    if rights.gateway.has(Feature::AccessLogEnabled) {
        tracing::info!(
            user = rights.name(),
            status = response.status().as_u16(),
            ms = started.elapsed().as_millis(),
            "served"
        );
    }
    Ok(response)
}

/// `None` for those that have no quota: probes, and the administrators who must be able to step in.
fn client(rights: &Rights, request: &Request) -> Option<String> {
    match &rights.caller {
        _ if request.uri().path() == "/health" => None,
        Caller::Bearer(identity) => {
            (!rights.holds_on_gateway(Right::Admin)).then(|| identity.name.clone())
        }
        Caller::Anyone | Caller::Server => {
            Some(request.extensions().get::<Connection>()?.peer.to_string())
        }
    }
}
