//! The AsyncAPI document shows a caller only what it may view.

use super::*;

#[tokio::test]
async fn a_guarded_event_type_is_described_to_those_on_its_lists() {
    let site = Site::start(&[]).await;
    site.root().create(guarded("guarded")).await;
    site.root().create(undefined("open")).await;
    for (user, sees) in [("reader", true), ("writer", true), ("stranger", false)] {
        let api = site.user(user);
        let document = api.get("/asyncapi.json").await.ok();
        assert!(document["channels"]["open"].is_object());
        assert_eq!(document.to_string().contains("guarded"), sees, "{user}");
        let named = api.get("/asyncapi.json?event_type=guarded").await;
        named.expect(if sees { 200 } else { 403 });
    }
}
