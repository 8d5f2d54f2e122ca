//! What the API document lists for each operation, and what becomes of a request's other names.

use std::{borrow::Cow, collections::HashMap, sync::Arc};

use axum::{extract::Request, http::Method, response::Response};
use parking_lot::Mutex;
use rioni_model::{quoted, spelling::nearest};
use serde_json::{Value, json};
use utoipa::openapi::{PathItem, path::Operation};

use super::{
    document::operations,
    members::Members,
    problem::Problem,
    routes::dry_run,
    warnings::{MAX_WARNINGS, Warnings},
};

/// The unknown members of one request's body. Those that its route leaves here become headers.
#[derive(Clone)]
pub struct UnknownMembers {
    known: Arc<Members>,
    warnings: Arc<Mutex<Vec<String>>>,
}

impl UnknownMembers {
    pub fn find_in(&self, body: &[u8]) {
        *self.warnings.lock() = self.known.warnings(body);
    }

    pub fn take(&self) -> Vec<String> {
        std::mem::take(&mut *self.warnings.lock())
    }
}

/// What the API document lists for one operation.
struct Known {
    /// `None` if its body is free-form.
    members: Option<Arc<Members>>,
    parameters: Vec<String>,
}

impl Known {
    fn of(operation: &Operation, document: &Value) -> Self {
        let body = json!(operation.request_body);
        let members = Members::of(&body["content"]["application/json"]["schema"], document);
        let parameters = json!(operation.parameters);
        let all = parameters.as_array().into_iter().flatten();
        let names = all
            .filter(|it| it["in"] == "query")
            .filter_map(|it| it["name"].as_str());
        Self {
            members: (!members.is_free_form()).then(|| Arc::new(members)),
            parameters: names.map(str::to_owned).collect(),
        }
    }
}

/// For the operations of one path.
#[derive(Default)]
pub struct KnownNames(HashMap<Method, Known>);

/// What a request has beside the known names.
#[derive(Default)]
pub struct UnknownNames {
    parameters: Vec<String>,
    members: Option<UnknownMembers>,
}

impl KnownNames {
    pub fn of(item: &PathItem, document: &Value) -> Self {
        let known = operations(item).map(|(method, it)| (method, Known::of(it, document)));
        Self(known.collect())
    }

    pub fn look_at(&self, request: &mut Request) -> UnknownNames {
        let Some(known) = self.0.get(request.method()) else {
            return UnknownNames::default();
        };
        let members = known.members.clone().map(|known| UnknownMembers {
            known,
            warnings: Arc::default(),
        });
        if let Some(members) = &members {
            request.extensions_mut().insert(members.clone());
        }
        let query = request.uri().query().unwrap_or_default();
        UnknownNames {
            parameters: unknown_parameters(query, &known.parameters),
            members,
        }
    }

    /// Unknown parameters are ignored, but ignoring `dry_run` would do what it forbids.
    pub fn check_dry_run(&self, request: &Request) -> Result<(), Problem> {
        // HEAD is served as GET.
        let method = match request.method() {
            &Method::GET => return Ok(()),
            &Method::HEAD => &Method::GET,
            other => other,
        };
        match self.0.get(method) {
            Some(known)
                if dry_run::is_asked_for(request.uri())?
                    && !known.parameters.iter().any(|it| it == dry_run::NAME) =>
            {
                let detail = format!("This route has no {}; nothing was done.", dry_run::NAME);
                Err(Problem::bad_request(detail))
            }
            _ => Ok(()),
        }
    }
}

impl UnknownNames {
    /// A refusal gets the warnings too, since a misspelt name may be why another is missing.
    pub fn warn_in(mut self, response: &mut Response) {
        (self.parameters).extend(self.members.iter().flat_map(UnknownMembers::take));
        Warnings(self.parameters).put_first(response.headers_mut());
    }
}

/// As in Nakadi they are ignored, but `tombstone=true` must not pass for `tombstones=true`.
fn unknown_parameters(query: &str, known: &[String]) -> Vec<String> {
    let names = form_urlencoded::parse(query.as_bytes()).map(|(name, _)| name);
    let unknown = names.filter(|name| !known.iter().any(|it| it == name));
    let warning = |name: Cow<str>| {
        let hint = match nearest(&name, known.iter().map(String::as_str)) {
            Some(nearest) => format!("the nearest known one is \"{nearest}\""),
            None => "this method and route take none in their URL".to_owned(),
        };
        format!(
            "the parameter {} is not known, and is ignored; {hint}",
            quoted(&name)
        )
    };
    unknown.take(MAX_WARNINGS).map(warning).collect()
}
