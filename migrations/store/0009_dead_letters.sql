-- Counts of its dead letters, changed under the row's lock. A node of an earlier release leaves them
-- behind, so they are checked in the background; `recounts` lets only one node apply a correction.
ALTER TABLE subscriptions ADD COLUMN letters BIGINT NOT NULL DEFAULT 0;
ALTER TABLE subscriptions ADD COLUMN unreplayed_letters BIGINT NOT NULL DEFAULT 0;
ALTER TABLE subscriptions ADD COLUMN recounts BIGINT NOT NULL DEFAULT 0;
-- 1 once it has been deleted. The row stays until its dead letters have been removed, a few at a time.
ALTER TABLE subscriptions ADD COLUMN deleted BIGINT NOT NULL DEFAULT 0;
CREATE INDEX subscriptions_to_remove ON subscriptions (id) WHERE deleted = 1;
-- An owner's whole name may be too long for an index.
CREATE INDEX subscriptions_by_owner ON subscriptions (substr(owning_application, 1, 200), created_at);

DROP INDEX dead_letters_by_subscription;
DROP INDEX dead_letters_to_announce;
CREATE INDEX dead_letters_in_order ON dead_letters (subscription_id, parked_at, id);
CREATE INDEX dead_letters_to_replay ON dead_letters (subscription_id, parked_at, id) WHERE replayed_at IS NULL;
CREATE INDEX dead_letters_replayed ON dead_letters (subscription_id, replayed_at) WHERE replayed_at IS NOT NULL;
CREATE INDEX dead_letters_to_announce ON dead_letters (announce_at, parked_at, id) WHERE announce_at IS NOT NULL;

UPDATE subscriptions SET
    letters = (SELECT count(*) FROM dead_letters WHERE subscription_id = subscriptions.id),
    unreplayed_letters = (SELECT count(*) FROM dead_letters WHERE subscription_id = subscriptions.id AND replayed_at IS NULL)
WHERE EXISTS (SELECT 1 FROM dead_letters WHERE subscription_id = subscriptions.id);

-- The size of an Avro event's JSON form.
ALTER TABLE open_events ADD COLUMN json_bytes BIGINT;
-- The record's value in base64, unless `event` is exactly that.
ALTER TABLE open_events ADD COLUMN original TEXT;
-- `event` is now null for Avro. A node of an earlier release fails on null, where it would deliver any text.
ALTER TABLE open_events ADD COLUMN json_text TEXT;
UPDATE open_events SET json_text = event;
ALTER TABLE open_events DROP COLUMN event;
ALTER TABLE open_events RENAME COLUMN json_text TO event;
