// The fields of an event type that people fill in, and the request that they make.

import { h } from "../lib/dom.js";
import { boundForm, choice, listed, textInput } from "../lib/form.js";
import { rightsFields } from "../lib/form-parts.js";
import { indented } from "../lib/json.js";

const HOUR_MS = 3_600_000;
const UNLIMITED = -1;
const RULES = ["forward", "backward", "compatible", "none", "forward_transitive", "backward_transitive", "compatible_transitive"];
const COMPACTION_KEY = "metadata.partition_compaction_key";

/** Without `options`, so that the server's default retention holds. */
export const BLANK = {
  name: "",
  owning_application: "",
  category: "business",
  enrichment_strategies: ["metadata_enrichment"],
  partition_count: 1,
  partition_strategy: "random",
  partition_key_fields: [],
  cleanup_policy: "delete",
  compatibility_mode: "forward",
  schema: { type: "json_schema", schema: indented('{"type":"object","properties":{"id":{"type":"string"}},"required":["id"]}') },
};

/**
 * @param {any} type What the fields start with.
 * @param {boolean} isNew
 */
export function typeForm(type, isNew) {
  const form = boundForm(isNew ? "new type" : `edit ${type.name}`, type);
  /** @type {(label: string, control: import("../lib/form.js").Control, name: string) => HTMLElement} */
  const member = (label, control, name) => form.field(label, control, (stored) => stored[name], (draft, value) => (draft[name] = value.trim()));

  const [strategy, keys, cleanup] = [choice("random", "hash", "user_defined"), textInput(), choice("delete", "compact", "compact_and_delete")];
  // Compaction works within a partition, so `random` would let old events outlive their key's tombstone.
  let mayChoose = type.partition_strategy === "random" && type.cleanup_policy === "delete";
  strategy.addEventListener("change", () => (mayChoose = false));
  cleanup.addEventListener("change", () => {
    if (!mayChoose) return;
    const compacts = cleanup.value !== "delete";
    strategy.value = compacts ? "hash" : "random";
    if (keys.value === (compacts ? "" : COMPACTION_KEY)) keys.value = compacts ? COMPACTION_KEY : "";
  });

  const settings = h(
    "div",
    { class: "fields" },
    isNew && member("Name", textInput(true), "name"),
    member("Owning application", textInput(true), "owning_application"),
    form.field("Category", choice("business", "data", "undefined"), (stored) => stored.category, (draft, category) =>
      Object.assign(draft, { category, enrichment_strategies: category === "undefined" ? [] : ["metadata_enrichment"] }),
    ),
    form.field("Compatibility", choice(...RULES), (stored) => stored.compatibility_rule ?? stored.compatibility_mode, (draft, rule) => (draft.compatibility_rule = rule)),
    isNew &&
      form.field("Partitions", h("input", { type: "number", min: 1, required: true }), (stored) => stored.partition_count, (draft, value) => (draft.partition_count = Number(value))),
    member("Partition strategy", strategy, "partition_strategy"),
    form.field("Key fields", keys, (stored) => stored.partition_key_fields.join(", "), (draft, value) => (draft.partition_key_fields = listed(value)), "For hash. Such as id, user.id"),
    member("Cleanup", cleanup, "cleanup_policy"),
    form.field(
      "Retention in hours",
      h("input", { type: "number", min: UNLIMITED, step: "any", placeholder: isNew ? "Default" : "Unchanged" }),
      ({ options }) => (options ? String(options.retention_time === UNLIMITED ? UNLIMITED : options.retention_time / HOUR_MS) : ""),
      (draft, value) => value && (draft.options = { ...draft.options, retention_time: Number(value) === UNLIMITED ? UNLIMITED : Math.round(Number(value) * HOUR_MS) }),
      "-1 for no limit",
    ),
    form.field("Schema language", choice("json_schema", "avro_schema"), (stored) => stored.schema.type, (draft, value) => (draft.schema.type = value)),
  );
  const area = h("textarea", { rows: 16, required: true, spellcheck: "false", autocapitalize: "off" });
  const schema = form.field("Schema", area, (stored) => indented(stored.schema.schema), (draft, value) => (draft.schema.schema = value));
  // A draft may have chosen already.
  mayChoose &&= strategy.value === "random";

  return {
    ...form,
    fields: [settings, schema, rightsFields(form, ["admins", "writers", "readers"])],
    /**
     * Only what was changed is applied. So other members stay, and an untouched schema gets no version for its layout.
     * @param {any} stored
     */
    appliedTo(stored) {
      const draft = form.appliedTo(stored);
      const hashesKey = draft.partition_strategy === "hash" && draft.cleanup_policy !== "delete" && keys.value === COMPACTION_KEY;
      // Only murmur2 finds the compaction key in the category `data` and in Avro events. A hash in use stays.
      if (hashesKey && stored.partition_strategy === "random") draft.partition_hash = "murmur2";
      return draft;
    },
  };
}
