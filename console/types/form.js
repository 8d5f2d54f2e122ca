// The fields of an event type that people fill in, and the request that they make.

import { h } from "../lib/dom.js";
import { indented } from "../lib/json.js";
import { field } from "../lib/ui.js";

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
  /** @type {{ control: { value: string }, initial: string, apply: (draft: any, value: string) => unknown }[]} */
  const bindings = [];
  /** @type {(label: string, control: HTMLElement & { value: string }, value: unknown, apply: (draft: any, value: string) => unknown, hint?: string) => HTMLElement} */
  const bound = (label, control, value, apply, hint) => {
    control.value = String(value);
    bindings.push({ control, initial: control.value, apply });
    return field(label, control, hint);
  };
  /** @type {(label: string, control: HTMLElement & { value: string }, name: string) => HTMLElement} */
  const member = (label, control, name) => bound(label, control, type[name], (draft, value) => (draft[name] = value.trim()));
  const text = (required = false) => h("input", { required, spellcheck: "false", autocapitalize: "off" });
  const choice = (/** @type {string[]} */ ...values) => h("select", {}, values.map((value) => h("option", {}, value)));

  const [strategy, keys, cleanup] = [choice("random", "hash", "user_defined"), text(), choice("delete", "compact", "compact_and_delete")];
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
    isNew && member("Name", text(true), "name"),
    member("Owning application", text(true), "owning_application"),
    bound("Category", choice("business", "data", "undefined"), type.category, (draft, category) =>
      Object.assign(draft, { category, enrichment_strategies: category === "undefined" ? [] : ["metadata_enrichment"] }),
    ),
    bound("Compatibility", choice(...RULES), type.compatibility_rule ?? type.compatibility_mode, (draft, rule) => (draft.compatibility_rule = rule)),
    isNew &&
      bound("Partitions", h("input", { type: "number", min: 1, required: true }), type.partition_count, (draft, value) => (draft.partition_count = Number(value))),
    member("Partition strategy", strategy, "partition_strategy"),
    bound(
      "Key fields",
      keys,
      type.partition_key_fields.join(", "),
      (draft, value) => (draft.partition_key_fields = value.split(",").map((key) => key.trim()).filter(Boolean)),
      "For hash. Such as id, user.id",
    ),
    member("Cleanup", cleanup, "cleanup_policy"),
    bound(
      "Retention in hours",
      h("input", { type: "number", min: UNLIMITED, step: "any", placeholder: isNew ? "Default" : "Unchanged" }),
      type.options ? (type.options.retention_time === UNLIMITED ? UNLIMITED : type.options.retention_time / HOUR_MS) : "",
      (draft, value) => value && (draft.options = { ...draft.options, retention_time: Number(value) === UNLIMITED ? UNLIMITED : Math.round(Number(value) * HOUR_MS) }),
      "-1 for no limit",
    ),
    bound("Schema language", choice("json_schema", "avro_schema"), type.schema.type, (draft, value) => (draft.schema.type = value)),
  );
  const area = h("textarea", { rows: 16, required: true, spellcheck: "false", autocapitalize: "off" });
  const schema = bound("Schema", area, indented(type.schema.schema), (draft, value) => (draft.schema.schema = value));

  return {
    fields: [settings, schema],
    /**
     * Only what was changed is applied. So other members stay, and an untouched schema gets no version for its layout.
     * @param {any} stored
     */
    appliedTo(stored) {
      const draft = structuredClone(stored);
      for (const { control, initial, apply } of bindings) if (control.value !== initial) apply(draft, control.value);
      const hashesKey = draft.partition_strategy === "hash" && draft.cleanup_policy !== "delete" && keys.value === COMPACTION_KEY;
      // Only murmur2 finds the compaction key in the category `data` and in Avro events. A hash in use stays.
      if (hashesKey && stored.partition_strategy === "random") draft.partition_hash = "murmur2";
      return draft;
    },
  };
}
