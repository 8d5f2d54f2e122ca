//! Filters on the low-level stream.

use crate::support::*;

on_both_backends!(
    sends_what_matches_and_moves_past_the_rest,
    tells_of_events_on_which_the_filter_fails,
    times_are_read_in_utc_unless_a_zone_is_given,
);

async fn filtered(events: &EventType, filter: &str, query: &str) -> Stream {
    let call = events.get(&format!("/events?from=begin&{query}"));
    call.query("filter", filter).stream().await
}

async fn sends_what_matches_and_moves_past_the_rest(backend: Backend) {
    let node = backend.start(&[]).await;
    let orders = node.create(undefined("orders")).await;
    let totals = [json!(19.95), json!(150), json!(100), json!(1e3), json!(5)];
    let events = (0..).zip(totals);
    orders
        .publish(events.map(|(n, total)| json!({"n": n, "total": total})))
        .await;

    // The limit counts what is sent, and its cursor passes nothing that would have matched.
    let limited = filtered(&orders, "event.total > 100", "stream_limit=1").await;
    let [only] = &limited.rest().await[..] else {
        panic!("expected one batch");
    };
    assert_eq!((only.offset, only.numbers()), (1, vec![1]));

    let mut stream = filtered(&orders, "event.total > 100", "batch_flush_timeout=1").await;
    for expected in [1, 3] {
        assert_eq!(stream.next_event().await.number(), expected);
    }
    let keep_alive = stream.next().await;
    assert_eq!(keep_alive.json(), json!({"cursor": cursor(0, &offset(4))}));
}

async fn tells_of_events_on_which_the_filter_fails(backend: Backend) {
    let node = backend.start(&[]).await;
    let orders = node.create(undefined("orders")).await;
    let events = [json!({}), json!({"n": "secret"}), json!({"n": 2})];
    orders.publish(events).await;
    orders.publish([json!({"n": 3}), json!({})]).await;

    let mut stream = filtered(&orders, "event.n > 0", "batch_flush_timeout=1").await;
    let mut lines = Vec::new();
    while lines.last().is_none_or(|last: &Batch| last.offset < 4) {
        lines.push(stream.next().await);
    }
    let numbers: Vec<_> = lines.iter().flat_map(Batch::numbers).collect();
    assert_eq!(numbers, [2, 3]);
    let notes = lines
        .iter()
        .map(Batch::info)
        .filter(|note| !note.is_empty());
    let note = |count, last, cause| {
        let last = offset(last);
        format!("The filter failed on {count} event(s), last at offset {last}: {cause}")
    };
    assert_eq!(
        notes.collect::<Vec<_>>(),
        [
            note(2, 1, "\">\" does not apply to string and int"),
            note(1, 4, "no such member: \"n\"")
        ]
    );
    let metrics = node
        .get("/metrics")
        .header("accept", "text/plain;version=0.0.4")
        .await;
    let metrics = String::from_utf8_lossy(&metrics.body);
    let counted = "rioni_filter_failures_total{event_type=\"orders\"} 3";
    assert!(metrics.contains(counted), "{metrics}");
}

#[tokio::test]
async fn a_stream_that_ends_tells_how_far_it_has_filtered() {
    let mut node = Backend::Embedded.start(&[]).await;
    let orders = node.create(undefined("orders")).await;
    orders.publish(numbered(0..5)).await;
    let mut stream = filtered(&orders, "event.n == 0", "batch_flush_timeout=3600").await;
    assert_eq!(stream.next().await.offset, 0);
    let (rest, ()) = tokio::join!(stream.rest(), node.terminate());
    let lines: Vec<_> = rest.iter().map(Batch::json).collect();
    assert_eq!(lines, [json!({"cursor": cursor(0, &offset(4))})]);
}

#[tokio::test]
async fn a_bad_filter_is_refused_with_its_cause() {
    let node = Backend::Embedded.start(&[]).await;
    let orders = node.create(undefined("orders")).await;
    for (filter, cause) in [
        ("event.n >", "\"filter\" is not valid CEL at line 1"),
        ("n > 1", "unknown variable \"n\""),
        ("event.n + 1", "true or false"),
        (&"(".repeat(4000), "too deeply"),
        (&"1+".repeat(3000), "the limit is 4096"),
    ] {
        let reply = orders.get("/events").query("filter", filter).await;
        reply.refused(422, cause);
    }
}

async fn times_are_read_in_utc_unless_a_zone_is_given(backend: Backend) {
    let node = backend.start(&[]).await;
    let orders = node.create(undefined("orders")).await;
    orders
        .publish([json!({"n": 0, "at": "2026-01-01T01:00:00.25+05:30", "took": "1h30"})])
        .await;
    for filter in [
        "timestamp('2026-01-01T01:00:00+05:00').getHours() == 20",
        "[timestamp(event.at)].all(t, [t.getFullYear(), t.getMonth(), t.getDate()] == [2025, 11, 31])",
        "[timestamp(event.at)].all(t, [t.getDayOfYear(), t.getDayOfMonth(), t.getDayOfWeek()] == [364, 30, 3])",
        "[timestamp(event.at)].all(t, [t.getHours(), t.getMinutes(), t.getMilliseconds()] == [19, 30, 250])",
        "(timestamp(event.at) + duration('1h')).getHours() == 20",
        "timestamp(event.at).getHours('+05:30') == 1 && timestamp(event.at).getHours('Asia/Tokyo') == 4",
        "string(timestamp(event.at)) == '2025-12-31T19:30:00.25Z'",
        "timestamp('2016-12-31T23:59:60.5Z').getMilliseconds() == 500",
        "type(timestamp(event.at)) == google.protobuf.Timestamp",
        "type(duration(duration('0'))) == google.protobuf.Duration",
        "duration('61.5s').getMilliseconds() == 500 && duration('-61.5s').getSeconds() == -61",
        "duration('1.001s') == duration('1001ms') && duration('+.5h1.m') == duration('31min')",
        "string(duration('-9000000000.000000001s')) == '-9000000000.000000001s'",
        "duration('1µs') == duration('1us') && duration('1us') == duration('1000ns')",
    ] {
        let mut stream = filtered(&orders, filter, "batch_flush_timeout=1").await;
        let batch = stream.next().await;
        assert_eq!(batch.numbers(), [0], "{filter}: {}", batch.line);
    }

    for text in [
        "1h30",
        "1month",
        "1h-5m",
        "1e3s",
        "1.2.3s",
        ".s",
        "",
        "1d",
        "9999999999h",
    ] {
        let filter = format!("duration('{text}') > duration('0')");
        let call = orders.get("/events").query("filter", &filter);
        call.await.refused(422, "not a valid duration");
    }
    let filter = "duration(event.took) > duration('0')";
    let mut stream = filtered(&orders, filter, "batch_flush_timeout=1").await;
    let info = stream.next().await.info();
    assert!(info.contains("duration() cannot use"), "{info}");
}
