//! Partitions, and arithmetic on cursors.

use crate::support::*;

on_both_backends!(describes_partitions, computes_distances_lag_and_shifts);

/// Ten events in partition 0, and none in the others.
async fn ten_orders(node: &Node, partitions: u32) -> EventType {
    let orders = node.create(user_partitioned("orders", partitions)).await;
    orders.publish((0..10).map(|n| event_in(0, n))).await;
    orders
}

fn partition(name: u32, newest: i64) -> Value {
    json!({
        "partition": name.to_string(),
        "oldest_available_offset": offset(0),
        "newest_available_offset": offset(newest),
    })
}

fn lagging(name: u32, newest: i64, unconsumed: i64) -> Value {
    partition(name, newest).with(json!({"unconsumed_events": unconsumed}))
}

async fn describes_partitions(backend: Backend) {
    let node = backend.start(&[]).await;
    let orders = ten_orders(&node, 11).await;
    let mut expected: Vec<_> = (0..11).map(|name| partition(name, -1)).collect();
    expected[0] = partition(0, 9);
    let with_cursors = |cursors: &str| orders.get("/partitions").query("cursors", cursors);

    for call in [
        orders.get("/partitions"),
        with_cursors(""),
        with_cursors("[]"),
    ] {
        assert_eq!(call.await.ok(), json!(expected));
    }
    let listed = with_cursors(&json!([cursor(0, &offset(3))]).to_string())
        .await
        .ok();
    let listed = listed.as_array().unwrap();
    assert!(
        listed.len() == 11 && listed.contains(&lagging(0, 9, 6)),
        "{listed:?}"
    );
    assert!(
        expected[1..].iter().all(|other| listed.contains(other)),
        "{listed:?}"
    );
    for cursors in [
        json!("nonsense"),
        json!([{"partition": "0"}]),
        json!([cursor(11, "0")]),
        json!([cursor(0, "LAST")]),
        json!([cursor(0, "0"), cursor(0, "1")]),
    ] {
        with_cursors(&cursors.to_string()).await.problem(422);
    }

    assert_eq!(orders.get("/partitions/10").await.ok(), partition(10, -1));
    assert_eq!(
        orders.get("/partitions/0?consumed_offset=BEGIN").await.ok(),
        lagging(0, 9, 10)
    );
    for (rest, status) in [
        ("11", 404),
        ("00", 404),
        ("11?consumed_offset=0", 422),
        ("0?consumed_offset=LAST", 422),
    ] {
        orders
            .get(&format!("/partitions/{rest}"))
            .await
            .problem(status);
    }
}

async fn computes_distances_lag_and_shifts(backend: Backend) {
    let node = backend.start(&[]).await;
    let orders = ten_orders(&node, 2).await;
    let span = |from, to| json!({"initial_cursor": cursor(0, from), "final_cursor": cursor(0, to)});
    let distance = |from, to, n: i64| (span(from, to), span(from, to).with(json!({"distance": n})));
    let shift = |from, by: i64| cursor(0, from).with(json!({"shift": by}));
    let huge = "001-0001-99999999999999999999";

    let distances = vec![
        distance("BEGIN", "001-0001-000000000000000009", 10),
        distance("7", "001-0001-2", -5),
        distance("3", "100", 97),
    ];
    let bad_distances = vec![
        span("0", "LAST"),
        span("0", huge),
        span("0", "001-0002-0"),
        span("0", "0").with(json!({"final_cursor": cursor(1, "0")})),
        json!({"initial_cursor": cursor(2, "0"), "final_cursor": cursor(2, "0")}),
    ];
    let lags = vec![
        (cursor(1, "BEGIN"), lagging(1, -1, 0)),
        (cursor(0, "BEGIN"), lagging(0, 9, 10)),
        (cursor(0, &offset(9)), lagging(0, 9, 0)),
        (cursor(0, &offset(12)), lagging(0, 9, -3)),
    ];
    let bad_lags = vec![cursor(2, "0"), cursor(0, "LAST"), cursor(0, huge)];
    let shifts = vec![
        (shift("BEGIN", 0), cursor(0, &offset(-1))),
        (shift("BEGIN", 3), cursor(0, &offset(2))),
        (shift("5", -6), cursor(0, &offset(-1))),
        (shift("5", 100), cursor(0, &offset(105))),
        (cursor(0, "001-0001-4"), cursor(0, &offset(4))),
    ];
    let bad_shifts = vec![
        shift("5", -7),
        shift("5", i64::MAX),
        shift("BEGIN", i64::MIN),
        cursor(2, "0"),
    ];

    for (route, good, bad) in [
        ("/cursor-distances", distances, bad_distances),
        ("/cursors-lag", lags, bad_lags),
        ("/shifted-cursors", shifts, bad_shifts),
    ] {
        let (questions, answers): (Vec<_>, Vec<_>) = good.into_iter().unzip();
        assert_eq!(
            orders.post(route).json(&json!(questions)).await.ok(),
            json!(answers)
        );
        assert_eq!(orders.post(route).body("[]").await.ok(), json!([]));
        for question in bad {
            orders
                .post(route)
                .json(&json!([questions[0], question]))
                .await
                .problem(422);
        }
        for body in ["[{}]", "{}", "["] {
            orders.post(route).body(body).await.problem(400);
        }
    }
}
