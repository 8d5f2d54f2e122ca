//! A data directory: its lock, its marks and its formats.

use std::{
    fs::{self, File, TryLockError},
    io::{self, Write},
    path::Path,
};

use anyhow::{Context, bail, ensure};
use rioni_log::LogFile;
use rioni_store::StoreFile;
use serde::{Deserialize, Serialize};

pub const LOCK: &str = "lock";
/// Names the attempt that copied the directory to Kafka and Postgres.
pub const MOVED: &str = "moved";
/// There while a restore is under way.
pub const RESTORING: &str = "restoring";

/// The number of each file's last migration.
#[derive(Default, Serialize, Deserialize)]
pub struct Formats {
    store: i64,
    log: i64,
}

impl Formats {
    /// Changes neither file, and refuses a newer format in either.
    pub async fn check(directory: &Path) -> anyhow::Result<Self> {
        // With a rollback journal, a file died in its first opening and needs a writer to mend it.
        let readable = |name: &str| {
            directory.join(name).exists() && !directory.join(format!("{name}-journal")).exists()
        };
        let cannot_open = |name| format!("cannot open {}", directory.join(name).display());
        let mut formats = Self::default();
        if readable(StoreFile::NAME) {
            let store = StoreFile::open(directory);
            let format = store.format().await;
            store.close().await;
            formats.store = format.with_context(|| cannot_open(StoreFile::NAME))?;
        }
        if readable(LogFile::NAME) {
            let log = LogFile::open(directory);
            let format = log.format().await;
            log.close().await;
            formats.log = format.with_context(|| cannot_open(LogFile::NAME))?;
        }
        formats.expect_known()?;
        Ok(formats)
    }

    pub fn expect_known(&self) -> anyhow::Result<()> {
        for (part, format, newest) in [
            ("store", self.store, StoreFile::newest_format()),
            ("log", self.log, LogFile::newest_format()),
        ] {
            ensure!(
                format <= newest,
                "the {part} has format {format}, from a newer Rioni (this one knows up to \
                 {newest}); it was left untouched"
            );
        }
        Ok(())
    }
}

pub fn cannot_use(directory: &Path) -> String {
    format!("cannot use the data directory {}", directory.display())
}

/// Creates the directory if need be.
pub fn lock(directory: &Path) -> anyhow::Result<File> {
    fs::create_dir_all(directory)?;
    let file = File::create(directory.join(LOCK))?;
    match file.try_lock() {
        Ok(()) => Ok(file),
        Err(TryLockError::WouldBlock) => {
            bail!("it is locked by another Rioni process; several nodes need Kafka and Postgres")
        }
        Err(TryLockError::Error(error)) => Err(error.into()),
    }
}

/// Refuses a directory that has moved, is half restored or has a newer format.
pub async fn expect_usable(directory: &Path) -> anyhow::Result<()> {
    ensure!(
        !directory.join(MOVED).exists(),
        "it has moved to Kafka and Postgres; serve those, with --kafka-brokers and --database-url"
    );
    ensure!(
        !directory.join(RESTORING).exists(),
        "a restore into it has not finished; run `rioni restore` again"
    );
    Formats::check(directory).await.map(drop)
}

pub fn expect_data(directory: &Path) -> anyhow::Result<()> {
    for name in [StoreFile::NAME, LogFile::NAME] {
        ensure!(directory.join(name).is_file(), "it has no {name}");
    }
    Ok(())
}

pub fn read_mark(directory: &Path, name: &str) -> io::Result<Option<String>> {
    match fs::read_to_string(directory.join(name)) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(None),
        text => Ok(Some(text?.trim().to_owned())),
    }
}

/// After a crash, the file is there whole or not at all.
pub fn write_mark(directory: &Path, name: &str, text: &str) -> io::Result<()> {
    let draft = directory.join(format!("{name}.new"));
    let mut file = File::create(&draft)?;
    writeln!(file, "{text}")?;
    file.sync_all()?;
    fs::rename(draft, directory.join(name))?;
    sync(directory)
}

pub fn sync(path: &Path) -> io::Result<()> {
    File::open(path)?.sync_all()
}
