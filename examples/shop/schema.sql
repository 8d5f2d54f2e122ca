-- `rioni outbox --print-table` gives the outbox's own tables.

CREATE TABLE orders (
    id       bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    version  integer NOT NULL DEFAULT 1,
    status   text NOT NULL DEFAULT 'placed',
    customer text NOT NULL,
    cents    integer NOT NULL
);

-- Billing's table. A real shop would give each service a database of its own.
CREATE TABLE ledger (
    id        bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    order_id  bigint NOT NULL,
    version   integer NOT NULL,
    status    text NOT NULL,
    cents     integer NOT NULL,
    partition text NOT NULL,
    replica   integer NOT NULL,
    booked_at timestamptz NOT NULL DEFAULT clock_timestamp(),
    UNIQUE (order_id, version)
);
