// The journey of a generated TypeScript client. Prints the steps that passed.

import assert from "node:assert/strict";
import { createInterface } from "node:readline";
import { Readable } from "node:stream";
import type { ReadableStream } from "node:stream/web";

import * as rioni from "./client";

const name = "order.placed";
const configuration = new rioni.Configuration({ basePath: process.env.RIONI_URL });
const eventTypes = new rioni.EventTypesApi(configuration);
const events = new rioni.EventsApi(configuration);
const subscriptions = new rioni.SubscriptionsApi(configuration);
const steps: string[] = [];

function passed<T>(step: string, found: T, expected: T): void {
  assert.deepEqual(found, expected, `${step}: found ${JSON.stringify(found)}`);
  steps.push(step);
}

/** Reads and commits events on a stream of its own. */
async function consume(subscriptionId: string, streamLimit: number): Promise<object[]> {
  const { raw } = await subscriptions.streamSubscriptionRaw({ subscriptionId, streamLimit });
  const xNakadiStreamId = raw.headers.get("X-Nakadi-StreamId")!;
  const input = Readable.fromWeb(raw.body as ReadableStream);
  const received: object[] = [];
  for await (const line of createInterface({ input })) {
    const batch = rioni.SubscriptionBatchFromJSON(JSON.parse(line));
    if (!batch.events) continue;
    received.push(...batch.events);
    const subscriptionCursors = { items: [batch.cursor] };
    await subscriptions.commitCursors({ subscriptionId, xNakadiStreamId, subscriptionCursors });
  }
  return received;
}

async function main(): Promise<void> {
  const eventTypeInput: rioni.EventTypeInput = {
    name,
    owningApplication: "shop",
    category: "undefined",
    partitionCount: 1,
    schema: { type: "json_schema", schema: { properties: { total: { type: "number" } } } },
  };
  await eventTypes.createEventType({ eventTypeInput });
  passed("create", (await eventTypes.getEventType({ name })).category, "undefined");

  eventTypeInput.owningApplication = "store";
  await eventTypes.updateEventType({ name, eventTypeInput });
  passed("update", (await eventTypes.getEventType({ name })).owningApplication, "store");

  const requestBody = [{ total: 1 }, { total: 2 }, { total: 3 }];
  passed("publish", (await events.publishEventsRaw({ name, requestBody })).raw.status, 200);

  const refusal = await events
    .publishEvents({ name, requestBody: [{ total: "many" }] })
    .catch((error: unknown) => error);
  assert(refusal instanceof rioni.ResponseError);
  const item = rioni.PublishItemFromJSON((await refusal.response.json())[0]);
  passed("refused publish", [refusal.response.status, item.publishingStatus], [422, "failed"]);

  const subscription = await subscriptions.createSubscription({
    subscriptionInput: { owningApplication: "billing", eventTypes: [name], readFrom: "begin" },
  });
  passed("subscribe", subscription.eventTypes, [name]);
  const subscriptionId = subscription.id;

  passed("stream", await consume(subscriptionId, 2), requestBody.slice(0, 2));
  const stats = await subscriptions.getSubscriptionStats({ subscriptionId });
  passed("commit", stats.items[0].partitions[0].unconsumedEvents, 1);
  passed("reconnect", await consume(subscriptionId, 1), requestBody.slice(2));

  await subscriptions.deleteSubscription({ subscriptionId });
  await eventTypes.deleteEventType({ name });
  passed("delete", (await eventTypes.listEventTypes()).filter((left) => left.name === name), []);
  console.log(steps.join(", "));
}

void main();
