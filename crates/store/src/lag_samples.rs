//! The recent history of each subscription's lag. One node takes each sample, for all subscriptions.

use std::{
    collections::{BTreeMap, HashMap},
    time::Duration,
};

use rioni_model::id::SubscriptionId;

use super::{
    Result, Scope, Store,
    sql::params,
    stored::{from_json, to_json},
};

/// `None` where the log did not answer. A subscription that is absent had no lag.
pub type Lags = HashMap<SubscriptionId, Option<i64>>;

fn shard_of(id: SubscriptionId) -> i64 {
    id.0.as_bytes()[0].into()
}

impl Store {
    /// The time of the sample that is due, unless a node has claimed it or there is nothing to sample.
    pub async fn claim_lag_sample(&self, interval: Duration) -> Result<Option<i64>> {
        const DUE: &str = "
            SELECT at FROM (SELECT {now} / $1 * $1 AS at) AS due WHERE EXISTS (SELECT 1 FROM positions)
            AND NOT EXISTS (SELECT 1 FROM lag_samples WHERE shard = -1 AND sampled_at = at)";
        const CLAIM: &str =
            "INSERT INTO lag_samples (shard, sampled_at) VALUES (-1, $1) ON CONFLICT DO NOTHING";
        let Some(at) = self.read().optional::<i64>(DUE, params![interval]).await? else {
            return Ok(None);
        };
        Ok((self.write().execute(CLAIM, params![at]).await? == 1).then_some(at))
    }

    /// Also forgets the samples from before `oldest`.
    pub async fn save_lag_sample(&self, at: i64, lags: Lags, oldest: i64) -> Result<()> {
        const SAVE: &str = "
            INSERT INTO lag_samples (shard, sampled_at, lags) SELECT CAST(value ->> 0 AS BIGINT), $2, value ->> 1 FROM {elements of $1} WHERE TRUE
            ON CONFLICT (shard, sampled_at) DO UPDATE SET lags = excluded.lags";
        const FORGET: &str =
            "DELETE FROM lag_samples WHERE sampled_at < $1 OR sampled_at > $2 + ($2 - $1)";
        let mut shards = BTreeMap::from([(-1, Lags::new())]);
        for (id, lag) in lags.into_iter().filter(|(_, lag)| *lag != Some(0)) {
            shards.entry(shard_of(id)).or_default().insert(id, lag);
        }
        let rows = Vec::from_iter(shards.iter().map(|(shard, lags)| (shard, to_json(lags))));
        let mut sql = self.begin().await?;
        sql.run(SAVE, params![&to_json(&rows), at]).await?;
        sql.run(FORGET, params![oldest, at]).await?;
        sql.commit().await
    }

    /// Times and unconsumed events, oldest first.
    pub async fn lag_history(&self, id: SubscriptionId, since: i64) -> Result<Vec<(i64, i64)>> {
        const SELECT: &str = "
            SELECT whole.sampled_at, coalesce(own.lags, '{}')
            FROM lag_samples whole LEFT JOIN lag_samples own ON own.shard = $1 AND own.sampled_at = whole.sampled_at
            WHERE whole.shard = -1 AND whole.lags IS NOT NULL AND whole.sampled_at >= $2 ORDER BY whole.sampled_at";
        let rows: Vec<(i64, String)> = self
            .read()
            .all(SELECT, params![shard_of(id), since])
            .await?;
        let mut history = Vec::new();
        for (at, lags) in rows {
            let lag = from_json::<Lags>(&lags)?.remove(&id).unwrap_or(Some(0));
            history.extend(lag.map(|lag| (at, lag)));
        }
        Ok(history)
    }

    /// The oldest sample from `since` on, with its time.
    pub async fn lag_sample_since(&self, scope: Scope, since: i64) -> Result<Option<(i64, Lags)>> {
        const SELECT: &str = "
            SELECT sampled_at, lags FROM lag_samples WHERE ($2 IS NULL OR shard = $2 OR shard = -1)
            AND sampled_at = (SELECT min(sampled_at) FROM lag_samples WHERE shard = -1 AND sampled_at >= $1 AND lags IS NOT NULL)";
        let shard = match scope {
            Scope::One(id) => Some(shard_of(id)),
            Scope::Newest(_) => None,
        };
        let rows: Vec<(i64, String)> = self.read().all(SELECT, params![since, shard]).await?;
        let mut all = Lags::new();
        for (_, lags) in &rows {
            all.extend(from_json::<Lags>(lags)?);
        }
        Ok(rows.first().map(|(at, _)| (*at, all)))
    }
}
