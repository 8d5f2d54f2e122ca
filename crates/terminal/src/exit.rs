//! How a command ends: the message, what to try, and the exit code.

use std::process::ExitCode;

use rioni_client::ClientError;

use super::output::{self, OutputClosed};

pub const HELP: &str = "\
Exit codes: 0 done, 1 other failure, 2 wrong usage, 3 input refused, 4 not found,
            5 not allowed, 6 server unreachable or overloaded, 7 conflict, 130 interrupted";

/// Input that cannot be read, or that the server will not take.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct BadInput(pub String);

/// Flags that do not go together, in a way that the parser cannot see.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct Usage(pub &'static str);

/// What is there does not agree with what the command has saved.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct Conflict(pub String);

/// Context for an error at one endpoint of a command that has several: its flag, and its address.
#[derive(Clone, Debug, thiserror::Error)]
#[error("--{0} {1}")]
pub struct AtEndpoint(pub &'static str, pub String);

#[derive(Debug, thiserror::Error)]
#[error("interrupted")]
pub struct Interrupted;

pub fn report(outcome: anyhow::Result<()>) -> ExitCode {
    let error = match outcome {
        Err(error) if !error.is::<OutputClosed>() => error,
        _ => return ExitCode::SUCCESS,
    };
    let (code, hint) = match error.downcast_ref::<ClientError>() {
        Some(cause) => classify(cause),
        None if error.is::<Usage>() => (2, None),
        None if error.is::<BadInput>() => (3, None),
        None if error.is::<Conflict>() => (7, None),
        // What a shell reports for SIGINT.
        None if error.is::<Interrupted>() => (130, None),
        None => (1, None),
    };
    output::tell(&format!("error: {error:#}"));
    // The hints name flags that such a command does not have.
    if let Some(hint) = hint.filter(|_| !error.is::<AtEndpoint>()) {
        output::tell(&format!("hint: {hint}"));
    }
    ExitCode::from(code)
}

fn classify(error: &ClientError) -> (u8, Option<&'static str>) {
    match (error, error.status().map(u16::from)) {
        (ClientError::Unreachable { cause, .. }, _) if cause.contains("certificate") => (
            6,
            Some("pass the authority that signed the server's certificate with --ca-file"),
        ),
        (ClientError::Unreachable { .. }, _) => (
            6,
            Some("start one with `rioni serve`, or point --url (or RIONI_URL) at yours"),
        ),
        (ClientError::Misconfigured(_), _) => (2, None),
        (_, Some(401)) if error.to_string().contains("token endpoint") => {
            (5, Some("check --client-id and --client-secret-file"))
        }
        (_, Some(400 | 422)) if error.to_string().contains("Field \"authorization") => (
            3,
            Some("the flags for it are --admin and --reader, and for an event type also --writer"),
        ),
        (_, Some(401)) => (
            5,
            Some("pass a valid token with --token, --token-file or RIONI_TOKEN"),
        ),
        (_, Some(403)) => (5, None),
        (_, Some(404)) => (4, None),
        (_, Some(409)) => (7, None),
        _ if error.is_transient() => (6, None),
        (_, Some(400..500)) => (3, None),
        _ => (1, None),
    }
}
