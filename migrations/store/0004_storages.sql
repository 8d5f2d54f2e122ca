-- Kafka clusters besides the log that the flags name, which is the storage 'default' and has no row.
CREATE TABLE storages (
    id         TEXT PRIMARY KEY,
    definition TEXT NOT NULL
);
ALTER TABLE registry ADD COLUMN default_storage TEXT NOT NULL DEFAULT 'default';
ALTER TABLE topic_chores ADD COLUMN storage_id TEXT NOT NULL DEFAULT 'default';

-- A change of timeline that is under way. Its node renews it; once it has expired, any node undoes it.
CREATE TABLE switches (
    event_type TEXT PRIMARY KEY REFERENCES event_types (name) ON DELETE CASCADE,
    id         TEXT NOT NULL UNIQUE,
    -- While it is 1, nobody writes or reads the event type.
    holds      BIGINT NOT NULL DEFAULT 0,
    expires_at BIGINT NOT NULL
);
CREATE INDEX timelines_to_clean_up ON timelines (event_type) WHERE last_offsets IS NOT NULL AND cleaned_up = 0;

-- 0 for a node of an earlier release, which would write on through a switch.
ALTER TABLE nodes ADD COLUMN knows_storages BIGINT NOT NULL DEFAULT 0;
