//! A request, before it has its address and credentials.

use bytes::Bytes;
use rioni_runtime::clock;

use super::Secrets;

pub struct Message {
    /// The same on each attempt.
    pub id: String,
    pub headers: Vec<(String, String)>,
    pub body: Body,
}

pub enum Body {
    Whole(Bytes),
    /// Too long to hold, so it is made once for the signature and again for the request.
    Deferred {
        length: usize,
        pieces: Box<dyn Fn() -> Box<dyn Iterator<Item = Bytes> + Send> + Send + Sync>,
    },
}

impl Message {
    pub fn signed(mut self, secrets: &Secrets) -> Self {
        let now = clock::now();
        let signature = match &self.body {
            Body::Whole(body) => secrets.sign(&self.id, now, [body]),
            Body::Deferred { pieces, .. } => secrets.sign(&self.id, now, pieces()),
        };
        let headers = [
            ("webhook-id", self.id.clone()),
            ("webhook-timestamp", (now.millis() / 1000).to_string()),
            ("webhook-signature", signature),
        ];
        self.headers
            .extend(headers.map(|(name, value)| (name.to_owned(), value)));
        self
    }
}
