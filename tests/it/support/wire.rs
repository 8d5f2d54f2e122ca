//! A raw connection and compression, for tests in which the bytes on the wire matter.

use std::io::Write;

use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::net::TcpStream;

use super::{Api, within_deadline};

/// Dropping it hangs up.
pub struct Wire(BufReader<TcpStream>);

impl Api {
    /// Connects and sends the head of a request, such as `GET /health`.
    pub async fn wire(&self, request: &str, headers: &[&str]) -> Wire {
        let socket = TcpStream::connect(self.address()).await.unwrap();
        let mut wire = Wire(BufReader::new(socket));
        wire.request(request, headers).await;
        wire
    }

    /// Sends the head of a publish whose body will have `length` bytes.
    pub async fn begin_publish(&self, name: &str, length: usize, headers: &[&str]) -> Wire {
        let length = format!("Content-Length: {length}");
        let headers = [&["Content-Type: application/json", &length], headers].concat();
        self.wire(&format!("POST /event-types/{name}/events"), &headers)
            .await
    }
}

impl Wire {
    /// Sends the head of a further request.
    pub async fn request(&mut self, request: &str, headers: &[&str]) {
        let address = self.0.get_ref().peer_addr().unwrap();
        let lines: String = headers.iter().map(|line| format!("{line}\r\n")).collect();
        let head = format!("{request} HTTP/1.1\r\nHost: {address}\r\n{lines}\r\n");
        self.send(head).await;
    }

    pub async fn send(&mut self, bytes: impl AsRef<[u8]>) {
        within_deadline("the server to read", self.0.write_all(bytes.as_ref()))
            .await
            .unwrap();
    }

    /// Everything up to the next empty line, in lower case: a head, or a chunked body.
    pub async fn head(&mut self) -> String {
        let mut head = String::new();
        while !head.ends_with("\r\n\r\n") {
            let read = within_deadline("a response", self.0.read_line(&mut head)).await;
            assert!(read.unwrap() > 0, "the connection closed after {head:?}");
        }
        head.to_lowercase()
    }

    pub async fn line(&mut self) -> String {
        let mut line = String::new();
        let read = within_deadline("a line", self.0.read_line(&mut line)).await;
        assert!(read.unwrap() > 0, "the connection closed");
        line
    }

    /// Reads no further than the text's end.
    pub async fn read_past(&mut self, text: &str) {
        let mut read = Vec::new();
        while !read.ends_with(text.as_bytes()) {
            read.push(within_deadline(text, self.0.read_u8()).await.unwrap());
        }
    }

    #[track_caller]
    pub fn expect_status(&mut self, status: u16) -> impl Future<Output = ()> {
        let caller = std::panic::Location::caller();
        async move {
            let head = self.head().await;
            assert!(
                head.starts_with(&format!("http/1.1 {status} ")),
                "{caller}: {head}"
            );
        }
    }

    /// Everything up to the server's closing of the connection.
    pub async fn until_closed(mut self) -> String {
        let mut rest = String::new();
        within_deadline("the server to close", self.0.read_to_string(&mut rest))
            .await
            .unwrap();
        rest
    }
}

pub fn gzip(bytes: impl AsRef<[u8]>) -> Vec<u8> {
    let mut encoder = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
    encoder.write_all(bytes.as_ref()).unwrap();
    encoder.finish().unwrap()
}

pub fn zstd(bytes: impl AsRef<[u8]>) -> Vec<u8> {
    zstd::encode_all(bytes.as_ref(), 1).unwrap()
}

/// All that a client can decode from the start of a gzip stream.
pub fn gunzip_so_far(bytes: &[u8]) -> String {
    let mut decoder = flate2::write::GzDecoder::new(Vec::new());
    decoder.write_all(bytes).unwrap();
    decoder.flush().unwrap();
    String::from_utf8(decoder.get_ref().clone()).unwrap()
}
