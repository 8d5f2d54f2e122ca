ALTER TABLE nodes ADD COLUMN stream_lease_end BIGINT NOT NULL DEFAULT 0;

-- Whoever changes a subscription's streams or owners locks this row first, and raises its revision.
CREATE TABLE subscriptions (
    id                 TEXT PRIMARY KEY,
    -- A hash of owner, group and event types, which together may be too long for an index.
    identity           TEXT NOT NULL UNIQUE,
    created_at         BIGINT NOT NULL,
    -- These two are JSON, for the listing's filters.
    owning_application TEXT NOT NULL,
    readers            TEXT NOT NULL,
    definition         TEXT NOT NULL,
    revision           BIGINT NOT NULL DEFAULT 0,
    -- A cursor reset under way, and until when its node is believed to be working on it.
    reset_id           TEXT,
    reset_until        BIGINT NOT NULL DEFAULT 0
);
CREATE INDEX subscriptions_by_age ON subscriptions (created_at);

CREATE TABLE subscribed_event_types (
    subscription_id TEXT NOT NULL REFERENCES subscriptions (id) ON DELETE CASCADE,
    event_type      TEXT NOT NULL REFERENCES event_types (name),
    PRIMARY KEY (subscription_id, event_type)
);
CREATE INDEX subscribed_event_types_by_type ON subscribed_event_types (event_type);

-- An ended stream stays for a while, so that a late commit can be told why.
CREATE TABLE streams (
    id              TEXT PRIMARY KEY,
    subscription_id TEXT NOT NULL REFERENCES subscriptions (id) ON DELETE CASCADE,
    node_id         TEXT NOT NULL,
    -- The partitions that it asked for, as JSON; an empty list for automatic assignment.
    claims          TEXT NOT NULL,
    heartbeats      BIGINT NOT NULL DEFAULT 0,
    -- Why it ended or, while ended_at is null, why it has been asked to.
    ending          TEXT,
    ended_at        BIGINT
);
CREATE INDEX streams_by_subscription ON streams (subscription_id, ended_at);
CREATE INDEX streams_by_end ON streams (ended_at, node_id);

-- A subscription has no rows here until its start is fixed.
CREATE TABLE positions (
    subscription_id  TEXT NOT NULL REFERENCES subscriptions (id) ON DELETE CASCADE,
    event_type       TEXT NOT NULL,
    partition_number BIGINT NOT NULL,
    timeline         BIGINT NOT NULL,
    committed        BIGINT NOT NULL,
    -- The only stream that may commit, and the one that waits to take over from it.
    owner            TEXT,
    heir             TEXT,
    lost_events      BIGINT NOT NULL DEFAULT 0,
    strikes          TEXT,
    PRIMARY KEY (subscription_id, event_type, partition_number)
);
CREATE INDEX positions_by_owner ON positions (owner);

CREATE TABLE dead_letters (
    id              TEXT PRIMARY KEY,
    subscription_id TEXT NOT NULL REFERENCES subscriptions (id) ON DELETE CASCADE,
    parked_at       BIGINT NOT NULL,
    definition      TEXT NOT NULL,
    replayed_at     BIGINT,
    -- Null once it has been announced.
    announce_at     BIGINT
);
CREATE INDEX dead_letters_by_subscription ON dead_letters (subscription_id, parked_at);
CREATE INDEX dead_letters_to_announce ON dead_letters (announce_at) WHERE announce_at IS NOT NULL;
