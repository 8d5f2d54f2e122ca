//! Topics, Avro, a schema registry, and a front for a node.

use std::sync::{
    Arc, Mutex,
    atomic::{AtomicBool, Ordering::SeqCst},
};

use apache_avro::{Schema, types::Value as Avro, writer::datum::GenericDatumWriter};
use axum::{
    Json, Router,
    body::{Body, to_bytes},
    extract::{Path, Request},
    http::StatusCode,
    response::IntoResponse,
    routing::get,
};
use futures_util::{FutureExt, StreamExt};
use rdkafka::{
    ClientConfig,
    admin::{AdminOptions, NewTopic, TopicReplication},
    producer::{FutureProducer, FutureRecord},
};
use tokio::net::TcpListener;

use super::{plan::*, *};

/// Removed with its storage.
pub struct Topic {
    pub name: String,
    pub url: String,
}

impl Topic {
    pub fn named(storage: &Storage, name: &str) -> Self {
        let flag = storage.topic_prefix_flag();
        let name = format!("{}.{name}", flag.split_once('=').unwrap().1);
        let url = format!("kafka://{}/{name}", kafka_brokers());
        Self { name, url }
    }

    /// Each record has the event's id as its key, and its time as its timestamp.
    pub async fn filled(
        storage: &Storage,
        name: &str,
        events: &[Planted],
        value: impl Fn(&Planted) -> Option<Vec<u8>>,
    ) -> Self {
        let topic = Self::named(storage, name);
        let new = NewTopic::new(&topic.name, PARTITIONS as i32, TopicReplication::Fixed(1))
            .set("retention.ms", "-1")
            .set("message.timestamp.type", "CreateTime");
        let created = kafka_admin()
            .create_topics([&new], &AdminOptions::new())
            .await;
        created.unwrap().remove(0).unwrap();
        let producer: FutureProducer = ClientConfig::new()
            .set("bootstrap.servers", kafka_brokers())
            .set("enable.idempotence", "true")
            .create()
            .unwrap();
        let send = |event: &Planted| {
            let (key, value) = (event.id.to_string(), value(event));
            let mut record = FutureRecord::to(&topic.name)
                .key(&key)
                .timestamp(event.time);
            (record.partition, record.payload) = (Some(event.partition as i32), value.as_ref());
            producer
                .send_result(record)
                .map_err(|(error, _)| error)
                .unwrap()
        };
        for report in Vec::from_iter(events.iter().map(send)) {
            within_deadline("Kafka", report).await.unwrap().unwrap();
        }
        topic
    }
}

pub fn avro(schema: &Schema, value: Avro) -> Vec<u8> {
    let writer = GenericDatumWriter::builder(schema).build().unwrap();
    writer
        .write_value_to_vec(value.resolve(schema).unwrap())
        .unwrap()
}

pub fn record<const N: usize>(fields: [(&str, Avro); N]) -> Avro {
    Avro::Record(fields.map(|(name, value)| (name.to_owned(), value)).into())
}

async fn serve(app: Router) -> Api {
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let address = listener.local_addr().unwrap().to_string();
    tokio::spawn(axum::serve(listener, app).into_future().map(drop));
    Api::new(address)
}

/// A schema's id is its index. The first request fails. Gives the URL, and the ids asked for.
pub async fn schema_registry(schemas: Vec<Value>) -> (String, Arc<Mutex<Vec<usize>>>) {
    let asked = Arc::new(Mutex::new(Vec::new()));
    let noted = asked.clone();
    let answer = move |Path(id): Path<usize>| async move {
        let mut asked = noted.lock().unwrap();
        asked.push(id);
        match schemas.get(id) {
            _ if asked.len() == 1 => Err(StatusCode::SERVICE_UNAVAILABLE),
            Some(schema) => Ok(Json(json!({"schema": schema.to_string()}))),
            None => Err(StatusCode::NOT_FOUND),
        }
    };
    let registry = serve(Router::new().route("/schemas/ids/{id}", get(answer))).await;
    (format!("http://{}", registry.address()), asked)
}

/// Passes requests on to a node.
#[derive(Default)]
pub struct Front {
    /// Refuses what only a Rioni serves.
    pub is_nakadi: bool,
    pub is_down: AtomicBool,
    pub cursors: Mutex<Vec<String>>,
}

impl Front {
    pub async fn of(self: &Arc<Self>, node: &Api) -> Api {
        let (front, address) = (self.clone(), node.address());
        let client = reqwest::Client::builder()
            .no_proxy()
            .tls_certs_only([])
            .build()
            .unwrap();
        let pass = move |request: Request| async move {
            let (head, body) = request.into_parts();
            let (uri, body) = (head.uri.to_string(), to_bytes(body, 1 << 20).await.unwrap());
            let has_time = String::from_utf8_lossy(&body).contains("Z\"");
            if front.is_down.load(SeqCst) {
                return StatusCode::SERVICE_UNAVAILABLE.into_response();
            }
            if front.is_nakadi
                && (uri.contains("/replica") || uri.contains("event_format") || has_time)
            {
                return StatusCode::NOT_FOUND.into_response();
            }
            let cursors = head.headers.get("x-nakadi-cursors");
            (front.cursors.lock().unwrap())
                .extend(cursors.map(|it| it.to_str().unwrap().to_owned()));
            let request = client.request(head.method, format!("http://{address}{uri}"));
            let reply = request
                .headers(head.headers)
                .body(body)
                .send()
                .await
                .unwrap();
            let status = reply.status();
            // Broken off, not ended: an empty 200 would be no outage but a wrong reply.
            let chunks = reply
                .bytes_stream()
                .map(move |chunk| match front.is_down.load(SeqCst) {
                    true => Err(std::io::Error::other("the front is down")),
                    false => chunk.map_err(std::io::Error::other),
                });
            (status, Body::from_stream(chunks)).into_response()
        };
        serve(Router::new().fallback(pass)).await
    }
}
