//! The same load on NATS JetStream, in its own text protocol: a file store, pulls, and an ack for each message.

use std::net::SocketAddr;

use anyhow::{Context, ensure};
use futures_util::future::try_join_all;
use serde_json::{Value, json};
use tokio::{
    io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufStream},
    net::TcpStream,
};

use super::{Crew, Tally};

const STREAM: &str = "orders";
const PUBLISHED_AT_ONCE: usize = 500;

struct Connection {
    socket: BufStream<TcpStream>,
    inbox: String,
}

/// A message with the subject of its ack, if it has one.
struct Message {
    reply_to: Option<String>,
    body: Vec<u8>,
}

pub async fn run(
    address: SocketAddr,
    events: &[u8],
    crew: Crew,
    tally: &Tally,
) -> anyhow::Result<()> {
    let mut own = Connection::open(address, "own").await?;
    own.call(
        &format!("STREAM.CREATE.{STREAM}"),
        json!({"name": STREAM, "storage": "file"}),
    )
    .await?;
    let events = Vec::from_iter(events.trim_ascii().split(|byte| *byte == b'\n'));
    for batch in events.chunks(PUBLISHED_AT_ONCE) {
        for event in batch {
            own.send(STREAM, true, event).await?;
        }
        for _ in batch {
            own.answer().await?;
        }
    }
    let consumer = json!({"stream_name": STREAM, "config": {"durable_name": "work", "ack_policy": "explicit"}});
    own.call(&format!("CONSUMER.DURABLE.CREATE.{STREAM}.work"), consumer)
        .await?;
    try_join_all((0..crew.workers).map(|number| work(address, number, crew, tally)))
        .await
        .map(drop)
}

/// With `overlap` it asks for no confirmation of its acks, as is usual with JetStream.
async fn work(
    address: SocketAddr,
    number: usize,
    Crew { take, overlap, .. }: Crew,
    tally: &Tally,
) -> anyhow::Result<()> {
    let mut connection = Connection::open(address, &number.to_string()).await?;
    let pull = json!({"batch": take, "expires": 100_000_000}).to_string();
    let next = format!("$JS.API.CONSUMER.MSG.NEXT.{STREAM}.work");
    loop {
        connection.send(&next, true, pull.as_bytes()).await?;
        let mut acks = Vec::new();
        while acks.len() < take
            && let Message {
                reply_to: Some(ack),
                body,
            } = connection.message().await?
        {
            tally.note(&body, 0);
            acks.push(ack);
        }
        for ack in &acks {
            connection.send(ack, !overlap, b"").await?;
        }
        for _ in acks.iter().filter(|_| !overlap) {
            let confirmation = connection.message().await?;
            ensure!(confirmation.reply_to.is_none(), "a message came unasked");
        }
        connection.socket.flush().await?;
        tally.settle(acks.len());
    }
}

impl Connection {
    async fn open(address: SocketAddr, name: &str) -> anyhow::Result<Self> {
        let socket = TcpStream::connect(address).await?;
        socket.set_nodelay(true)?;
        let (mut socket, inbox) = (
            BufStream::with_capacity(1 << 17, 1 << 17, socket),
            format!("_INBOX.{name}"),
        );
        let hello = format!(
            "CONNECT {}\r\nSUB {inbox} 1\r\n",
            json!({"verbose": false, "headers": true})
        );
        socket.write_all(hello.as_bytes()).await?;
        Ok(Self { socket, inbox })
    }

    async fn call(&mut self, operation: &str, request: Value) -> anyhow::Result<()> {
        self.send(
            &format!("$JS.API.{operation}"),
            true,
            request.to_string().as_bytes(),
        )
        .await?;
        self.answer().await
    }

    async fn answer(&mut self) -> anyhow::Result<()> {
        let answer: Value = serde_json::from_slice(&self.message().await?.body)?;
        ensure!(answer["error"].is_null(), "NATS refuses: {answer}");
        Ok(())
    }

    async fn send(&mut self, subject: &str, wants_answer: bool, body: &[u8]) -> anyhow::Result<()> {
        let inbox = if wants_answer { &self.inbox } else { "" };
        let head = format!("PUB {subject} {inbox} {}\r\n", body.len());
        for part in [head.as_bytes(), body, b"\r\n"] {
            self.socket.write_all(part).await?;
        }
        Ok(())
    }

    async fn message(&mut self) -> anyhow::Result<Message> {
        loop {
            self.socket.flush().await?;
            let mut line = String::new();
            ensure!(
                self.socket.read_line(&mut line).await? > 0,
                "NATS has hung up"
            );
            let (reply_to, length) = match Vec::from_iter(line.split_whitespace())[..] {
                ["MSG", _, _, reply_to, length] => (Some(reply_to.to_owned()), length),
                // One with headers says that a pull has expired.
                ["MSG", _, _, length] | ["HMSG", .., length] => (None, length),
                ["PING"] => {
                    self.socket.write_all(b"PONG\r\n").await?;
                    continue;
                }
                _ => continue,
            };
            let mut body = vec![0; length.parse::<usize>().context("a message has no length")? + 2];
            self.socket.read_exact(&mut body).await?;
            return Ok(Message { reply_to, body });
        }
    }
}
