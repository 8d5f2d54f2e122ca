//! Bounds the replies to GET that are made whole before they are sent, such as a list of schemas.

use axum::{
    body::Body,
    extract::Request,
    middleware::Next,
    response::{IntoResponse, Response},
};
use http_body_util::BodyExt;
use hyper::body::Body as _;
use tokio::sync::Semaphore;

use crate::{
    body::{Budget, holding},
    policy::ReplySize,
    problem::Problem,
};

/// A socket takes this much at once.
const SMALL_BYTES: u64 = 64 * 1024;
/// A listing's size is known only once it is made, so only a few are made at once.
static LISTINGS: Semaphore = Semaphore::const_new(2);

/// A large reply counts as in flight until its client has taken it.
pub async fn serve(budget: &Budget, size: ReplySize, request: Request, next: Next) -> Response {
    let _permit = match size {
        ReplySize::Uncounted => return next.run(request).await,
        ReplySize::Listing => LISTINGS.acquire().await.ok(),
        ReplySize::Counted => None,
    };
    count_if_large(budget, next.run(request).await).await
}

pub async fn count_if_large(budget: &Budget, response: Response) -> Response {
    match response.body().size_hint().exact() {
        Some(bytes) if bytes > SMALL_BYTES => count(budget, response).await.into_response(),
        _ => response,
    }
}

async fn count(budget: &Budget, response: Response) -> Result<Response, Problem> {
    let (head, body) = response.into_parts();
    let content = body.collect().await.map_err(Problem::unavailable)?;
    let content = content.to_bytes();
    let mut share = budget.share();
    share.count_reply(content.len())?;
    let counted = holding(content, share);
    Ok(Response::from_parts(head, Body::from(counted)))
}
