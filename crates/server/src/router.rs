//! Puts the routes inside their layers. A route can be added only together with its policy.

use std::{convert::Infallible, sync::Arc};

use axum::{
    Router,
    http::{Method, Request, StatusCode, Uri},
    middleware::from_fn_with_state,
    routing::{MethodRouter, future::RouteFuture},
};
use rioni_model::quoted;
use tower::Service;
use utoipa::openapi::OpenApi;
use utoipa_axum::router::UtoipaMethodRouter;

use crate::{
    Bus, RouterState, document,
    known_names::KnownNames,
    layers::{around_route, serve_when_full},
    policy::RoutePolicy,
    problem::Problem,
};

pub type Handlers = MethodRouter<RouterState>;

/// Each path with its handlers, its policy and its part of the API document.
pub struct Routes {
    routes: Vec<(String, RoutePolicy, Handlers)>,
    document: OpenApi,
}

impl Routes {
    pub fn new() -> Self {
        Self {
            routes: Vec::new(),
            document: document::base(),
        }
    }

    /// Takes all the handlers of one path, from `routes!`.
    pub fn route(mut self, policy: RoutePolicy, route: UtoipaMethodRouter<RouterState>) -> Self {
        let (schemas, paths, handlers) = route;
        let components = self.document.components.get_or_insert_default();
        components.schemas.extend(schemas);
        for (path, mut item) in paths.paths {
            document::complete(&mut item, policy);
            self = self.undocumented(policy, &path, handlers.clone());
            self.document.paths.paths.insert(path, item);
        }
        self
    }

    pub fn undocumented(mut self, policy: RoutePolicy, path: &str, handlers: Handlers) -> Self {
        self.routes.push((path.to_owned(), policy, handlers));
        self
    }

    pub fn document(&self) -> &OpenApi {
        &self.document
    }

    #[cfg(test)]
    pub fn policies(&self) -> impl Iterator<Item = (&str, RoutePolicy)> {
        (self.routes.iter()).map(|(path, policy, _)| (path.as_str(), *policy))
    }

    /// One router for the usual connections, and one for those past the node's limit.
    pub fn seal(self, unknown_path: RoutePolicy, bus: &Arc<Bus>) -> (SealedRouter, SealedRouter) {
        let layer = |policy, known| {
            from_fn_with_state((bus.clone(), policy, Arc::new(known)), around_route)
        };
        let full_layer = |policy| from_fn_with_state((bus.clone(), policy), serve_when_full);
        let whole = serde_json::json!(self.document);
        let mut usual = Router::new()
            .fallback(no_route)
            .layer(layer(unknown_path, KnownNames::default()));
        let mut full = usual.clone().layer(full_layer(unknown_path));
        for (path, policy, mut handlers) in self.routes {
            let item = self.document.paths.paths.get(&path);
            let known = item.map(|item| KnownNames::of(item, &whole));
            handlers = handlers
                .fallback(wrong_method)
                .layer(layer(policy, known.unwrap_or_default()));
            usual = usual.route(&path, handlers.clone());
            full = full.route(&path, handlers.layer(full_layer(policy)));
        }
        let seal =
            |router: Router<RouterState>| SealedRouter(router.with_state(RouterState(bus.clone())));
        (seal(usual), seal(full))
    }
}

/// A finished router. It takes no more routes, since they would lack the layers.
#[derive(Clone)]
pub struct SealedRouter(Router);

impl From<Router> for SealedRouter {
    fn from(router: Router) -> Self {
        Self(router)
    }
}

impl SealedRouter {
    /// A router is always ready.
    pub fn call<B>(&self, request: Request<B>) -> RouteFuture<Infallible>
    where
        B: hyper::body::Body<Data = bytes::Bytes, Error = hyper::Error> + Send + 'static,
    {
        self.0.clone().call(request)
    }
}

async fn no_route(uri: Uri) -> Problem {
    Problem::not_found(format!(
        "There is no route {}. /openapi.json lists them all.",
        quoted(uri.path())
    ))
}

async fn wrong_method(method: Method) -> Problem {
    Problem::new(
        StatusCode::METHOD_NOT_ALLOWED,
        format!("This route does not take {method}."),
    )
}
