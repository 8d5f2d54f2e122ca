//! `rioni backup` and `rioni restore`.

use std::cell::Cell;

use tempfile::TempDir;

use super::*;

fn with_path(verb: &str, storage: &Storage, path: &Path) -> Command {
    let mut command = on_directory(verb, storage.directory());
    command.arg(path);
    command
}

#[tokio::test]
async fn a_backup_under_load_has_all_that_was_acknowledged_and_no_cursor_ahead() {
    let node = Backend::Embedded.start(&[]).await;
    let orders = node.create(undefined("orders")).await;
    let billing = node.subscribe(&["orders"]).await;
    let (acknowledged, committed) = (Cell::new(0), Cell::new(-1));
    let shelf = TempDir::new().unwrap();

    // The cursor stays right behind the newest event, so a log older than its store would show.
    let load = async {
        let mut consumer = billing.stream("batch_limit=5").await;
        loop {
            let next = acknowledged.get();
            orders.publish(numbered(next..next + 5)).await;
            acknowledged.set(next + 5);
            committed.set(*consumer.consume(5).await.last().unwrap());
        }
    };
    let creations = async {
        for number in 0.. {
            let fresh = node.create(undefined(&format!("fresh.n{number}"))).await;
            fresh.publish(numbered(0..1)).await;
            let seen = acknowledged.get();
            eventually("more load", async || acknowledged.get() > seen + 10).await;
        }
    };
    let backups = async {
        let mut taken = Vec::new();
        for number in 1..=3 {
            eventually("load", async || acknowledged.get() > 50 * number).await;
            let target = shelf.path().join(number.to_string());
            let before = (acknowledged.get(), committed.get());
            succeeds(&mut with_path("backup", node.storage(), &target)).await;
            taken.push((target, before));
        }
        taken
    };
    let taken = tokio::select! {
        taken = backups => taken,
        () = load => unreachable!(),
        () = creations => unreachable!(),
    };

    for (backup, (acknowledged, committed)) in taken {
        let storage = Backend::Embedded.storage().await;
        succeeds(&mut with_path("restore", &storage, &backup)).await;
        let restored = storage.start(&[]).await;
        let orders = restored.event_type("orders");
        let numbers = orders.read_numbers().await;
        let end = numbers.len() as i64;
        assert!(end >= acknowledged, "{end} of {acknowledged}");
        assert_eq!(numbers, Vec::from_iter(0..end));
        let billing = restored.subscription(&billing.id);
        let cursor = billing.committed().await[0];
        assert!((committed..end).contains(&cursor), "{cursor} of {end}");
        orders.publish(numbered(end..end + 1)).await;
        assert_eq!(billing.stream("").await.consume(1).await[0], cursor + 1);
        for listed in restored.get("/event-types").await.ok().as_array().unwrap() {
            let event_type = restored.event_type(listed["name"].as_str().unwrap());
            assert!(!event_type.bounds().await.is_empty());
        }
    }
}

#[tokio::test]
async fn nothing_is_overwritten_and_nothing_is_left_half_done() {
    let mut node = Backend::Embedded.start(&[]).await;
    let orders = node.create(undefined("orders")).await;
    orders.publish(numbered(0..3)).await;
    node.kill();
    let shelf = TempDir::new().unwrap();
    let (used, backup) = (node.storage(), &shelf.path().join("backup"));
    let fresh = Backend::Embedded.storage().await;
    fails(&mut with_path("backup", &fresh, backup), "no store.sqlite").await;
    succeeds(&mut with_path("backup", used, backup)).await;
    let (kept, original) = (contents(backup), contents(used.directory()));
    fails(&mut with_path("backup", used, backup), "exists already").await;
    fails(&mut with_path("restore", used, backup), "not empty").await;
    assert!(contents(backup) == kept && contents(used.directory()) == original);
    assert_eq!(fs::read_dir(shelf.path()).unwrap().count(), 1);

    let manifest: Value = serde_json::from_slice(&kept["manifest.json"]).unwrap();
    let changed = |members| manifest.with(members).to_string().into_bytes();
    let mut flipped = kept["log.sqlite"].clone();
    *flipped.last_mut().unwrap() ^= 1;
    let newer_store = json!({"formats": {"store": 9999, "log": 1}});
    for (name, bytes, cause) in [
        ("log.sqlite", flipped, "checksum"),
        ("manifest.json", b"{".to_vec(), "damaged"),
        (
            "manifest.json",
            changed(json!({"format": 2})),
            "newer Rioni",
        ),
        ("manifest.json", changed(newer_store), "newer Rioni"),
    ] {
        fs::write(backup.join(name), bytes).unwrap();
        fails(&mut with_path("restore", &fresh, backup), cause).await;
        assert!(contents(fresh.directory()).is_empty());
        fs::write(backup.join(name), &kept[name]).unwrap();
    }

    let lock = fs::File::create(fresh.directory().join("lock")).unwrap();
    lock.lock().unwrap();
    fails(&mut with_path("restore", &fresh, backup), "locked").await;
    lock.unlock().unwrap();

    // What a restore leaves when it is killed.
    fs::write(fresh.directory().join("restoring"), "").unwrap();
    fs::write(fresh.directory().join("store.sqlite"), "half").unwrap();
    fails(&mut fresh.serve_command(), "has not finished").await;
    succeeds(&mut with_path("restore", &fresh, backup)).await;
    let restored = fresh.start(&[]).await;
    assert_eq!(
        restored.event_type("orders").read_numbers().await,
        [0, 1, 2]
    );
}
