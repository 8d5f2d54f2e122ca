//! `--idle` ends a command only once the server has got through the backlog.

use super::*;

on_both_backends!(
    a_backlog_that_a_filter_drops_is_not_idleness,
    others_events_are_waited_for_but_not_for_ever
);

async fn a_backlog_that_a_filter_drops_is_not_idleness(backend: Backend) {
    let node = backend.start(&[]).await;
    let orders = node.create(undefined("orders")).await;
    orders.publish(numbered(0..5000)).await;
    let wanted = "orders --from begin --filter event.n==4998";
    let queue = run(
        &node,
        &format!("subscription create {wanted} --group jobs --queue"),
    )
    .await;
    let commands = [
        format!("tail {wanted}"),
        format!("consume {wanted}"),
        format!("consume {}", queue.ok().trim_end()),
    ];
    let running = commands.map(|words| start(&node, &format!("{words} --idle 0")));
    for command in running {
        assert_eq!(command.end().await.ok(), lines(4998..4999));
    }
}

async fn others_events_are_waited_for_but_not_for_ever(backend: Backend) {
    let node = backend.start(&[]).await;
    let orders = node.create(undefined("orders")).await;
    let tag = format!("consumer_subscription_id={}", uuid::Uuid::new_v4());
    let hide = async |count| {
        let call = orders.try_publish(numbered(0..count));
        call.header("x-consumer-tag", &tag).await.expect(200);
    };
    hide(5000).await;
    orders.publish(numbered(7..8)).await;
    hide(1).await;
    let mut running = ["tail", "consume"]
        .map(|verb| start(&node, &format!("{verb} orders --from begin --idle 0")));
    eventually("both to end amid events for others", async || {
        hide(1).await;
        running.iter_mut().all(Running::has_ended)
    })
    .await;
    for command in running {
        assert_eq!(command.end().await.ok(), lines(7..8));
    }
}
