//! A run of the `rioni` binary that dies with its test, and shows its log if the test fails.

use std::fs::{self, File};
use std::process::{Child, Command, ExitStatus, Stdio};

use tempfile::TempDir;

use super::eventually;

const LOG_LINES_SHOWN: usize = 60;

/// The binary, without any settings from the developer's environment.
pub fn rioni() -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_rioni"));
    for (name, _) in std::env::vars_os() {
        if ["RIONI_", "OTEL_"]
            .iter()
            .any(|prefix| name.to_string_lossy().starts_with(prefix))
        {
            command.env_remove(name);
        }
    }
    command
}

pub struct Process {
    child: Child,
    /// Holds the output in files: a pipe that nobody reads would block the server.
    output: TempDir,
}

impl Process {
    pub fn spawn(command: &mut Command) -> Self {
        let output = TempDir::new().unwrap();
        let file = |name| File::create(output.path().join(name)).unwrap();
        let child = command
            .stdin(Stdio::null())
            .stdout(file("stdout"))
            .stderr(file("stderr"))
            .spawn()
            .expect("the binary starts");
        Self { child, output }
    }

    pub fn stdout(&self) -> String {
        self.read("stdout")
    }

    pub fn stderr(&self) -> String {
        self.read("stderr")
    }

    fn read(&self, name: &str) -> String {
        let bytes = fs::read(self.output.path().join(name)).unwrap_or_default();
        String::from_utf8_lossy(&bytes).into_owned()
    }

    /// The most memory that it has held. Only Linux tells.
    #[cfg(target_os = "linux")]
    pub fn peak_memory_mib(&self) -> u64 {
        let status = fs::read_to_string(format!("/proc/{}/status", self.child.id())).unwrap();
        let mut words = status
            .split_whitespace()
            .skip_while(|word| *word != "VmHWM:");
        words.nth(1).unwrap().parse::<u64>().unwrap() >> 10
    }

    /// Sends a signal by name, such as `TERM`.
    pub fn signal(&mut self, name: &str) {
        // The id of a process that has been reaped may be another's by now.
        assert!(!self.has_exited(), "the process exited before SIG{name}");
        let status = Command::new("kill")
            .args(["-s", name, &self.child.id().to_string()])
            .status()
            .expect("kill runs");
        assert!(status.success(), "could not send SIG{name}");
    }

    pub fn kill(&mut self) {
        // Both fail only if the process is gone already.
        let _ = self.child.kill();
        let _ = self.child.wait();
    }

    pub fn has_exited(&mut self) -> bool {
        self.child.try_wait().unwrap().is_some()
    }

    pub async fn exit_status(&mut self) -> ExitStatus {
        eventually("the process to exit", async || self.has_exited()).await;
        self.child.wait().unwrap()
    }

    /// Expects an orderly failure, and returns the error output.
    pub async fn failure(mut self) -> String {
        let status = self.exit_status().await;
        assert!(matches!(status.code(), Some(1 | 2)), "ended with {status}");
        assert_eq!(self.stdout(), "");
        self.stderr()
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        self.kill();
        let log = self.stderr();
        if std::thread::panicking() {
            let lines: Vec<_> = log.lines().collect();
            let tail = &lines[lines.len().saturating_sub(LOG_LINES_SHOWN)..];
            eprintln!("--- log of rioni {}\n{}", self.child.id(), tail.join("\n"));
        } else {
            // A panic in a background task shows nowhere else.
            assert!(!log.contains("panicked at"), "rioni panicked:\n{log}");
        }
    }
}
