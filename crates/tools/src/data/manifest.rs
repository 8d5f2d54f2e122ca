//! What a backup says about itself. Every later release reads this.

use std::{
    fs::File,
    io::{self, Read},
    path::Path,
};

use anyhow::{Context, ensure};
use aws_lc_rs::digest;
use rioni_log::LogFile;
use rioni_store::StoreFile;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::directory::{self, Formats};

const NAME: &str = "manifest.json";
const FORMAT: u64 = 1;
const MAX_BYTES: u64 = 64 * 1024;

#[derive(Serialize, Deserialize)]
pub struct Manifest {
    format: u64,
    rioni: String,
    pub started_at: String,
    formats: Formats,
    store: Content,
    log: Content,
}

#[derive(PartialEq, Serialize, Deserialize)]
struct Content {
    bytes: u64,
    sha256: String,
}

impl Manifest {
    /// Describes the two files in the directory, and syncs all three.
    pub async fn write(backup: &Path, started_at: String) -> anyhow::Result<()> {
        let manifest = Self {
            format: FORMAT,
            rioni: env!("CARGO_PKG_VERSION").to_owned(),
            started_at,
            formats: Formats::check(backup).await?,
            store: Content::of(&backup.join(StoreFile::NAME))?,
            log: Content::of(&backup.join(LogFile::NAME))?,
        };
        for name in [StoreFile::NAME, LogFile::NAME] {
            directory::sync(&backup.join(name))?;
        }
        let text = serde_json::to_string_pretty(&manifest)?;
        Ok(directory::write_mark(backup, NAME, &text)?)
    }

    pub fn read(backup: &Path) -> anyhow::Result<Self> {
        let damaged = || format!("its {NAME} is damaged");
        let file = File::open(backup.join(NAME)).with_context(|| format!("cannot open {NAME}"))?;
        let text = io::read_to_string(file.take(MAX_BYTES)).with_context(damaged)?;
        let json: Value = serde_json::from_str(&text).with_context(damaged)?;
        let format = json["format"].as_u64().with_context(damaged)?;
        ensure!(
            format <= FORMAT,
            "it has format {format}, from a newer Rioni"
        );
        let manifest: Self = serde_json::from_value(json).with_context(damaged)?;
        manifest.formats.expect_known()?;
        Ok(manifest)
    }

    pub fn check_files(&self, directory: &Path) -> anyhow::Result<()> {
        for (name, content) in [(StoreFile::NAME, &self.store), (LogFile::NAME, &self.log)] {
            ensure!(
                Content::of(&directory.join(name))? == *content,
                "the backup is damaged: {name} does not match its checksum"
            );
        }
        Ok(())
    }
}

impl Content {
    fn of(path: &Path) -> io::Result<Self> {
        let (mut file, mut buffer) = (File::open(path)?, vec![0; 1 << 20]);
        let (mut hasher, mut bytes) = (digest::Context::new(&digest::SHA256), 0);
        while let count @ 1.. = file.read(&mut buffer)? {
            hasher.update(&buffer[..count]);
            bytes += count as u64;
        }
        let hash = hasher.finish();
        let sha256 = hash.as_ref().iter().map(|b| format!("{b:02x}")).collect();
        Ok(Self { bytes, sha256 })
    }
}
