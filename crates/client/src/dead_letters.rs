//! A subscription's dead letters.

use reqwest::Method;
use rioni_api::LetterSelection;
use serde::Deserialize;
use serde_json::{Value, value::RawValue};

use crate::{
    Result, SubscriptionClient,
    views::{Discarded, Replayed, read},
};

const ROOT: &str = "dead-letters";

pub struct LetterPage {
    /// Each as the server wrote it, so that its event keeps its bytes.
    pub letters: Vec<Box<RawValue>>,
    /// For the next call, unless this is the last page.
    pub next: Option<String>,
    pub filter_failures: u64,
}

impl SubscriptionClient {
    /// Oldest first.
    pub async fn dead_letters(
        &self,
        selection: &LetterSelection,
        after: Option<&str>,
    ) -> Result<LetterPage> {
        #[derive(Deserialize)]
        struct Page {
            items: Vec<Box<RawValue>>,
            #[serde(rename = "_links", default)]
            links: Value,
            #[serde(default)]
            filter_failures: u64,
        }
        if after.is_none() {
            self.require_selections(selection).await?;
        }
        let request = self.request(Method::GET, &[ROOT]).query(selection);
        let request = request.query(&[("limit", Some("100")), ("after", after)]);
        let page: Page = self.client.parse(request).await?;
        let (_, query) = read::<&str>(&page.links["next"]["href"])
            .split_once('?')
            .unwrap_or_default();
        let next = form_urlencoded::parse(query.as_bytes()).find(|(name, _)| name == "after");
        Ok(LetterPage {
            letters: page.items,
            filter_failures: page.filter_failures,
            next: next.map(|(_, after)| after.into_owned()),
        })
    }

    /// Unless the selection says otherwise, those that have not been replayed.
    pub async fn replay_dead_letters(&self, selection: &LetterSelection) -> Result<Replayed> {
        self.require_selections(selection).await?;
        let request = self
            .request(Method::POST, &[ROOT, "replay"])
            .query(selection);
        Ok(read(&self.client.call(request).await?.body))
    }

    pub async fn replay_dead_letter(&self, id: &str) -> Result<()> {
        self.client
            .call(self.request(Method::POST, &[ROOT, id, "replay"]))
            .await
            .map(drop)
    }

    /// An empty selection means all.
    pub async fn discard_dead_letters(&self, selection: &LetterSelection) -> Result<Discarded> {
        let request = self.request(Method::DELETE, &[ROOT]).query(selection);
        Ok(read(
            &self
                .client
                .call(request.query(&[("all", true)]))
                .await?
                .body,
        ))
    }

    pub async fn discard_dead_letter(&self, id: &str) -> Result<()> {
        self.client
            .call(self.request(Method::DELETE, &[ROOT, id]))
            .await
            .map(drop)
    }

    /// An earlier Rioni would ignore a selection, and take all.
    async fn require_selections(&self, selection: &LetterSelection) -> Result<()> {
        match *selection == LetterSelection::default() {
            true => Ok(()),
            false => {
                self.client
                    .require_member("Replayed", "filter_failures")
                    .await
            }
        }
    }
}
