//! The owners of Avro events.

use super::*;
use crate::avro::{Codec, envelope, in_avro};

on_both_backends!(each_selector_finds_the_owner);

async fn each_selector_finds_the_owner(backend: Backend) {
    let site = Site::start_on(backend, &[]).await;
    let member = |team: &str| site.bearer_of(json!({"sub": "member", "groups": [team]}));
    let (north, south) = (member("north"), member("south"));
    let codec = Codec::fetch(&north, "publishing", 1).await;
    for (name, value, team, owner) in [
        ("static", Some("north"), "south", "south"),
        ("metadata", None, "south", "north"),
        ("path", Some("team"), "north", "south"),
    ] {
        let selector = json!({"type": name, "name": "team", "value": value});
        let plain = in_avro(business(name));
        let sales = north
            .create(plain.with(json!({"event_owner_selector": selector})))
            .await;
        let owned = [envelope(name, json!({"n": 0, "team": team}))
            .with_metadata(json!({"event_owner": owner}))];
        let unowned = [envelope(name, json!({"n": 1}))];
        codec.publish(&south.event_type(name), &owned).await.items();
        codec.publish(&sales, &owned).await.expect(200);
        if name != "static" {
            codec.publish(&sales, &unowned).await.items();
        }

        site.root().event_type(name).put(&plain).await.expect(200);
        codec.publish(&sales, &unowned).await.expect(200);
        assert_eq!(sales.read_numbers().await, [0, 1]);
        assert_eq!(south.event_type(name).read_numbers().await, [1]);
    }
}
