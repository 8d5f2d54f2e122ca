-- What has become of each batch that was published with an Idempotency-Key.
CREATE TABLE publish_keys (
    -- A hash of the event type's first topic, the caller and the key.
    id          TEXT PRIMARY KEY,
    fingerprint TEXT NOT NULL,
    expires_at  BIGINT NOT NULL,
    -- The only request that may change the row, with its node and the time that it has.
    turn        TEXT NOT NULL,
    node        TEXT NOT NULL,
    busy_until  BIGINT NOT NULL,
    -- The JSON of src/publish/keyed/progress.rs. Null once every event is stored.
    progress    TEXT
);
CREATE INDEX publish_keys_by_expiry ON publish_keys (expires_at);
