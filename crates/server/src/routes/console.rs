//! The web console's files.

use std::{borrow::Cow, sync::LazyLock};

use axum::{
    Json,
    http::{HeaderMap, StatusCode, Uri, header},
    response::{IntoResponse, Redirect, Response},
    routing::get,
};
use rioni_model::{quoted, sha256_hex};
use rust_embed::Embed;
use serde::Serialize;

use super::policies::CONSOLE;
use crate::{State, policy::IsStream, problem::Problem, router::Routes};

pub const ROOT: &str = "/console/";

#[derive(Embed)]
#[folder = "../../console"]
struct Files;

/// One for all files, which change together. Weak, since they may be compressed.
static TAG: LazyLock<String> = LazyLock::new(|| {
    let hash =
        |path: Cow<str>| Some((Files::get(&path)?.metadata.sha256_hash(), path.into_owned()));
    let all = Vec::from_iter(Files::iter().map(hash));
    format!("W/\"{}\"", &sha256_hex(&format!("{all:?}"))[..16])
});

/// What the page needs to sign in. Nothing here is secret.
#[derive(Serialize)]
pub struct ConsoleSettings {
    pub authentication: bool,
    pub issuer: Option<String>,
    pub client_id: Option<String>,
    pub scope: String,
    pub audience: Option<String>,
    /// Where the page may connect, beside this server.
    #[serde(skip)]
    pub origins: Vec<url::Origin>,
}

pub fn add_to(routes: Routes) -> Routes {
    // Relative, so that it holds behind a proxy that adds a prefix.
    let redirect = get(async || Redirect::permanent("console/"));
    let any_file = CONSOLE.stream(IsStream::IfPathLooksSo);
    routes
        .undocumented(CONSOLE, "/console", redirect)
        .undocumented(CONSOLE, ROOT, get(file))
        .undocumented(CONSOLE, "/console/config.json", get(settings))
        .undocumented(any_file, "/console/{*file}", get(file))
}

async fn settings(bus: State) -> Response {
    let head = [(header::CACHE_CONTROL, "no-store")];
    (head, Json(&bus.settings.console)).into_response()
}

async fn file(bus: State, uri: Uri, headers: HeaderMap) -> Result<Response, Problem> {
    let wanted = match uri.path() {
        ROOT => "/console/index.html",
        path => path,
    };
    let missing = || Problem::not_found(format!("The console has no file {}.", quoted(wanted)));
    // `Files::get` would take a backslash for a slash.
    let name = wanted.strip_prefix(ROOT).filter(|it| !it.contains('\\'));
    let file = name.and_then(Files::get).ok_or_else(missing)?;
    let media_type = match wanted.rsplit('.').next() {
        Some("html") => "text/html; charset=utf-8",
        Some("css") => "text/css; charset=utf-8",
        Some("svg") => "image/svg+xml",
        Some("js") => "text/javascript; charset=utf-8",
        // A stray file in the folder is embedded too.
        _ => return Err(missing()),
    };
    let policy = bus.settings.console.policy();
    let head = [
        (header::CONTENT_TYPE, media_type),
        (header::CONTENT_SECURITY_POLICY, &policy),
        (header::X_CONTENT_TYPE_OPTIONS, "nosniff"),
        (header::REFERRER_POLICY, "no-referrer"),
        (header::CACHE_CONTROL, "no-cache"),
        (header::ETAG, &TAG),
    ];
    Ok(match headers.get(header::IF_NONE_MATCH) {
        Some(known) if known == TAG.as_str() => (StatusCode::NOT_MODIFIED, head).into_response(),
        _ => (head, file.data).into_response(),
    })
}

impl ConsoleSettings {
    fn policy(&self) -> String {
        let origins = self.origins.iter().map(url::Origin::ascii_serialization);
        let origins = String::from_iter(origins.map(|origin| format!(" {origin}")));
        format!(
            "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'{origins}; \
             base-uri 'none'; form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'; trusted-types 'none'"
        )
    }
}
