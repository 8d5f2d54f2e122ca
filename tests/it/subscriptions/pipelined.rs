//! Commits of one partition that do not wait for each other.

use futures_util::future::join_all;

use super::*;

on_both_backends!(each_offset_is_committed_at_most_once_and_the_highest_stays);

async fn each_offset_is_committed_at_most_once_and_the_highest_stays(backend: Backend) {
    let node = backend.start(&[]).await;
    filled(&node, "orders", 1, 40).await;
    let subscription = node.subscribe(&["orders"]).await;
    let consumer = subscription.stream("max_uncommitted_events=40").await;

    let commit = |n: i64| {
        let cursors = [commit_cursor("orders", 0, n / 2)];
        subscription
            .try_commit(&consumer.id, &cursors)
            .into_future()
    };
    let replies = join_all((0..80).map(commit)).await;

    let statuses = Vec::from_iter(replies.iter().map(|reply| reply.status));
    for twins in statuses.chunks(2) {
        assert!(
            matches!(twins, [200, 200 | 204] | [204, 200]),
            "{statuses:?}"
        );
    }
    assert!(statuses[78..].contains(&204), "{statuses:?}");
    assert_eq!(subscription.committed().await, [39]);
}
