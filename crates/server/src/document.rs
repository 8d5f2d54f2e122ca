//! The parts of the API document that no single route owns.

use axum::http::Method;
use rioni_api::{PublishItem, ResetPlan};
use rioni_model::draft::ChangeOutcome;
use serde_json::{Value, json};
use utoipa::{
    OpenApi,
    openapi::{
        self, Content, PathItem, Ref, RefOr, Response, Schema,
        path::Operation,
        schema::ArrayItems,
        security::{Http, HttpAuthScheme, SecurityRequirement, SecurityScheme},
    },
};

use super::{
    examples,
    policy::{Access, RoutePolicy},
    problem::{self, Problem},
};

const BEARER: &str = "bearer";
const METHODS: [Method; 5] = [
    Method::GET,
    Method::POST,
    Method::PUT,
    Method::PATCH,
    Method::DELETE,
];

#[derive(OpenApi)]
#[openapi(
    info(
        title = "Rioni",
        description = "A REST event bus. Register an event type with a JSON Schema, publish to it, and read it as a stream. \
                       Every route takes one trailing slash, and gzip or zstd bodies.",
        license(name = "MIT", identifier = "MIT"),
    ),
    // No reply refers to what a dry run gives: a generated client would demand it of the usual, empty one.
    components(schemas(Problem, ChangeOutcome, PublishItem, ResetPlan))
)]
struct Base;

/// The document without its paths.
pub fn base() -> openapi::OpenApi {
    let mut document = Base::openapi();
    let scheme = SecurityScheme::Http(Http::new(HttpAuthScheme::Bearer));
    let components = document.components.get_or_insert_default();
    components.add_security_scheme(BEARER, scheme);
    document
}

pub fn operations(item: &PathItem) -> impl Iterator<Item = (Method, &Operation)> {
    let all = [&item.get, &item.post, &item.put, &item.patch, &item.delete];
    (METHODS.into_iter().zip(all))
        .filter_map(|(method, operation)| Some((method, operation.as_ref()?)))
}

/// Adds the refusals that any route can give, every refusal's body, and the replies' examples.
pub fn complete(item: &mut PathItem, policy: RoutePolicy) {
    let all = [
        &mut item.get,
        &mut item.post,
        &mut item.put,
        &mut item.patch,
        &mut item.delete,
    ];
    for (method, operation) in METHODS.into_iter().zip(all) {
        let Some(operation) = operation else { continue };
        if policy.access(&method) != Access::Open {
            require_token(operation);
        }
        add_problems(operation);
        add_examples(operation);
    }
}

fn require_token(operation: &mut Operation) {
    operation.security = Some(vec![SecurityRequirement::new(BEARER, [""; 0])]);
    let refusal = Response::new("Authentication is on, and the token is missing or not valid.");
    let responses = &mut operation.responses.responses;
    responses.insert("401".to_owned(), refusal.into());
}

fn add_problems(operation: &mut Operation) {
    let mut common = vec![
        ("400", "The request cannot be read."),
        ("403", "The caller may not do this."),
        ("429", "The caller is over its quota."),
        (
            "503",
            "The node is overloaded, or its storage or identity provider does not answer. Try again.",
        ),
    ];
    if operation.request_body.is_some() {
        let unsupported = "The content type, charset or encoding is not supported.";
        common.push(("408", "The body arrives too slowly."));
        common.push(("413", "The body is too large."));
        common.push(("415", unsupported));
    }
    let responses = &mut operation.responses.responses;
    for (status, description) in common {
        responses
            .entry(status.to_owned())
            .or_insert_with(|| Response::new(description).into());
    }
    for (status, response) in responses {
        if let RefOr::T(response) = response
            && status.as_str() >= "400"
        {
            let body = Content::new(Some(Ref::from_schema_name("Problem")));
            (response.content).insert(problem::MEDIA_TYPE.to_owned(), body.into());
        }
    }
}

fn add_examples(operation: &mut Operation) {
    for response in operation.responses.responses.values_mut() {
        let RefOr::T(response) = response else {
            continue;
        };
        for content in response.content.values_mut() {
            if let RefOr::T(content) = content
                && content.example.is_none()
            {
                content.example = content.schema.as_ref().and_then(example_of);
            }
        }
    }
}

fn example_of(schema: &RefOr<Schema>) -> Option<Value> {
    match schema {
        RefOr::Ref(reference) => examples::of(reference.ref_location.rsplit('/').next()?),
        RefOr::T(Schema::Array(array)) => match &array.items {
            ArrayItems::RefOrSchema(item) => Some(json!([example_of(item)?])),
            ArrayItems::False => None,
        },
        RefOr::T(_) => None,
    }
}
