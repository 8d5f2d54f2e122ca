//! A proxy before a node, which does to each batch what the test has planned.

use std::{collections::VecDeque, sync::Arc};

use axum::{
    Router,
    body::to_bytes,
    extract::{Request, State},
    http::StatusCode,
    response::{IntoResponse, Response},
};
use parking_lot::Mutex;
use tokio::{net::TcpListener, sync::Notify};
use tokio_util::task::AbortOnDropHandle;

use crate::support::*;

#[derive(Clone, Copy, PartialEq)]
pub enum Fault {
    /// The node gets the batch, and the outbox this status.
    ReplaceReply(u16),
    /// The node does not get the batch.
    Answer(u16),
    /// The node gets the batch when the gate is opened, even if its sender has gone.
    HoldRequest,
    HoldReply,
}

#[derive(Default)]
pub struct Plan {
    faults: VecDeque<Fault>,
    held: usize,
    /// The node's statuses for the batches that were held.
    late_statuses: Vec<u16>,
    pub drops_keys: bool,
    pub max_body_bytes: Option<usize>,
    /// Every request gets this status.
    pub closed_with: Option<u16>,
}

struct Shared {
    node: Api,
    http: reqwest::Client,
    plan: Mutex<Plan>,
    opened: Notify,
}

pub struct Gate {
    pub api: Api,
    shared: Arc<Shared>,
    _serving: AbortOnDropHandle<std::io::Result<()>>,
}

impl Gate {
    /// The faults are for the first batches, without empty ones and dry runs.
    pub async fn before(node: &Api, faults: &[Fault]) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let api = Api::new(listener.local_addr().unwrap().to_string());
        let http = reqwest::Client::builder().no_proxy().tls_certs_only([]);
        let shared = Arc::new(Shared {
            node: node.clone(),
            http: http.build().unwrap(),
            plan: Mutex::default(),
            opened: Notify::new(),
        });
        shared.plan.lock().faults.extend(faults);
        let detached =
            async |State(shared), request| tokio::spawn(pass(shared, request)).await.unwrap();
        let app = Router::new().fallback(detached).with_state(shared.clone());
        let serving = tokio::spawn(axum::serve(listener, app).into_future());
        Self {
            api,
            shared,
            _serving: AbortOnDropHandle::new(serving),
        }
    }

    pub fn plan(&self) -> parking_lot::MutexGuard<'_, Plan> {
        self.shared.plan.lock()
    }

    pub async fn until_holding(&self) {
        eventually("a batch at the gate", async || self.plan().held > 0).await;
    }

    /// Lets the held batch go on, and returns the node's status for it.
    pub async fn open(&self) -> u16 {
        self.shared.opened.notify_one();
        eventually("the held batch's reply", async || {
            !self.plan().late_statuses.is_empty()
        })
        .await;
        self.plan().late_statuses.remove(0)
    }
}

async fn pass(shared: Arc<Shared>, request: Request) -> Response {
    let status = |code| StatusCode::from_u16(code).unwrap().into_response();
    let (mut head, body) = request.into_parts();
    let Ok(body) = to_bytes(body, usize::MAX).await else {
        return status(400);
    };
    let fault = {
        let mut plan = shared.plan.lock();
        if plan.drops_keys {
            head.headers.remove("idempotency-key");
        }
        let is_too_large = plan.max_body_bytes.is_some_and(|most| body.len() > most);
        if let Some(code) = plan.closed_with.or(is_too_large.then_some(413)) {
            return status(code);
        }
        let is_batch = body.len() > 2 && head.uri.query().is_none();
        plan.faults.pop_front_if(|_| is_batch)
    };
    let hold = async || {
        shared.plan.lock().held += 1;
        shared.opened.notified().await;
        shared.plan.lock().held -= 1;
    };
    match fault {
        Some(Fault::Answer(code)) => return status(code),
        Some(Fault::HoldRequest) => hold().await,
        _ => {}
    }
    let url = format!("http://{}{}", shared.node.address(), head.uri);
    let forward = shared.http.request(head.method, url).headers(head.headers);
    let Ok(reply) = forward.body(body).send().await else {
        return status(502);
    };
    match fault {
        Some(Fault::ReplaceReply(code)) => return status(code),
        Some(Fault::HoldReply) => hold().await,
        _ => {}
    }
    let (code, headers) = (reply.status(), reply.headers().clone());
    (shared.plan.lock().late_statuses).extend(fault.map(|_| code.as_u16()));
    (code, headers, reply.bytes().await.unwrap_or_default()).into_response()
}
