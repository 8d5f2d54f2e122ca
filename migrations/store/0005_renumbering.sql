-- The one run of `rioni migrate` that filled this database. No server starts until it has finished.
CREATE TABLE arrival (
    id        BIGINT PRIMARY KEY,
    directory TEXT NOT NULL,
    attempt   TEXT NOT NULL,
    finished  BIGINT NOT NULL
);

-- The Kafka topics that an unfinished run has made, and that the next may therefore delete.
CREATE TABLE arrival_topics (
    topic TEXT PRIMARY KEY
);

-- Kafka cannot be written at chosen offsets. The JSON is that of src/model/renumbering.rs.
CREATE TABLE renumberings (
    topic            TEXT NOT NULL REFERENCES timelines (topic) ON DELETE CASCADE,
    partition_number BIGINT NOT NULL,
    definition       TEXT NOT NULL,
    PRIMARY KEY (topic, partition_number)
);
