use rioni_client::{Client, views::EventType};
use serde_json::json;

#[tokio::main]
async fn main() -> Result<(), Box<dyn std::error::Error>> {
    let schema = json!({"properties": {"total": {"type": "number"}}, "required": ["total"]});
    let definition = EventType::new("order.placed", "shop", schema);
    let orders = Client::from_env()?.register(definition).await?.producer();
    orders.send(&json!({"total": 42.5})).await?;
    Ok(orders.flush().await?)
}
