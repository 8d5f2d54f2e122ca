//! The scope that each route needs, when scopes are enforced.

use axum::http::Method;
use rioni_model::access::Attribute;

pub struct RouteScopes {
    pub read: Attribute,
    pub write: Attribute,
    pub event_type: Attribute,
    pub config: Attribute,
}

impl RouteScopes {
    /// `route` has its placeholders, as in `/event-types/{name}`. With `None`, any valid token will do.
    pub fn needed(&self, method: &Method, route: &str) -> Option<&Attribute> {
        let reads = matches!(*method, Method::GET | Method::HEAD);
        let mut segments = route.split('/').skip(1);
        match (segments.next()?, segments.nth(1)) {
            ("subscriptions", _) => Some(&self.read),
            ("event-types", Some("events" | "partitions")) if reads => Some(&self.read),
            ("event-types", Some("cursor-distances" | "cursors-lag" | "shifted-cursors")) => {
                Some(&self.read)
            }
            ("event-types", Some("replica")) if !reads => Some(&self.write),
            ("event-types", Some("events" | "deleted-events")) => Some(&self.write),
            ("event-types", _) if method == Method::DELETE => Some(&self.config),
            ("event-types", _) if !reads => Some(&self.event_type),
            _ => None,
        }
    }
}
