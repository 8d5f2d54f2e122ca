//! Shares the limit on open files out. Past it, a connection could not even be refused.

/// The store, the log, and the connections past `--max-connections`.
const OTHER_FILES: usize = 512;
const MOST_WEBHOOK_REQUESTS: usize = 16_384;
/// Where files are short, these come out of the other ones.
const LEAST_WEBHOOK_REQUESTS: usize = 128;

#[derive(Debug, PartialEq, Eq)]
pub struct Sockets {
    pub connections: usize,
    pub webhook_requests: usize,
}

impl Sockets {
    /// Raises the process's limit as far as is needed and allowed.
    pub fn within_file_limit(max_connections: usize) -> Self {
        let needed = max_connections + OTHER_FILES + MOST_WEBHOOK_REQUESTS;
        let files = rlimit::increase_nofile_limit(needed as u64).map_or(needed, |n| n as usize);
        let sockets = Self::within(files, max_connections);
        if sockets.connections < max_connections {
            tracing::warn!(
                files,
                max_connections = sockets.connections,
                "the limit on open files lowers --max-connections"
            );
        }
        sockets
    }

    fn within(files: usize, max_connections: usize) -> Self {
        let connections = max_connections.min(files.saturating_sub(OTHER_FILES).max(files / 4));
        let left = files.saturating_sub(OTHER_FILES + connections);
        Self {
            connections,
            webhook_requests: left.clamp(LEAST_WEBHOOK_REQUESTS, MOST_WEBHOOK_REQUESTS),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn webhooks_get_the_files_that_clients_do_not_need() {
        for (files, connections, webhook_requests) in [
            (1_048_576, 16_000, 16_384),
            (20_000, 16_000, 3488),
            (1024, 512, 128),
            (256, 64, 128),
        ] {
            let expected = Sockets {
                connections,
                webhook_requests,
            };
            assert_eq!(Sockets::within(files, 16_000), expected, "of {files}");
        }
    }
}
