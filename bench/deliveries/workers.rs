//! Workers that receive from a queue and accept.

use anyhow::{Context, ensure};
use bytes::Bytes;
use futures_util::future::try_join_all;
use memchr::{memchr, memmem};
use reqwest::{Client, Url, header};
use serde_json::json;

use super::{Crew, Tally};

const RECEIPT: &[u8] = br#"{"receipt":""#;

pub async fn run(subscription: &str, crew: Crew, tally: &Tally) -> anyhow::Result<()> {
    let client = Client::builder().no_proxy().build()?;
    let [receive, acks] =
        ["receive", "acks"].map(|rest| Url::parse(&format!("{subscription}/{rest}")));
    let (receive, acks) = (receive?, acks?);
    let wanted = Bytes::from(json!({"max_events": crew.take, "wait_seconds": 1}).to_string());
    let lease = async || -> anyhow::Result<(Bytes, usize)> {
        let leases = post(&client, &receive, wanted.clone()).await?;
        let count = tally.note(&leases, 0);
        Ok((leases, count))
    };
    let accept = async |(leases, count): (Bytes, usize)| -> anyhow::Result<()> {
        if count > 0 {
            let results = post(&client, &acks, accepting(&leases)?).await?;
            ensure!(
                memmem::find_iter(&results, r#""done""#).count() == count,
                "an accept was not done: {results:?}"
            );
            tally.settle(count);
        }
        Ok(())
    };
    let work = async || -> anyhow::Result<()> {
        let mut held = lease().await?;
        loop {
            held = if crew.overlap {
                tokio::try_join!(accept(held), lease())?.1
            } else {
                accept(held).await?;
                lease().await?
            };
        }
    };
    try_join_all((0..crew.workers).map(|_| work()))
        .await
        .map(drop)
}

async fn post(client: &Client, url: &Url, body: Bytes) -> anyhow::Result<Bytes> {
    let request = client
        .post(url.clone())
        .header(header::CONTENT_TYPE, "application/json");
    Ok(request
        .body(body)
        .send()
        .await?
        .error_for_status()?
        .bytes()
        .await?)
}

fn accepting(leases: &[u8]) -> anyhow::Result<Bytes> {
    let mut body = br#"{"items":["#.to_vec();
    for at in memmem::find_iter(leases, RECEIPT) {
        let length = memchr(b',', &leases[at..]).context("a receipt has no end")?;
        body.extend_from_slice(&leases[at..at + length]);
        body.extend_from_slice(br#","action":"accept"},"#);
    }
    body.pop();
    body.extend_from_slice(b"]}");
    Ok(body.into())
}
