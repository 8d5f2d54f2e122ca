//! Running a client command, and checks on how it ended.

use std::process::Stdio;

use tempfile::NamedTempFile;
use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader, copy_bidirectional};
use tokio::net::{TcpListener, TcpStream};
use tokio::process::{Child, ChildStderr, ChildStdout, Command};

use crate::support::*;

/// The words are split at spaces.
pub fn command(api: &Api, words: &str) -> Command {
    let mut command = Command::from(rioni());
    command
        .args(words.split(' '))
        .env("RIONI_URL", format!("http://{}", api.address()))
        .envs([("NO_PROXY", "127.0.0.1"), ("USER", "tester")])
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .stderr(Stdio::piped())
        .kill_on_drop(true);
    command
}

pub fn start(api: &Api, words: &str) -> Running {
    Running::spawn(&mut command(api, words))
}

pub async fn run(api: &Api, words: &str) -> Ended {
    start(api, words).end().await
}

pub async fn run_with(api: &Api, words: &str, input: impl AsRef<[u8]>) -> Ended {
    let mut running = start(api, words);
    running.write(input).await;
    running.end().await
}

/// A file, and its path as a word of a command.
pub fn file(content: impl AsRef<[u8]>) -> (NamedTempFile, String) {
    let file = NamedTempFile::new().unwrap();
    std::fs::write(&file, content).unwrap();
    let path = file.path().display().to_string();
    (file, path)
}

/// An address that stays the same while the node restarts, as a load balancer's does.
pub async fn fixed_address(node: &Api) -> Api {
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let (front, node) = (listener.local_addr().unwrap(), node.clone());
    tokio::spawn(async move {
        while let Ok((mut client, _)) = listener.accept().await {
            if let Ok(mut server) = TcpStream::connect(node.address()).await {
                tokio::spawn(async move { copy_bidirectional(&mut client, &mut server).await });
            }
        }
    });
    Api::new(front.to_string())
}

pub struct Running {
    child: Child,
    stdout: Option<BufReader<ChildStdout>>,
    stderr: BufReader<ChildStderr>,
}

impl Running {
    pub fn spawn(command: &mut Command) -> Self {
        let mut child = command.spawn().unwrap();
        Self {
            stdout: child.stdout.take().map(BufReader::new),
            stderr: BufReader::new(child.stderr.take().unwrap()),
            child,
        }
    }

    pub async fn write(&mut self, input: impl AsRef<[u8]>) {
        let written = self.child.stdin.as_mut().unwrap().write_all(input.as_ref());
        // A command that has failed reads no further, and its exit code says so.
        let _ = within_deadline("the command to read", written).await;
    }

    pub async fn line(&mut self) -> String {
        let mut line = String::new();
        let read = self.stdout.as_mut().unwrap().read_line(&mut line);
        within_deadline("a line of output", read).await.unwrap();
        line
    }

    /// The next line of standard error.
    pub async fn remark(&mut self) -> String {
        let mut line = String::new();
        let read = self.stderr.read_line(&mut line);
        within_deadline("a remark", read).await.unwrap();
        line
    }

    pub fn close_output(&mut self) {
        self.stdout = None;
    }

    pub fn has_ended(&mut self) -> bool {
        self.child.try_wait().unwrap().is_some()
    }

    /// As Ctrl-C does, with the input still open.
    pub async fn interrupt(mut self) -> Ended {
        let (id, _input) = (
            self.child.id().unwrap().to_string(),
            self.child.stdin.take(),
        );
        let sent = Command::new("kill").args(["-s", "INT", &id]).status().await;
        assert!(sent.unwrap().success());
        self.end().await
    }

    /// Ends the input, and takes the rest of the output.
    pub async fn end(mut self) -> Ended {
        let (mut stdout, mut stderr) = (String::new(), String::new());
        let read_output = async {
            match &mut self.stdout {
                Some(pipe) => pipe.read_to_string(&mut stdout).await,
                None => Ok(0),
            }
        };
        let read_remarks = self.stderr.read_to_string(&mut stderr);
        let all = async { tokio::try_join!(self.child.wait(), read_output, read_remarks) };
        let (status, ..) = within_deadline("the command to end", all).await.unwrap();
        Ended {
            code: status.code(),
            stdout,
            stderr,
        }
    }
}

#[derive(Debug)]
pub struct Ended {
    pub code: Option<i32>,
    pub stdout: String,
    pub stderr: String,
}

impl Ended {
    /// Expects success, and returns the output.
    #[track_caller]
    pub fn ok(&self) -> &str {
        assert!(self.code == Some(0), "{self:?}");
        &self.stdout
    }

    #[track_caller]
    pub fn json(&self) -> Value {
        serde_json::from_str(self.ok()).unwrap()
    }

    /// A table's lines, with one space between the cells.
    #[track_caller]
    pub fn rows(&self) -> Vec<String> {
        let row = |line: &str| Vec::from_iter(line.split_whitespace()).join(" ");
        self.ok().lines().map(row).collect()
    }

    /// Expects the exit code, and each of these texts on standard error.
    #[track_caller]
    pub fn failed(&self, code: i32, texts: &[&str]) {
        let is_said = texts.iter().all(|text| self.stderr.contains(text));
        assert!(
            self.code == Some(code) && is_said,
            "expected {code} and {texts:?}: {self:?}"
        );
    }
}
