//! Where a relay keeps the events that its target refuses.

use anyhow::Context;
use rioni_model::replica::Record;
use rioni_terminal::exit::Usage;
use serde_json::json;
use tokio::{fs::File, io::AsyncWriteExt, sync::Mutex};

use crate::endpoint::{
    flags::{ToAccess, address},
    writer::JsonWriter,
};

pub struct Parking(Mutex<Place>);

enum Place {
    File(File),
    Endpoint(JsonWriter),
}

impl Parking {
    pub async fn open(place: &str, access: &ToAccess) -> anyhow::Result<Self> {
        let place = if place.contains("://") {
            Place::Endpoint(
                JsonWriter::open(access.endpoint(&address(place).map_err(Usage)?)?).await?,
            )
        } else {
            let file = File::options().create(true).append(true).open(place).await;
            Place::File(file.with_context(|| format!("cannot open --park {place}"))?)
        };
        Ok(Self(Mutex::new(place)))
    }

    /// Returns once the event is durable there.
    pub async fn park(
        &self,
        source: &str,
        partition: u32,
        record: &Record,
        cause: &str,
    ) -> anyhow::Result<()> {
        let offset = record.offset.to_string();
        let line = json!({"source": source, "partition": partition.to_string(), "offset": offset, "cause": cause, "record": record}).to_string();
        let parked = async {
            match &mut *self.0.lock().await {
                Place::File(file) => {
                    file.write_all(format!("{line}\n").as_bytes()).await?;
                    file.flush().await?;
                    Ok(file.sync_data().await?)
                }
                Place::Endpoint(writer) => writer.send(&[line]).await,
            }
        };
        (parked.await).with_context(|| {
            format!("cannot park the event at partition {partition}, offset {offset}")
        })
    }
}
