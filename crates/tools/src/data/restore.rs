//! `rioni restore`: a backup becomes a data directory.

use std::{
    fs::{self, File},
    io,
    path::Path,
};

use anyhow::{Context, ensure};
use rioni_log::LogFile;
use rioni_store::StoreFile;
use rioni_terminal::output;

use super::{
    directory::{self, LOCK, RESTORING},
    manifest::Manifest,
};

const FILES: [&str; 2] = [StoreFile::NAME, LogFile::NAME];

pub fn restore(source: &Path, target: &Path) -> anyhow::Result<()> {
    let cannot_restore = || format!("cannot restore {}", source.display());
    let manifest = Manifest::read(source).with_context(cannot_restore)?;
    let _lock = take(target).with_context(|| directory::cannot_use(target))?;

    // The directory may be a mount point, so it cannot be renamed into place. A mark stands in.
    File::create(target.join(RESTORING))?;
    directory::sync(target)?;
    let outcome = copy(source, target).and_then(|()| manifest.check_files(target));
    if outcome.is_err() {
        for file in FILES.map(|name| target.join(name)) {
            if file.exists() {
                fs::remove_file(file)?;
            }
        }
    }
    directory::sync(target)?;
    fs::remove_file(target.join(RESTORING))?;
    directory::sync(target)?;
    outcome.with_context(cannot_restore)?;
    let (time, target) = (manifest.started_at, target.display());
    output::line(&format!("Restored the backup of {time} to {target}"))
}

fn take(target: &Path) -> anyhow::Result<File> {
    // Before, to leave no lock among others' files; and after, since a server may have been quicker.
    if target.exists() {
        expect_empty(target)?;
    }
    let lock = directory::lock(target)?;
    expect_empty(target)?;
    Ok(lock)
}

fn expect_empty(target: &Path) -> anyhow::Result<()> {
    let unfinished = target.join(RESTORING).exists();
    for entry in fs::read_dir(target)? {
        let name = entry?.file_name();
        let among = |names: &[&str]| names.iter().any(|known| name == *known);
        ensure!(
            among(&[LOCK, RESTORING, "lost+found"]) || (unfinished && among(&FILES)),
            "it is not empty"
        );
    }
    Ok(())
}

fn copy(source: &Path, target: &Path) -> anyhow::Result<()> {
    for name in FILES {
        // Not `fs::copy`: a backup that was made read-only must not pass that on.
        let copied = File::open(source.join(name)).and_then(|mut from| {
            let mut to = File::create(target.join(name))?;
            io::copy(&mut from, &mut to)?;
            to.sync_all()
        });
        copied.with_context(|| format!("cannot copy {name}"))?;
    }
    Ok(())
}
