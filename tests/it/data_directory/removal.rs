//! A topic is removed only on a record that says so, never because its timeline was not found.

use super::*;

on_both_backends!(only_a_record_removes_a_topic);

async fn run_in_store(backend: Backend, storage: &Storage, statements: &str) {
    match backend {
        Backend::Embedded => {
            run_in_sqlite(&storage.directory().join("store.sqlite"), statements).await
        }
        Backend::Kafka => {
            let statements = sqlx::raw_sql(AssertSqlSafe(statements));
            statements
                .execute(&mut postgres(storage).await)
                .await
                .unwrap();
        }
    }
}

async fn only_a_record_removes_a_topic(backend: Backend) {
    let mut node = backend.start(&[]).await;
    // An event type's name, how many events it has, its overdue chore, and whether its topic stays.
    let cases = [
        ("changed", 3, "configure", true),
        ("adopted", 3, "remove_if_empty", true),
        ("unused", 0, "remove_if_empty", false),
        ("deleted", 3, "remove", false),
    ];
    let mut chores = String::new();
    for (name, events, intent, _) in cases {
        let event_type = node.create(undefined(name)).await;
        event_type.publish(numbered(0..events)).await;
        chores += &format!(
            "INSERT INTO topic_chores (topic, due_at, intent, partition_count)
             SELECT topic, 0, '{intent}', 1 FROM timelines WHERE event_type = '{name}';"
        );
    }
    node.terminate().await;
    let storage = node.storage().clone();
    let hide = "UPDATE timelines SET topic = 'hidden' || topic WHERE event_type NOT LIKE 'nakadi%'";
    run_in_store(backend, &storage, &format!("{chores} {hide}")).await;

    node.restart().await;
    eventually("the chores", async || {
        let log = node.process().stderr();
        log.matches("left alone").count() == 2 && log.matches("removed a topic").count() == 2
    })
    .await;
    node.terminate().await;
    let show = "UPDATE timelines SET topic = substr(topic, 7) WHERE topic LIKE 'hidden%'";
    run_in_store(backend, &storage, show).await;

    node.restart().await;
    for (name, events, _, stays) in cases {
        let event_type = node.event_type(name);
        if stays {
            assert_eq!(event_type.read_numbers().await, Vec::from_iter(0..events));
        } else {
            let reply = event_type.try_publish(numbered(0..1)).await;
            reply.refused(503, "topic is missing");
        }
    }
}
