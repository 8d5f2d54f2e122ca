use rioni_client::{Client, Handled, Message, NewSubscription, Result};

async fn bill(order: Message<serde_json::Value>) -> Handled {
    println!("billing {}", order.event["total"]);
    Ok(())
}

#[tokio::main]
async fn main() -> Result<()> {
    let billing = NewSubscription::new("billing", &["order.placed"]).from_begin();
    Client::from_env()?.consumer(billing).await?.run(bill).await
}
