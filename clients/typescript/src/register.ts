import { isDeepStrictEqual } from "node:util";
import { hasStatus } from "./errors.js";
import type { EventType } from "./event-type.js";
import { type Http, path } from "./http.js";
import { type JsonObject, stringify, tryParse } from "./json.js";
import { jsonSchema } from "./model.js";
import { retry } from "./retry.js";
import { checkCategory, checkLayout, type Layout, type StoredType } from "./stored-type.js";

function definition(type: EventType, owner: string, schema: JsonObject): JsonObject & Layout {
  const { name, category, partitionKey, partitions, compactionKey } = type;
  const hashed = partitionKey ?? (compactionKey === undefined ? [] : [compactionKey]);
  return {
    name,
    owning_application: owner,
    category,
    enrichment_strategies: category === "undefined" ? [] : ["metadata_enrichment"],
    schema,
    partition_count: partitions,
    ...(hashed.length > 0 && { partition_strategy: "hash", partition_key_fields: hashed }),
    ...(compactionKey !== undefined && { cleanup_policy: "compact" }),
    // This hash reads the compaction key, so a tombstone needs nothing else.
    ...(hashed.length === 1 && hashed[0] === compactionKey && { partition_hash: "murmur2" }),
    ...type.settings,
  };
}

function absentIf(status: number): (error: unknown) => undefined {
  return (error) => {
    if (!hasStatus(error, status)) throw error;
  };
}

/** Creates the event type, or adds its schema as a version if it has never had that one. */
export async function register(http: Http, type: EventType, owner: string, signal: AbortSignal): Promise<void> {
  const at = path`/event-types/${type.name}`;
  const schema = { type: "json_schema", schema: stringify(jsonSchema(type.schema)) };
  const read = { method: "GET", path: at, signal } as const;
  const body = definition(type, owner, schema);

  let stored = await http.call<StoredType>(read).catch(absentIf(404));
  if (!stored) {
    const created = await http.call({ method: "POST", path: "/event-types", body, signal }).catch(absentIf(409));
    if (created) return http.logWarnings(created);
    // Another replica is creating it.
    stored = await http.call<StoredType>(read, (error) => hasStatus(error, 404));
  }
  checkCategory(type, stored.body);
  await checkLayout(http, type, body, stored.body, signal);
  if (isDeepStrictEqual(tryParse(stored.body.schema.schema), tryParse(schema.schema))) return;

  // An earlier version means that this is an old replica. Each attempt looks again, so a late one rolls nothing back.
  const post = (query: string) => http.once({ method: "POST", path: `${at}/schemas${query}`, body: schema, signal });
  await retry({ logger: http.logger, signal, also: (error) => hasStatus(error, 409) }, async () => {
    if (!(await post("?fetch=true").catch(absentIf(404)))) http.logWarnings(await post(""));
  });
}
