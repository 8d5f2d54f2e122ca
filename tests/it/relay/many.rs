//! One relay for many event types.

use super::*;

fn site(api: &Api) -> String {
    format!("http://{}", api.address())
}

async fn names(api: &Api) -> Vec<String> {
    let all = api.get("/event-types").await.ok();
    let names = all
        .as_array()
        .unwrap()
        .iter()
        .map(|it| it["name"].as_str().unwrap().to_owned());
    let mut names = Vec::from_iter(names.filter(|name| !name.starts_with("nakadi.")));
    names.sort();
    names
}

#[tokio::test]
async fn the_selected_types_are_copied_and_a_new_one_from_its_first_event() {
    let (east, west) = two_nodes().await;
    for name in ["order.placed", "order.test", "users", "other"] {
        east.create(user_partitioned(name, 2))
            .await
            .publish(spread(0..4, 2))
            .await;
    }
    let flags =
        format!("--create --start=end --event-type=order.*,users --except=*.test {METRICS}");
    let mut running = relay(&site(&east), &site(&west), &flags);
    for name in ["order.placed", "users"] {
        until_metric(
            &running,
            &format!("backlog_events{{event_type=\"{name}\"}}"),
            |it| it == 0.0,
        )
        .await;
        east.event_type(name).publish(spread(4..6, 2)).await;
        until_written(&west.event_type(name), 2).await;
        assert_eq!(west.event_type(name).read_numbers().await, [4, 5]);
    }

    let new = east.create(user_partitioned("order.paid", 3)).await;
    new.publish(spread(0..9, 3)).await;
    until_equal(&new, &west.event_type("order.paid")).await;
    assert_eq!(names(&west).await, ["order.paid", "order.placed", "users"]);

    running.signal("TERM");
    assert!(
        running.exit_status().await.success(),
        "{}",
        running.stderr()
    );
}

#[tokio::test]
async fn it_goes_on_where_a_relay_of_one_type_has_stopped() {
    let (east, west) = two_nodes().await;
    let orders = east.create(user_partitioned("orders", 2)).await;
    orders.publish(spread(0..4, 2)).await;
    once(&url(&east, "orders"), &url(&west, "orders"), "--create")
        .await
        .ok();
    orders.publish(spread(4..8, 2)).await;
    once(&site(&east), &site(&west), "--create --event-type=*")
        .await
        .ok();
    until_equal(&orders, &west.event_type("orders")).await;
}

#[tokio::test]
async fn a_type_that_fails_stops_no_other_and_goes_on_once_it_is_mended() {
    let (east, west) = two_nodes().await;
    let [bad, good] = [
        east.create(undefined("bad")).await,
        east.create(undefined("good")).await,
    ];
    let strict = undefined("bad").with_schema(json!({"required": ["missing"]}));
    let strict = west
        .create(strict.with(json!({"compatibility_mode": "none"})))
        .await;
    bad.publish(numbered(0..2)).await;
    good.publish(numbered(0..2)).await;
    let (from, to, flags) = (site(&east), site(&west), "--create --event-type=*");

    once(&from, &to, flags)
        .await
        .failed(3, &["event type bad", "partition 0"]);
    assert_eq!(west.event_type("good").read_numbers().await, [0, 1]);

    let running = relay(&from, &to, &format!("{flags} {METRICS}"));
    until_metric(&running, "stopped{event_type=\"bad\"}", |it| it == 1.0).await;
    good.publish(numbered(2..4)).await;
    until_equal(&good, &west.event_type("good")).await;
    strict
        .put(&undefined("bad").with(json!({"compatibility_mode": "none"})))
        .await
        .expect(200);
    until_equal(&bad, &strict).await;
    until_metric(&running, "stopped{event_type=\"bad\"}", |it| it == 0.0).await;
}

#[tokio::test]
async fn a_wrong_selection_is_an_error_before_anything_is_made() {
    let (east, west) = two_nodes().await;
    east.create(undefined("orders")).await;
    let (from, to) = (site(&east), site(&west));
    for (from, flags, code, cause) in [
        (&from, "--event-type=orders,odrers", 4, "odrers"),
        (&from, "--event-type=user.*", 4, "no event type"),
        (&from, "--event-type=^order.+", 2, "* stands for"),
        (&from, "--name=a", 2, "--event-type"),
        (&url(&east, "orders"), "--event-type=*", 2, "URLs alone"),
    ] {
        once(from, &to, &format!("--create {flags}"))
            .await
            .failed(code, &[cause]);
    }
    assert_eq!(names(&west).await, [""; 0]);
}
