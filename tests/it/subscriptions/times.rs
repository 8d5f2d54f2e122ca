//! `END` and points in time, wherever an offset is accepted.

use chrono::{FixedOffset, SecondsFormat, TimeDelta, Utc};

use super::*;

on_both_backends!(end_and_times_serve_as_offsets);

/// A time after all that has been published, and before all that will be.
async fn moment() -> chrono::DateTime<Utc> {
    let step = TimeDelta::milliseconds(5);
    let moment = Utc::now() + step;
    eventually("the moment to pass", async || Utc::now() > moment + step).await;
    moment
}

async fn end_and_times_serve_as_offsets(backend: Backend) {
    let node = backend.start(&[]).await;
    let orders = filled(&node, "orders", 1, 2).await;
    let between = moment().await;
    orders.publish(events_in(0, 2..5)).await;
    let utc = between.to_rfc3339_opts(SecondsFormat::Millis, true);
    let zoned = between
        .with_timezone(&FixedOffset::east_opt(7200).unwrap())
        .to_rfc3339();

    let mut streams = Vec::new();
    for (text, after) in [
        ("END", 4),
        (&utc, 1),
        (&zoned, 1),
        ("2001-01-01T00:00:00Z", -1),
        ("1969-12-31T23:59:59.999Z", -1),
        ("9999-01-01T00:00:00Z", 4),
    ] {
        let cursors = [position("orders", 0, text)];
        let initial = node
            .subscribe_with(
                &["orders"],
                json!({"read_from": "cursors", "initial_cursors": cursors}),
            )
            .await;
        initial.reset(&[]).await;
        let reset = node.subscribe(&["orders"]).await;
        reset.reset(&cursors).await;
        let committed = node.subscribe(&["orders"]).await;
        let consumer = committed.stream("").await;
        let reply = committed
            .try_commit(
                &consumer.id,
                &[cursors[0].with(json!({"cursor_token": "any"}))],
            )
            .await;
        reply.expect(if after < 0 { 200 } else { 204 });
        for billing in [initial, reset, committed] {
            assert_eq!(billing.committed().await, [after], "{text}");
        }

        let lag = orders
            .get("/partitions/0")
            .query("consumed_offset", text)
            .await
            .ok();
        assert_eq!(lag["unconsumed_events"], 4 - after, "{text}");
        let lags = orders
            .post("/cursors-lag")
            .json(&json!([cursor(0, text)]))
            .await
            .ok();
        assert_eq!(lags, json!([lag]));
        let shifted = orders
            .post("/shifted-cursors")
            .json(&json!([cursor(0, text).with(json!({"shift": 1}))]))
            .await
            .ok();
        assert_eq!(shifted, json!([cursor(0, &offset(after + 1))]));
        let span = json!([{"initial_cursor": cursor(0, "BEGIN"), "final_cursor": cursor(0, text)}]);
        assert_eq!(
            orders.post("/cursor-distances").json(&span).await.ok()[0]["distance"],
            after + 1
        );
        streams.push((orders.stream_after(text, "").await, after + 1));
    }
    orders.publish(events_in(0, 5..6)).await;
    for (mut stream, first) in streams {
        assert_eq!(stream.next_event().await.number(), first);
    }

    // A client of Nakadi that lists subscriptions must not meet a new value of `read_from`.
    let billing = node
        .subscribe_with(&["orders"], json!({"read_from": utc}))
        .await;
    let definition = billing.get("").await.ok();
    assert_eq!(
        [&definition["read_from"], &definition["read_from_time"]],
        ["begin", &utc]
    );
    billing.put(&definition).await.expect(204);
    billing
        .put(
            &definition
                .without("read_from_time")
                .with(json!({"read_from": utc})),
        )
        .await
        .expect(204);
    assert_eq!(billing.stream("").await.consume(4).await, [2, 3, 4, 5]);

    for bad in ["2024-05-06", "2024-05-06T09:08:07", "2024-13-01T00:00:00Z"] {
        billing
            .try_reset(&[position("orders", 0, bad)])
            .await
            .problem(422);
        orders
            .try_stream_from(&json!([cursor(0, bad)]), "")
            .await
            .problem(412);
        node.post("/subscriptions")
            .json(&subscription(&["orders"]).with(json!({"read_from": bad})))
            .await
            .refused(400, "read_from");
    }
}
