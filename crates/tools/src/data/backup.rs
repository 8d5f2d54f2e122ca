//! `rioni backup`: a consistent copy of an embedded store, which may be in use.

use std::{
    fs::{self, DirBuilder},
    os::unix::fs::DirBuilderExt,
    path::{self, Path},
};

use anyhow::{Context, bail, ensure};
use chrono::{SecondsFormat, Utc};
use rioni_log::LogFile;
use rioni_store::StoreFile;
use rioni_terminal::output;
use uuid::Uuid;

use super::{directory, manifest::Manifest};

const ATTEMPTS: u32 = 10;

pub async fn backup(source: &Path, target: &Path) -> anyhow::Result<()> {
    let target = path::absolute(target)?;
    let unusable = || directory::cannot_use(source);
    directory::expect_data(source).with_context(unusable)?;
    (directory::expect_usable(source).await).with_context(unusable)?;
    expect_absent(&target)?;
    let parent = target.parent().context("the target has no parent")?;
    let draft = parent.join(format!(".rioni-partial-{}", Uuid::new_v4().simple()));
    // It holds every event, whoever may read the directory around it.
    (DirBuilder::new().mode(0o700).create(&draft))
        .with_context(|| format!("cannot write in {}", parent.display()))?;
    let outcome = async {
        fill(source, &draft).await?;
        expect_absent(&target)?;
        fs::rename(&draft, &target)?;
        anyhow::Ok(directory::sync(parent)?)
    };
    outcome.await.inspect_err(|_| {
        let _ = fs::remove_dir_all(&draft);
    })?;
    output::line(&format!("Backed up to {}", target.display()))
}

fn expect_absent(target: &Path) -> anyhow::Result<()> {
    let absent = target.symlink_metadata().is_err();
    ensure!(absent, "{} exists already", target.display());
    Ok(())
}

async fn fill(source: &Path, draft: &Path) -> anyhow::Result<()> {
    let store = StoreFile::open(source);
    let log = LogFile::open(source);
    for _ in 0..ATTEMPTS {
        let started_at = Utc::now().to_rfc3339_opts(SecondsFormat::Millis, true);
        if snapshot(&store, &log, draft).await? {
            store.close().await;
            log.close().await;
            return Manifest::write(draft, started_at).await;
        }
        output::tell("An event type changed during the copy; starting again.");
        for name in [StoreFile::NAME, LogFile::NAME] {
            fs::remove_file(draft.join(name))?;
        }
    }
    bail!("event types were changed or deleted during each of {ATTEMPTS} attempts")
}

/// False if the two copies may not belong together.
async fn snapshot(store: &StoreFile, log: &LogFile, draft: &Path) -> anyhow::Result<bool> {
    // The store first: the log only grows, so it then has all that a cursor has passed.
    (store.snapshot(draft).await).context("cannot copy the store")?;
    (log.snapshot(draft).await).context("cannot copy the log")?;
    let now = store.topics().await?;

    let copy = StoreFile::open(draft);
    let owned = copy.topics().await?;
    copy.close().await;
    if !owned.is_subset(&now) {
        return Ok(false);
    }
    // Event types that were created in between may have left their topics in the log's copy.
    let newer = Vec::from_iter(now.difference(&owned).map(|(topic, _)| topic.clone()));
    StoreFile::plan_removals(draft, &newer).await?;
    Ok(true)
}
