//! What Rioni adds to Nakadi's API. A Nakadi ignores parameters and members that it does not know,
//! so the client asks what the server is before it relies on one.

use reqwest::{Method, StatusCode};
use rioni_api::StreamParameters;
use serde_json::{Value, json};

use crate::{Client, ClientError, Result, error::broken, views::EventType};

impl Client {
    /// Every Rioni names itself in its API document. The answer is kept.
    pub async fn is_rioni(&self) -> Result<bool> {
        let ask = async || -> Result<bool> {
            let request = self.request(Method::GET, &["openapi.json"]);
            let bytes = match self.open(request).await {
                Ok(response) => response.bytes().await.map_err(broken)?,
                Err(error) => {
                    return match error.status() {
                        None | Some(StatusCode::UNAUTHORIZED) => Err(error),
                        Some(_) if error.is_transient() => Err(error),
                        Some(_) => Ok(false),
                    };
                }
            };
            let document: Value = serde_json::from_slice(&bytes).unwrap_or_default();
            Ok(document["info"]["title"] == "Rioni")
        };
        self.is_rioni.get_or_try_init(ask).await.copied()
    }

    /// Fails unless the server has Rioni's extensions. `what` names the one that is needed.
    pub async fn require(&self, what: &str) -> Result<()> {
        if self.is_rioni().await? {
            return Ok(());
        }
        Err(ClientError::Unusable(format!(
            "{what} needs a Rioni, and the server at {} does not show itself as one in /openapi.json; \
             a Nakadi does not have this feature",
            self.shown_url()
        )))
    }

    /// Fails unless that schema of the API document has the member. An earlier Rioni would ignore it.
    pub async fn require_member(&self, schema: &str, member: &str) -> Result<()> {
        let document = self.get(&["openapi.json"]).await?;
        match document["components"]["schemas"][schema]["properties"].get(member) {
            Some(_) => Ok(()),
            None => Err(ClientError::Unusable(format!(
                "the server at {} is too old to know {member}",
                self.shown_url()
            ))),
        }
    }

    /// Fails if the server would ignore `until` or `tombstones`.
    pub async fn require_parameters(&self, parameters: StreamParameters) -> Result<()> {
        for (name, is_given) in [
            ("until", parameters.until.is_some()),
            ("tombstones", parameters.tombstones == Some(true)),
        ] {
            if is_given {
                self.require(&format!("a stream's parameter {name}"))
                    .await?;
                self.require_member("StreamParameters", name).await?;
            }
        }
        Ok(())
    }

    /// Puts an event type's definition in terms that this server heeds, or fails if there are none.
    pub async fn adapt(&self, definition: &mut EventType) -> Result<()> {
        if let Some(rule) = definition.compatibility_rule() {
            self.require(&format!("the compatibility_rule {rule}"))
                .await?;
            self.require_member("EventTypeInput", "compatibility_rule")
                .await?;
        }
        for member in ["source", "partition_order"] {
            if !definition.json[member].is_null() {
                self.require(&format!("the member {member}")).await?;
                self.require_member("EventTypeInput", member).await?;
            }
        }
        if self.is_rioni().await? {
            return Ok(());
        }
        let hash = definition.partition_hash();
        if let Some(hash) = hash.filter(|hash| !hash.eq_ignore_ascii_case("nakadi")) {
            self.require(&format!("the partition_hash {hash}")).await?;
        }
        let definition = &mut definition.json;
        if let Some(schema @ Value::Object(_)) = definition.pointer_mut("/schema/schema") {
            *schema = schema.to_string().into();
        }
        let count = (definition.as_object_mut()).and_then(|all| all.remove("partition_count"));
        if let Some(count) = count.filter(|count| !count.is_null()) {
            let statistic = &mut definition["default_statistic"];
            if !statistic.is_object() {
                // Required, though they have no effect.
                *statistic = json!({"messages_per_minute": 1, "message_size": 1});
            }
            statistic["read_parallelism"] = count.clone();
            statistic["write_parallelism"] = count;
        }
        Ok(())
    }
}
