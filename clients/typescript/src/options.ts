// Checks options at run time, since no compiler does that for plain JavaScript.
import * as z from "zod/mini";
import type { ConsumeOptions } from "./consumer.js";
import type { EventTypeOptions } from "./event-type.js";
import { isObject } from "./json.js";
import type { OutgoingMetadata, SendOptions } from "./outgoing.js";
import type { ProducerOptions } from "./producer.js";
import type { ClientOptions } from "./settings.js";
import type { Delivery, NewSubscription } from "./subscription.js";
import type { ClientCredentials } from "./tokens.js";
import type { WorkOptions } from "./worker.js";

const kind = (what: string, test: (value: unknown) => boolean): z.ZodMiniType => z.custom(test, `expected ${what}`);
const text = kind("a string that is not empty", (it) => typeof it === "string" && it !== "");
// Ranges are checked where the numbers are used.
const number = kind("a number", (it) => typeof it === "number");
const callback = kind("a function", (it) => typeof it === "function");
const object = kind("an object", isObject);
const signal = kind("an AbortSignal", (it) => it instanceof AbortSignal);
const url = z.union([text, z.instanceof(URL)], "expected a URL");
const timeOr = (...words: string[]): z.ZodMiniType =>
  z.union([z.enum(words), z.date()], `expected "${words.join('", "')}" or a Date`);

/** Each member is optional. The compiler sees to it that they are those of `Options`. */
function some<Options>(shape: Record<keyof Options, z.ZodMiniType>): z.ZodMiniObject {
  return z.partial(z.strictObject(shape as Record<string, z.ZodMiniType>));
}

const stopping = { signal, handleSignals: z.boolean() };
const subscription = z.extend(
  some<Omit<NewSubscription, "id" | "owner"> & { signal: unknown }>({
    group: text,
    start: timeOr("begin", "end"),
    filter: text,
    settings: object,
    signal,
  }),
  { owner: text },
);
const delivery = some<Delivery>({
  ordering: z.enum(["none", "key"]),
  orderingKey: text,
  maxAttempts: z.int(),
  leaseSeconds: z.int(),
  maxOpenEvents: z.int(),
  minBackoffMs: z.int(),
  maxBackoffMs: z.int(),
  notBefore: text,
  delaySeconds: z.int(),
});
const metadata = some<OutgoingMetadata>({
  eid: text,
  occurred_at: z.union([text, z.date()], "expected a string or a Date"),
  parent_eids: z.array(text),
  flow_id: text,
  partition: text,
  partition_compaction_key: z.string(),
  span_ctx: object,
});

const OPTIONS = {
  "new Client": some<ClientOptions>({
    url,
    token: text,
    tokenFile: text,
    clientCredentials: z.extend(some<Pick<ClientCredentials, "scope" | "audience">>({ scope: text, audience: text }), {
      tokenUrl: url,
      clientId: text,
      clientSecret: text,
    }),
    logger: kind("a method warn", (it) => typeof Object(it).warn === "function"),
    fetch: callback,
  }),
  eventType: some<EventTypeOptions>({
    category: z.enum(["business", "data", "undefined"]),
    partitionKey: z.array(text),
    partitions: z.int().check(z.positive()),
    compactionKey: text,
    settings: object,
  }),
  register: z.strictObject({ owner: text, signal: z.optional(signal) }),
  producer: some<ProducerOptions>({ lingerMs: number, bufferBytes: number, retryForMs: number }),
  send: some<Omit<SendOptions, "dataOp">>({ metadata }),
  "send in the category data": some<SendOptions>({ metadata, dataOp: z.enum(["C", "U", "D", "S"]) }),
  consumer: subscription,
  worker: z.extend(subscription, { delivery: z.optional(delivery) }),
  "a subscription that is given by id": z.strictObject({ id: text, signal: z.optional(signal) }),
  "a consumer's run": some<ConsumeOptions>({
    ...stopping,
    maxAttempts: number,
    until: timeOr("end"),
    onTombstone: callback,
    maxUncommittedEvents: number,
    commitTimeoutSeconds: number,
    graceSeconds: number,
  }),
  "a worker's run": some<WorkOptions>({ ...stopping, concurrency: number, leaseSeconds: number }),
};

// zod/mini has no messages of its own, and the global locale belongs to the application.
const english = z.locales.en().localeError;

/** Throws a `TypeError` that names each option at fault. It quotes no value, since that may be a secret. */
export function checkOptions(of: keyof typeof OPTIONS, options: unknown): void {
  const issues = z.safeParse(OPTIONS[of], options, { error: english }).error?.issues ?? [];
  const faults = issues.flatMap((issue) => {
    if (issue.code !== "unrecognized_keys") return `${z.core.toDotPath(issue.path) || "the options"}: ${issue.message}`;
    const names = issue.keys.map((key) => [...issue.path, key]);
    // An option that is undefined is not given.
    return names
      .filter((path) => path.reduce((value, step) => Object(value)[step], options) !== undefined)
      .map((path) => `${z.core.toDotPath(path)} is not an option here`);
  });
  if (faults.length > 0) throw new TypeError(`${of}: ${faults.join("; ")}`);
}
