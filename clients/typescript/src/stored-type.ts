// Compares an event type as the program declares it with the one on the bus.
import { isDeepStrictEqual } from "node:util";
import { hasStatus, RioniError } from "./errors.js";
import { type EventType, nameOf, type TypeOrName } from "./event-type.js";
import { type Http, path } from "./http.js";
import { quote } from "./log.js";

export interface Layout {
  partition_strategy?: string;
  partition_key_fields?: readonly string[];
  partition_hash?: string;
  partition_count?: number | undefined;
  cleanup_policy?: string;
}

export interface StoredType extends Layout {
  category: string;
  schema: { schema: string };
}

/** These read the record's key, which in a compacted type is the compaction key. */
const RECORD_KEY_HASHES = ["murmur2", "crc32", "fnv1a"];
const COMPACTION_KEY = "metadata.partition_compaction_key";

export function checkCategory({ name, category }: EventType, stored: StoredType): void {
  if (stored.category === category) return;
  const change =
    stored.category === "undefined" && category === "business"
      ? `change it with PUT /event-types/${name}`
      : "use a new name, since this category cannot be changed so";
  throw new RioniError(
    `${name} has the category ${stored.category} on the bus, not ${category}. ` +
      `Give eventType the option category: "${stored.category}", or ${change}`,
  );
}

/** The category on the bus, which must be the declared one. */
export async function categoryOf(http: Http, type: TypeOrName, signal: AbortSignal): Promise<string> {
  try {
    const { body } = await http.call<StoredType>({ method: "GET", path: path`/event-types/${nameOf(type)}`, signal });
    if (typeof type !== "string") checkCategory(type, body);
    return body.category;
  } catch (error) {
    // The right to use a type need not include the right to see it.
    if (!hasStatus(error, 403)) throw error;
    return typeof type === "string" ? "business" : type.category;
  }
}

function isCompacted(layout: Layout): boolean {
  return layout.cleanup_policy?.startsWith("compact") ?? false;
}

/** The fields that choose the partition, or else the strategy. */
function partitionedBy(layout: Layout, compactionKey = COMPACTION_KEY): string | string[] {
  if (layout.partition_strategy !== "hash") return layout.partition_strategy ?? "random";
  if (isCompacted(layout) && RECORD_KEY_HASHES.includes(layout.partition_hash ?? "")) return [compactionKey];
  return (layout.partition_key_fields ?? []).map((field) => (field === COMPACTION_KEY ? compactionKey : field));
}

/** Throws if order by key or compaction would be lost, and warns of lesser differences. */
export async function checkLayout(
  http: Http,
  { name, compactionKey }: EventType,
  wanted: Layout,
  stored: Layout,
  signal: AbortSignal,
): Promise<void> {
  const at = path`/event-types/${name}`;
  if (isCompacted(wanted) && !isCompacted(stored)) {
    throw new RioniError(
      `${name} has a compaction key, but is not compacted on the bus. ` +
        `Set "cleanup_policy": "compact_and_delete" with PUT ${at}, or use a new name`,
    );
  }
  const [key, found] = [partitionedBy(wanted, compactionKey), partitionedBy(stored, compactionKey)];
  const differs = Array.isArray(key) && !isDeepStrictEqual(key, found);
  if (!differs && wanted.partition_count === undefined) return;

  const count = (await http.call<unknown[]>({ method: "GET", path: `${at}/partitions`, signal })).body.length;
  if (differs) {
    const change = `Set "partition_strategy": "hash" and "partition_key_fields": ${JSON.stringify(key)} with PUT ${at}`;
    if (found === "random" && count > 1) {
      throw new RioniError(`${name} has ${count} random partitions on the bus, so a key's order is lost. ${change}`);
    }
    http.logger.warn(`rioni: the bus partitions ${name} by ${quote(String(found))}, not by its key. ${change}`);
  }
  if (count < (wanted.partition_count ?? 0)) {
    http.logger.warn(
      `rioni: ${name} has ${count} of ${wanted.partition_count} partitions. Add more with PUT ${at}/partition-count`,
    );
  }
}
