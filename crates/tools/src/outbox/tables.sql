-- A service inserts its events here.
CREATE TABLE IF NOT EXISTS {rows} (
    id          bigint GENERATED ALWAYS AS IDENTITY,
    event_type  varchar(255) COLLATE "C" NOT NULL,
    key         text,
    event       json NOT NULL,  -- Not jsonb, which would rewrite numbers and reorder members.
    data_op     text,           -- C, U, D or S: `event` is then the `data` of a data-change event.
    tombstone   boolean NOT NULL DEFAULT false,
    traceparent text,
    tracestate  text,
    eid         uuid NOT NULL DEFAULT gen_random_uuid(),
    created_at  timestamptz NOT NULL DEFAULT clock_timestamp(),
    set_aside   boolean NOT NULL DEFAULT false,
    cause       text,
    PRIMARY KEY (set_aside, event_type, id)  -- The only index that an insert pays for.
) WITH (autovacuum_vacuum_scale_factor = 0, autovacuum_vacuum_threshold = 10000);

-- The batch that is on its way, for each event type. Only `rioni outbox` writes here.
CREATE TABLE IF NOT EXISTS {batches} (
    event_type      text COLLATE "C" PRIMARY KEY,
    idempotency_key text NOT NULL,
    caller          text NOT NULL,
    claimed_at      timestamptz NOT NULL DEFAULT clock_timestamp(),
    tombstones      boolean NOT NULL,
    ids             bigint[] NOT NULL,
    body            text NOT NULL
);

-- Which `rioni outbox` is the active one.
CREATE TABLE IF NOT EXISTS {lease} (
    only_row   boolean PRIMARY KEY DEFAULT true CHECK (only_row),
    holder     uuid NOT NULL,
    term       uuid NOT NULL,
    caller     text NOT NULL,
    expires_at timestamptz NOT NULL
);
