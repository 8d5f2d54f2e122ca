//! Without authentication, nothing else stops a web page from driving the bus through its visitor.

use std::net::IpAddr;

use axum::http::{HeaderMap, header, uri::Authority};
use rioni_model::quoted;

use super::cors::listed_origin;
use crate::{HttpSettings, headers, problem::Problem};

#[derive(Clone, Copy, Debug)]
pub struct BrowserGuard {
    /// A foreign name that resolves to loopback is how a page gets past the same-origin rule.
    pub loopback_hosts_only: bool,
}

pub fn check(settings: &HttpSettings, headers: &HeaderMap) -> Result<(), Problem> {
    if settings.authentication.is_some() {
        return Ok(());
    }
    let host = headers::text(headers, header::HOST);
    if let Some(host) = &host
        && settings.browser_guard.loopback_hosts_only
        && !is_loopback(host)
    {
        return Err(Problem::forbidden(format!(
            "The Host {} is refused: with no --auth flag, this server answers only as localhost.",
            quoted(host)
        )));
    }
    if let Some(origin) = headers::text(headers, header::ORIGIN)
        && listed_origin(&settings.cors_origins, headers).is_none()
        && !same_origin(&origin, host.as_deref())
    {
        return Err(Problem::forbidden(format!(
            "The Origin {} is refused: other sites may call this server only if --cors-origin lists them.",
            quoted(&origin)
        )));
    }
    Ok(())
}

fn same_origin(origin: &str, host: Option<&str>) -> bool {
    origin
        .split_once("://")
        .zip(host)
        .is_some_and(|((_, authority), host)| authority.eq_ignore_ascii_case(host))
}

fn is_loopback(host: &str) -> bool {
    host.parse::<Authority>().is_ok_and(|authority| {
        let name = authority
            .host()
            .trim_matches(['[', ']'])
            .to_ascii_lowercase();
        name == "localhost"
            || name.ends_with(".localhost")
            || name.parse().is_ok_and(|ip: IpAddr| ip.is_loopback())
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_loopback_names_count_as_loopback() {
        for (host, expected) in [
            ("localhost", true),
            ("LOCALHOST:8080", true),
            ("bus.localhost:1", true),
            ("127.0.0.2:8080", true),
            ("[::1]:8080", true),
            ("localhost.example.org", false),
            ("127.0.0.1.example.org", false),
            ("", false),
        ] {
            assert_eq!(is_loopback(host), expected, "{host}");
        }
    }
}
