//! Why a request failed.

use std::time::Duration;

use reqwest::{Response, StatusCode, header};
use rioni_model::root_cause;
use serde_json::Value;

/// Starts the text of a refusal that came without a problem, as those of proxies do.
pub(crate) const UNEXPLAINED: &str = "the server answered";

#[derive(Debug, thiserror::Error)]
pub enum ClientError {
    /// Nothing was sent.
    #[error("cannot reach a server at {url}: {cause}")]
    Unreachable { url: String, cause: String },
    /// The request may have taken effect.
    #[error("the connection broke: {0}")]
    Broken(String),
    #[error("{detail}")]
    Refused {
        status: StatusCode,
        detail: String,
        retry_after: Option<Duration>,
    },
    #[error("{0}")]
    Unusable(String),
    /// The settings are wrong, and no request was made.
    #[error("{0}")]
    Misconfigured(String),
}

pub type Result<T, E = ClientError> = std::result::Result<T, E>;

impl ClientError {
    pub fn refused(status: StatusCode, detail: impl Into<String>) -> Self {
        Self::Refused {
            status,
            detail: detail.into(),
            retry_after: None,
        }
    }

    /// A refusal that came without a problem.
    pub fn unexplained(status: StatusCode) -> Self {
        Self::refused(status, format!("{UNEXPLAINED} {status}"))
    }

    pub fn status(&self) -> Option<StatusCode> {
        match self {
            Self::Refused { status, .. } => Some(*status),
            _ => None,
        }
    }

    /// Whether the same request may work later.
    pub fn is_transient(&self) -> bool {
        match self {
            Self::Unreachable { .. } | Self::Broken(_) => true,
            Self::Refused { status, .. } => matches!(status.as_u16(), 408 | 429 | 500 | 502..=504),
            Self::Unusable(_) | Self::Misconfigured(_) => false,
        }
    }
}

pub(crate) async fn refusal(response: Response) -> ClientError {
    let status = response.status();
    let seconds = response
        .headers()
        .get(header::RETRY_AFTER)
        .and_then(|value| value.to_str().ok()?.parse::<u32>().ok());
    let problem: Value = response.json().await.unwrap_or_default();
    let detail = problem["detail"]
        .as_str()
        .map_or_else(|| format!("{UNEXPLAINED} {status}"), str::to_owned);
    ClientError::Refused {
        status,
        detail,
        retry_after: seconds.map(|seconds| Duration::from_secs(seconds.into())),
    }
}

pub(crate) fn broken(error: reqwest::Error) -> ClientError {
    ClientError::Broken(root_cause(&error.without_url()))
}

pub(crate) fn unexpected(cause: serde_json::Error) -> ClientError {
    ClientError::Unusable(format!("the reply is not as expected: {cause}"))
}
