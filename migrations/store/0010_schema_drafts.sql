-- 1 for a node that knows a schema version's draft, compatibility rules, unlimited retention and logical types.
ALTER TABLE nodes ADD COLUMN knows_drafts BIGINT NOT NULL DEFAULT 0;
