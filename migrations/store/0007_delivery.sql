-- One row for each queue and each webhook.
CREATE TABLE deliveries (
    subscription_id TEXT PRIMARY KEY REFERENCES subscriptions (id) ON DELETE CASCADE,
    -- Whose rights it reads with, as JSON. Null if authentication was off.
    principal       TEXT,
    secrets         TEXT,
    -- Why it is paused.
    paused          TEXT,
    last_failure    TEXT,
    -- How many events it has opened.
    opened          BIGINT NOT NULL DEFAULT 0
);

-- The window. An event is copied here in the transaction that moves its position past it,
-- and leaves when it is accepted or parked.
CREATE TABLE open_events (
    subscription_id  TEXT NOT NULL REFERENCES subscriptions (id) ON DELETE CASCADE,
    number           BIGINT NOT NULL,
    event_type       TEXT NOT NULL,
    partition_number BIGINT NOT NULL,
    timeline         BIGINT NOT NULL,
    event_offset     BIGINT NOT NULL,
    appended_at      BIGINT NOT NULL,
    owner            TEXT,
    size_bytes       BIGINT NOT NULL,
    attempts         BIGINT NOT NULL DEFAULT 0,
    lease            BIGINT,
    -- When it may next be leased: the end of its lease, or of its backoff.
    due_at           BIGINT NOT NULL DEFAULT 0,
    event            TEXT NOT NULL,
    PRIMARY KEY (subscription_id, number)
);
CREATE INDEX open_events_by_partition ON open_events (subscription_id, event_type, partition_number, number);
CREATE INDEX open_events_by_owner ON open_events (subscription_id, owner) WHERE owner IS NOT NULL;

CREATE TABLE filter_failures (
    subscription_id  TEXT NOT NULL REFERENCES subscriptions (id) ON DELETE CASCADE,
    event_type       TEXT NOT NULL,
    partition_number BIGINT NOT NULL,
    failures         BIGINT NOT NULL,
    -- The last event that was counted, so that one which is read again is not.
    timeline         BIGINT NOT NULL,
    event_offset     BIGINT NOT NULL,
    cause            TEXT NOT NULL,
    PRIMARY KEY (subscription_id, event_type, partition_number)
);
