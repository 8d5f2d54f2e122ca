//! Values as JSON, whether they are stored so or in Avro.

use std::{borrow::Cow, collections::HashMap, path::Path, sync::Arc};

use anyhow::Context;
use reqwest::StatusCode;
use rioni_client::{Client, ClientError};
use rioni_payload::schema::avro::AvroSchema;
use rioni_terminal::{exit::BadInput, input};
use tokio::sync::Mutex;
use url::Url;

const MAX_SCHEMAS: usize = 1000;

/// The error says why an event is unreadable.
type Readable<T> = Result<T, String>;

pub enum Format {
    Json,
    Avro(Box<AvroSchema>),
    Confluent(Box<SchemaRegistry>),
}

pub struct SchemaRegistry {
    client: Client,
    schemas: Mutex<HashMap<u32, Readable<Arc<AvroSchema>>>>,
}

impl Format {
    pub fn new(schema_file: Option<&Path>, registry: Option<&Url>) -> anyhow::Result<Self> {
        if let Some(path) = schema_file {
            let text = input::text(path)?;
            let schema = AvroSchema::parse(&text).map_err(|cause| {
                BadInput(format!("{} is not an Avro schema: {cause}", path.display()))
            })?;
            return Ok(Self::Avro(Box::new(schema)));
        }
        Ok(match registry {
            None => Self::Json,
            Some(url) => Self::Confluent(Box::new(SchemaRegistry {
                client: Client::new(url.clone(), None, None)?,
                schemas: Mutex::default(),
            })),
        })
    }

    /// The outer error is the registry's, and says nothing about the event.
    pub async fn json<'a>(&self, value: &'a [u8]) -> anyhow::Result<Readable<Cow<'a, str>>> {
        Ok(match (self, value) {
            (Self::Json, _) => (str::from_utf8(value).map(Cow::Borrowed))
                .map_err(|_| "it is not JSON, and no Avro schema was given".to_owned()),
            (Self::Avro(schema), _) => convert(schema, value),
            (Self::Confluent(registry), &[0, a, b, c, d, ref datum @ ..]) => {
                let schema = registry.schema(u32::from_be_bytes([a, b, c, d])).await?;
                schema.and_then(|schema| convert(&schema, datum))
            }
            (Self::Confluent(_), _) => Err("it is not in the Confluent wire format".to_owned()),
        })
    }
}

impl SchemaRegistry {
    async fn schema(&self, id: u32) -> anyhow::Result<Readable<Arc<AvroSchema>>> {
        // Held while asking, so that all partitions share one request.
        let mut schemas = self.schemas.lock().await;
        if let Some(known) = schemas.get(&id) {
            return Ok(known.clone());
        }
        let schema = match self.client.get(&["schemas", "ids", &id.to_string()]).await {
            Ok(reply) => match (reply["schemaType"].as_str(), reply["schema"].as_str()) {
                (None | Some("AVRO"), Some(text)) => (AvroSchema::parse(text).map(Arc::new))
                    .map_err(|cause| format!("the registry's schema {id} is unusable: {cause}")),
                _ => Err(format!("the registry's schema {id} is not Avro")),
            },
            Err(error) if error.status() == Some(StatusCode::NOT_FOUND) => {
                Err(format!("the registry has no schema {id}"))
            }
            // A registry that was never there is more likely a wrong URL than an outage.
            Err(error @ ClientError::Unreachable { .. }) if schemas.is_empty() => {
                anyhow::bail!("the schema registry: {error}")
            }
            Err(error) => return Err(error).context("the schema registry"),
        };
        if schemas.len() >= MAX_SCHEMAS {
            schemas.clear();
        }
        schemas.insert(id, schema.clone());
        Ok(schema)
    }
}

fn convert(schema: &AvroSchema, datum: &[u8]) -> Readable<Cow<'static, str>> {
    let mut json = Vec::new();
    (schema.to_json(datum, &mut json))
        .map_err(|cause| format!("it does not fit its Avro schema: {cause}"))?;
    (String::from_utf8(json).map(Cow::Owned)).map_err(|cause| cause.to_string())
}
