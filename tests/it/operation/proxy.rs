//! A TCP proxy on loopback, with which one test cuts its own node off from a shared service.

use std::{io, time::Duration};

use tokio::io::{AsyncReadExt, AsyncWriteExt, copy};
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::watch;

pub struct Proxy {
    pub address: String,
    open: watch::Sender<bool>,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Protocol {
    Any,
    /// The same, with replies that take a tenth of a second.
    Slow,
    /// A broker names its own address in replies, which would lead clients past the proxy.
    Kafka,
}

impl Proxy {
    pub async fn start(target: String, protocol: Protocol) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let address = listener.local_addr().unwrap().to_string();
        let (open, state) = watch::channel(true);
        tokio::spawn(async move {
            while let Ok((client, _)) = listener.accept().await {
                let (target, mut state) = (target.clone(), state.clone());
                tokio::spawn(async move {
                    tokio::select! {
                        biased;
                        _ = state.wait_for(|open| !open) => {}
                        _ = relay(client, &target, protocol) => {}
                    }
                });
            }
        });
        Self { address, open }
    }

    /// While it is not open, every connection is dropped.
    pub fn set_open(&self, open: bool) {
        self.open.send_replace(open);
    }
}

async fn relay(mut client: TcpStream, target: &str, protocol: Protocol) -> io::Result<u64> {
    let mut server = TcpStream::connect(target).await?;
    client.set_nodelay(true)?;
    server.set_nodelay(true)?;
    let (host, port) = target.rsplit_once(':').unwrap();
    let advertised = [host.as_bytes(), &port.parse::<u32>().unwrap().to_be_bytes()].concat();
    let own_port = u32::from(client.local_addr()?.port()).to_be_bytes();
    let ((mut requests, mut to_client), (mut replies, mut to_server)) =
        (client.split(), server.split());
    let answer = async {
        if protocol == Protocol::Any {
            return copy(&mut replies, &mut to_client).await;
        }
        if protocol == Protocol::Slow {
            let mut reply = vec![0; 1 << 16];
            while let length @ 1.. = replies.read(&mut reply).await? {
                tokio::time::sleep(Duration::from_millis(100)).await;
                to_client.write_all(&reply[..length]).await?;
            }
            return Ok(0);
        }
        loop {
            let length = replies.read_u32().await?;
            let mut frame = vec![0; length as usize];
            replies.read_exact(&mut frame).await?;
            for start in Vec::from_iter(memchr::memmem::find_iter(&frame, &advertised)) {
                frame[start + host.len()..][..4].copy_from_slice(&own_port);
            }
            to_client.write_u32(length).await?;
            to_client.write_all(&frame).await?;
        }
    };
    tokio::select! {
        ended = copy(&mut requests, &mut to_server) => ended,
        ended = answer => ended,
    }
}
