//! `X-Consumer-Tag`, which addresses a batch to one subscription.

use axum::http::HeaderMap;
use rioni_model::{id::SubscriptionId, quoted};

use crate::{headers, problem::Problem};

pub fn addressee(headers: &HeaderMap) -> Result<Option<SubscriptionId>, Problem> {
    let values = Vec::from_iter(headers::texts(headers, "x-consumer-tag"));
    if values.is_empty() {
        return Ok(None);
    }
    let text = values.join(",").replace(char::is_whitespace, "");
    let id = text
        .split_once('=')
        .filter(|(name, _)| name.eq_ignore_ascii_case("consumer_subscription_id"))
        .and_then(|(_, id)| id.parse().ok());
    id.map(Some).ok_or_else(|| {
        Problem::unprocessable(format!(
            "X-Consumer-Tag must be consumer_subscription_id=UUID, once; it is {}.",
            quoted(&text)
        ))
    })
}
