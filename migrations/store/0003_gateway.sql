-- Administrators, blacklist and features, as one JSON document. It changes under a registry revision,
-- so nodes pick it up as they do an event type.
ALTER TABLE registry ADD COLUMN gateway TEXT NOT NULL DEFAULT '{}';
