-- 1 for a node that knows the tables below. While one runs that does not, new open events go to `open_events`.
ALTER TABLE nodes ADD COLUMN knows_ranges BIGINT NOT NULL DEFAULT 0;
-- The ids of the keys with which it can open webhooks' secrets, separated by commas.
ALTER TABLE nodes ADD COLUMN secret_keys TEXT NOT NULL DEFAULT '';

-- Drawn anew with each change to the window, so that a node knows whether its memory of it holds.
ALTER TABLE deliveries ADD COLUMN window_revision BIGINT NOT NULL DEFAULT 0;
-- When the next open event is to be copied from the log. -1 asks for all of them at once.
ALTER TABLE deliveries ADD COLUMN copy_at BIGINT;
-- A summary of the events that wait outside the window, as JSON.
ALTER TABLE deliveries ADD COLUMN waiting TEXT;
-- A webhook's last attempts, as JSON.
ALTER TABLE deliveries ADD COLUMN attempts TEXT;

-- The window: the offsets, leases and attempts of open events, without the events.
CREATE TABLE window_pages (
    subscription_id TEXT NOT NULL REFERENCES subscriptions (id) ON DELETE CASCADE,
    page            BIGINT NOT NULL,
    revision        BIGINT NOT NULL,
    ranges          TEXT NOT NULL,
    PRIMARY KEY (subscription_id, page)
);

-- The open events that must not depend on the log.
CREATE TABLE kept_events (
    subscription_id  TEXT NOT NULL REFERENCES subscriptions (id) ON DELETE CASCADE,
    number           BIGINT NOT NULL,
    event_type       TEXT NOT NULL,
    partition_number BIGINT NOT NULL,
    timeline         BIGINT NOT NULL,
    event_offset     BIGINT NOT NULL,
    appended_at      BIGINT NOT NULL,
    owner            TEXT,
    size_bytes       BIGINT NOT NULL,
    json_bytes       BIGINT NOT NULL,
    ordering_key     BIGINT,
    -- 0 while it is in the window, whose page then has its state. Outside, it waits for 1 its time,
    -- 2 the earlier events of its key, or 3 a worker that may read it.
    waits            BIGINT NOT NULL,
    attempts         BIGINT NOT NULL,
    due_at           BIGINT NOT NULL,
    not_before       BIGINT NOT NULL,
    is_base64        BIGINT NOT NULL,
    event            TEXT NOT NULL,
    PRIMARY KEY (subscription_id, number)
);
CREATE INDEX kept_events_by_time ON kept_events (subscription_id, due_at, number) WHERE waits = 1;
CREATE INDEX kept_events_by_key ON kept_events (subscription_id, ordering_key, number) WHERE waits > 0 AND ordering_key IS NOT NULL;
CREATE INDEX kept_events_by_owner ON kept_events (subscription_id, owner, number) WHERE waits = 3;
CREATE INDEX kept_events_by_partition ON kept_events (subscription_id, event_type, partition_number, number) WHERE waits > 0;

-- In milliseconds. The definition has it too.
ALTER TABLE subscriptions ADD COLUMN letter_lifetime BIGINT;
CREATE INDEX subscriptions_with_lifetimes ON subscriptions (id) WHERE letter_lifetime IS NOT NULL;
