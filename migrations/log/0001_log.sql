-- The embedded log. Times are milliseconds since the epoch.

CREATE TABLE topics (
    name TEXT PRIMARY KEY,
    retention_ms INTEGER, -- NULL keeps records for ever
    compact INTEGER NOT NULL
) STRICT;

CREATE TABLE partitions (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    topic TEXT, -- NULL once the topic is deleted, until the batches are gone too
    number INTEGER NOT NULL,
    first_offset INTEGER NOT NULL DEFAULT 0,
    next_offset INTEGER NOT NULL DEFAULT 0,
    appended_at_ms INTEGER NOT NULL DEFAULT 0, -- of the last append; never goes back
    compacted_until INTEGER NOT NULL DEFAULT 0, -- keys are unique before this offset
    oldest_tombstone_ms INTEGER, -- among the compacted records
    UNIQUE (topic, number)
) STRICT;

CREATE TABLE batches (
    partition_id INTEGER NOT NULL,
    end_offset INTEGER NOT NULL, -- past the last record as appended; compaction keeps it
    appended_at_ms INTEGER NOT NULL,
    data BLOB NOT NULL -- see src/log/embedded/row.rs
) STRICT;

CREATE UNIQUE INDEX batches_by_offset ON batches (partition_id, end_offset);
