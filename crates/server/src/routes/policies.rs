//! The policies that the routes choose from.

use crate::policy::{
    Access::{AnyToken, ConfigScope, EventTypeScope, Open, ReadScope, WriteScope},
    IsStream, ReplySize, RoutePolicy, WhenFull,
};

pub const ANY_TOKEN: RoutePolicy = RoutePolicy::new(AnyToken, AnyToken, AnyToken);
pub const UNKNOWN_PATH: RoutePolicy = ANY_TOKEN.stream(IsStream::IfPathLooksSo);
pub const PUBLIC: RoutePolicy = RoutePolicy::new(Open, AnyToken, AnyToken);
pub const PROBE: RoutePolicy = RoutePolicy {
    when_full: WhenFull::Everything,
    has_quota: false,
    is_traced: false,
    ..PUBLIC
};
/// Its files hold no data, and one page loads many of them.
pub const CONSOLE: RoutePolicy = RoutePolicy {
    has_quota: false,
    ..PUBLIC.reply(ReplySize::Uncounted)
};

pub const EVENT_TYPE: RoutePolicy = RoutePolicy::new(AnyToken, EventTypeScope, ConfigScope);
pub const PARTITIONS: RoutePolicy = RoutePolicy::new(ReadScope, EventTypeScope, ConfigScope);
pub const EVENTS: RoutePolicy = RoutePolicy::new(ReadScope, WriteScope, WriteScope);
pub const REPLICA: RoutePolicy = RoutePolicy::new(AnyToken, WriteScope, WriteScope);
pub const PRODUCER: RoutePolicy = RoutePolicy::new(WriteScope, WriteScope, WriteScope);
pub const CONSUMER: RoutePolicy = RoutePolicy::new(ReadScope, ReadScope, ReadScope);
/// A consumer that is already connected must be able to go on while the node is full.
pub const PROGRESS: RoutePolicy = RoutePolicy {
    when_full: WhenFull::Posts,
    ..CONSUMER
};
/// It frees a connection, so a full node takes it too.
pub const LEAVING: RoutePolicy = RoutePolicy {
    when_full: WhenFull::Everything,
    ..CONSUMER
};
/// A worker that has hung up must not be leased the next event, and nobody needs an abandoned search.
pub const LONG_POLL: RoutePolicy = RoutePolicy {
    is_long_poll: true,
    ..CONSUMER
};

#[cfg(test)]
mod tests {
    use std::collections::BTreeMap;

    use axum::http::Method;

    use super::*;

    /// The access for GET, POST and DELETE, and then all that is not ordinary.
    fn describe(policy: RoutePolicy) -> String {
        let access = |method| format!("{:?}", policy.access(&method)).replace("Scope", "");
        assert_eq!(access(Method::HEAD), access(Method::GET));
        for method in [Method::PUT, Method::PATCH, Method::OPTIONS] {
            assert_eq!(access(method), access(Method::POST));
        }
        let mut words = Vec::from([Method::GET, Method::POST, Method::DELETE].map(access));
        let traits = [
            ("uncounted", policy.reply == ReplySize::Uncounted),
            ("listing", policy.reply == ReplySize::Listing),
            ("stream", policy.stream == IsStream::Yes),
            ("stream-by-path", policy.stream == IsStream::IfPathLooksSo),
            ("long-poll", policy.is_long_poll),
            ("get-when-full", policy.is_served_when_full(&Method::GET)),
            ("post-when-full", policy.is_served_when_full(&Method::POST)),
            ("no-quota", !policy.has_quota),
            ("no-span", !policy.is_traced),
        ];
        words.extend(traits.iter().filter(|it| it.1).map(|it| it.0.to_owned()));
        words.join(" ")
    }

    #[test]
    fn each_path_has_the_policy_in_the_table() {
        let rows = include_str!("policies.txt").lines();
        let rows = rows.filter_map(|row| row.split_once(' '));
        let expected = BTreeMap::from_iter(rows.map(|(path, row)| (path, row.trim().to_owned())));
        let routes = crate::routes::all();
        let all = routes.policies().chain([("/unknown", UNKNOWN_PATH)]);
        let found = BTreeMap::from_iter(all.map(|(path, policy)| (path, describe(policy))));
        assert_eq!(found, expected);
    }
}
