-- One text serves Postgres and SQLite. Times are milliseconds since the epoch.

-- Every change to the registry takes the next revision, so one number tells a node that its cache is current.
CREATE TABLE registry (
    id       BIGINT PRIMARY KEY,
    revision BIGINT NOT NULL
);
INSERT INTO registry (id, revision) VALUES (1, 0);

CREATE TABLE event_types (
    name            TEXT PRIMARY KEY,
    revision        BIGINT NOT NULL,
    partition_count BIGINT NOT NULL,
    definition      TEXT NOT NULL
);

CREATE TABLE schema_versions (
    event_type TEXT NOT NULL REFERENCES event_types (name) ON DELETE CASCADE,
    revision   BIGINT NOT NULL,
    version    TEXT NOT NULL,
    definition TEXT NOT NULL,
    PRIMARY KEY (event_type, revision),
    UNIQUE (event_type, version)
);

CREATE TABLE timelines (
    event_type   TEXT NOT NULL REFERENCES event_types (name) ON DELETE CASCADE,
    ordinal      BIGINT NOT NULL,
    id           TEXT NOT NULL,
    storage_id   TEXT NOT NULL,
    topic        TEXT NOT NULL UNIQUE,
    created_at   BIGINT NOT NULL,
    last_offsets TEXT,
    cleaned_up   BIGINT NOT NULL DEFAULT 0,
    PRIMARY KEY (event_type, ordinal)
);

-- Topics that may differ from the registry. The log and the store share no transaction, so the
-- intent is stored first and any node finishes it.
CREATE TABLE topic_chores (
    topic  TEXT PRIMARY KEY,
    due_at BIGINT NOT NULL
);

-- Times here are the database's own.
CREATE TABLE nodes (
    id                 TEXT PRIMARY KEY,
    seen_at            BIGINT NOT NULL,
    publish_lease_end  BIGINT NOT NULL,
    confirmed_revision BIGINT NOT NULL
);
