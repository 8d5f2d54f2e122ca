-- What a subscription's health is judged by. Times are the database's own, and null where they are not known.

-- When the cursor last moved for any reason, when a consumer last committed it, and when its owner took it.
ALTER TABLE positions ADD COLUMN moved_at BIGINT;
ALTER TABLE positions ADD COLUMN committed_at BIGINT;
ALTER TABLE positions ADD COLUMN owned_at BIGINT;
-- How many streams have ended without committing what follows the cursor, and when the last did.
ALTER TABLE positions ADD COLUMN failed_streams BIGINT NOT NULL DEFAULT 0;
ALTER TABLE positions ADD COLUMN failed_at BIGINT;
ALTER TABLE positions ADD COLUMN lost_at BIGINT;
-- The most events in one batch: of the stream, and of the partition's last owner.
ALTER TABLE streams ADD COLUMN batch_limit BIGINT;
ALTER TABLE positions ADD COLUMN batch_limit BIGINT;
-- For how long the stream holds back a batch that is not full.
ALTER TABLE streams ADD COLUMN flush_ms BIGINT;

-- When an event was last accepted or parked.
ALTER TABLE deliveries ADD COLUMN settled_at BIGINT;
ALTER TABLE filter_failures ADD COLUMN counted_at BIGINT;
ALTER TABLE invalid_records ADD COLUMN counted_at BIGINT;

-- The tables below have no foreign keys, so that writing them never waits for a tenant's lock.

-- When a queue's workers last asked for events, and since when they have done so without a pause.
CREATE TABLE queue_workers (
    subscription_id TEXT PRIMARY KEY,
    asked_at        BIGINT NOT NULL,
    asking_since    BIGINT NOT NULL
);

-- A sample of all subscriptions' lag is a few rows, each a JSON object by id without those that have no lag.
-- The shard is the first byte of the id. Shard -1 claims the sample for one node, and has `lags` once it is whole.
CREATE TABLE lag_samples (
    shard      BIGINT NOT NULL,
    sampled_at BIGINT NOT NULL,
    lags       TEXT,
    PRIMARY KEY (shard, sampled_at)
);
CREATE INDEX lag_samples_by_time ON lag_samples (sampled_at);

-- The time is the node's, as an event type's time of creation is.
CREATE TABLE publishers (
    event_type   TEXT NOT NULL,
    -- As JSON.
    name         TEXT NOT NULL,
    published_at BIGINT NOT NULL,
    PRIMARY KEY (event_type, name)
);
