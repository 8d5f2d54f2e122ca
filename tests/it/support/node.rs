//! A running server, and the faults that it can be put through.

use std::ops::Deref;

use super::{Api, Process, Storage, eventually};

/// Dereferences to its [`Api`].
pub struct Node {
    // Fields drop in order: the process must end before its storage is removed.
    process: Process,
    storage: Storage,
    flags: Vec<String>,
    api: Api,
}

impl Node {
    pub(super) async fn start(storage: Storage, flags: &[&str]) -> Self {
        let flags: Vec<_> = flags.iter().map(|&flag| flag.to_owned()).collect();
        let (process, address) = launch(&storage, &flags).await;
        Self {
            process,
            storage,
            flags,
            api: Api::new(address),
        }
    }

    pub fn storage(&self) -> &Storage {
        &self.storage
    }

    pub fn process(&mut self) -> &mut Process {
        &mut self.process
    }

    /// `kill -9`.
    pub fn kill(&mut self) {
        self.process.kill();
    }

    /// Sends SIGTERM, and expects a clean exit.
    pub async fn terminate(&mut self) {
        self.process.signal("TERM");
        let status = self.process.exit_status().await;
        assert!(status.success(), "SIGTERM ended the node with {status}");
    }

    pub fn pause(&mut self) {
        self.process.signal("STOP");
    }

    pub fn resume(&mut self) {
        self.process.signal("CONT");
    }

    /// Like [`Self::restart`], with other flags from now on.
    pub async fn restart_with(&mut self, flags: &[&str]) {
        self.flags = flags.iter().map(|&flag| flag.to_owned()).collect();
        self.restart().await;
    }

    /// Starts again on a new port, after a kill if need be. Handles made from the node follow it.
    pub async fn restart(&mut self) {
        self.kill();
        let (process, address) = launch(&self.storage, &self.flags).await;
        self.process = process;
        self.api.move_to(address);
    }
}

impl Deref for Node {
    type Target = Api;

    fn deref(&self) -> &Api {
        &self.api
    }
}

async fn launch(storage: &Storage, flags: &[String]) -> (Process, String) {
    let mut process = Process::spawn(storage.serve_command().args(flags));
    let address = process.listening_address().await;
    (process, address)
}

impl Process {
    /// Waits for the line that `rioni serve` prints when it is ready.
    pub async fn listening_address(&mut self) -> String {
        eventually("the node to listen", async || {
            assert!(!self.has_exited(), "the node exited while starting");
            self.stdout().ends_with('\n')
        })
        .await;
        let line = self.stdout();
        let address = line
            .trim_end()
            .strip_prefix("Rioni is listening on http://");
        address
            .unwrap_or_else(|| panic!("the node printed {line:?}"))
            .to_owned()
    }
}
