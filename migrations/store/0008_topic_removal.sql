-- A topic is removed only if its chore says so: 'configure', 'remove' or 'remove_if_empty'.
ALTER TABLE topic_chores ADD COLUMN intent TEXT NOT NULL DEFAULT 'configure';
-- For 'remove_if_empty': how many partitions the topic was made with.
ALTER TABLE topic_chores ADD COLUMN partition_count BIGINT NOT NULL DEFAULT 0;

-- Earlier formats spelled a removal as a chore beside no live timeline.
UPDATE topic_chores SET intent = 'remove'
WHERE NOT EXISTS (SELECT 1 FROM timelines t WHERE t.topic = topic_chores.topic AND t.cleaned_up = 0);

-- 0 for a node of an earlier release, which would compact an event type's closed timelines too.
ALTER TABLE nodes ADD COLUMN spares_closed_timelines BIGINT NOT NULL DEFAULT 0;
