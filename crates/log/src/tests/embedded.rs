//! What only the embedded log does.

use sqlx::sqlite::SqliteConnectOptions;
use sqlx::{ConnectOptions, Connection};

use super::*;

impl Fixture {
    fn file(&self) -> std::path::PathBuf {
        self.data_dir.as_ref().unwrap().path().join("log.sqlite")
    }

    async fn close_and_edit(&self, statement: &'static str) {
        self.log.close().await;
        let options = SqliteConnectOptions::new().filename(self.file());
        let mut connection = options.connect().await.unwrap();
        let edit = sqlx::query(statement).execute(&mut connection).await;
        assert_eq!(edit.unwrap().rows_affected(), 1);
        connection.close().await.unwrap();
    }
}

#[tokio::test]
async fn a_damaged_batch_is_reported_and_its_neighbours_are_served() {
    let mut f = Fixture::embedded().await;
    f.create(1, KEEP).await;
    for value in ["first", "precious", "last"] {
        f.append(vec![keyed("key", Some(value))]).await;
    }
    f.log.close().await;
    let mut file = std::fs::read(f.file()).unwrap();
    let at = memchr::memmem::find(&file, b"precious").unwrap();
    file[at] ^= 1;
    std::fs::write(f.file(), file).unwrap();
    f.restart().await;

    let mut reader = f.reader(0, 0);
    assert_eq!(reader.next(4096).await.unwrap().next, 1);
    assert!(matches!(reader.next(4096).await, Err(LogError::Damaged(_))));
    assert_eq!(f.read(0, 2..3).await.len(), 1);
}

#[tokio::test]
async fn a_file_from_a_newer_version_is_refused() {
    let f = Fixture::embedded().await;
    f.close_and_edit(
        "INSERT INTO _sqlx_migrations (version, description, success, checksum, execution_time)
         VALUES (9999, 'future', true, x'00', 0)",
    )
    .await;
    let opened = open_embedded(f.file().parent().unwrap(), settings()).await;
    let message = opened.err().unwrap().to_string();
    assert!(message.contains("newer version of Rioni"), "{message}");
}

#[tokio::test]
async fn append_times_do_not_follow_the_clock_back() {
    let mut f = Fixture::embedded().await;
    f.create(1, KEEP).await;
    (f.close_and_edit("UPDATE partitions SET appended_at_ms = 9000000000000")).await;
    f.restart().await;
    f.append(numbered(0, 0..1)).await;
    assert_eq!(f.read(0, 0..1).await[0].appended_at_ms, 9_000_000_000_000);
}

#[tokio::test]
async fn a_deleted_topic_gives_its_space_back() {
    let f = Fixture::embedded().await;
    f.create(1, KEEP).await;
    f.append(numbered(0, 0..200_000)).await;
    let file_bytes = || f.file().metadata().unwrap().len();
    assert!(file_bytes() > 40_000_000);

    f.log.delete_topic(&f.topic).await.unwrap();
    within_deadline(eventually(async || file_bytes() < 2_000_000)).await;
}

#[tokio::test]
async fn a_reader_passes_a_gap_at_the_end_of_a_partition() {
    let f = Fixture::embedded().await;
    let compact = true;
    f.create(1, TopicPolicy { compact, ..KEEP }).await;
    (f.append(vec![keyed("a", Some("1")), keyed("a", None)])).await;
    within_deadline(eventually(async || f.read(0, 0..2).await.is_empty())).await;
    assert_eq!(f.bounds(0).await, Bounds { first: 0, end: 2 });
}

#[tokio::test]
async fn checkpoints_run_beside_the_writer_and_the_write_ahead_log_stays_short() {
    let mut f = Fixture::embedded().await;
    f.create(1, KEEP).await;
    let value = "x".repeat(512 << 10);
    let append_mib = async |count| {
        for _ in 0..count {
            f.append(vec![keyed("a", Some(&value)), keyed("b", Some(&value))])
                .await;
        }
    };
    let mib = |extension| {
        std::fs::metadata(f.file().with_extension(extension))
            .unwrap()
            .len()
            >> 20
    };
    // Less than SQLite's own checkpoint waits for.
    append_mib(12).await;
    eventually(async || mib("sqlite") >= 8).await;
    append_mib(138).await;
    assert!(mib("sqlite-wal") < 100, "{}", mib("sqlite-wal"));
    f.restart().await;
    assert_eq!(f.read(0, 0..300).await.len(), 300);
}
