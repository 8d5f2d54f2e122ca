// Plays one role in scripts/scenarios, through the public API with its defaults.
import { createInterface } from "node:readline";
import { setTimeout as sleep } from "node:timers/promises";
import { Client, currentTraceContext, Defer, eventType, type MessageOf, Reject, withTraceContext } from "rioni-client";
import { z } from "zod";

const config = JSON.parse(process.argv[2] ?? "");
const owner = "scenarios";
const Order = eventType(
  config.event_type as string,
  z.object({ key: z.string(), number: z.int().min(0), action: z.string().default("ok"), millis: z.int().default(0) }),
  { partitionKey: ["key"], partitions: config.partitions },
);
const subscription = { owner, group: config.group, start: config.start };
const seen = new Set<number>();

function print(line: object): void {
  console.log(JSON.stringify(line));
}

async function handle({ event: { key, number, action, millis }, partition }: MessageOf<typeof Order>): Promise<void> {
  print({ begin: number, key, partition, trace_id: currentTraceContext()?.traceparent.split("-")[1] ?? null });
  if (millis > 0) await sleep(millis);
  const isFirst = !seen.has(number);
  seen.add(number);
  if (action === "reject") throw new Reject("rejected by the handler");
  if (action === "fail" || (action === "fail_once" && isFirst)) throw new Error("the handler failed");
  if (action === "defer_once" && isFirst) throw new Defer(1);
  print({ done: number });
}

const roles: Record<string, (client: Client) => Promise<void>> = {
  async register(client) {
    await client.register(Order, { owner });
    print({ registered: true });
  },

  async produce(client) {
    const producer = client.producer(Order.name);
    let count = 0;
    for await (const text of createInterface({ input: process.stdin })) {
      const [line, event] = [count++, JSON.parse(text)];
      await producer.ready();
      withTraceContext({ traceparent: config.traceparent }, () =>
        event?.delete ? producer.delete(event.delete) : producer.send(event),
      ).then(
        () => print({ line, stored: true }),
        (error: Error) => print({ line, error: error.message }),
      );
    }
    await producer.close();
  },

  async consume(client) {
    const consumer = await client.consumer(Order, subscription);
    print({ subscribed: consumer.subscriptionId });
    if (config.wait_for_stdin) {
      await createInterface({ input: process.stdin })[Symbol.asyncIterator]().next();
      process.stdin.destroy();
    }
    await consumer.run(handle, {
      until: config.until,
      maxAttempts: config.max_attempts,
      commitTimeoutSeconds: config.commit_timeout,
      onTombstone: config.tombstones ? ({ key }) => print({ deleted: key }) : undefined,
    });
  },

  async work(client) {
    const worker = await client.worker(Order, { ...subscription, delivery: { maxAttempts: config.max_attempts } });
    print({ subscribed: worker.subscriptionId });
    await worker.run(handle, { concurrency: config.concurrency, leaseSeconds: config.lease_seconds });
  },
};

try {
  const role = roles[config.role];
  if (!role) throw new Error(`no such role: ${config.role}`);
  await role(new Client());
} catch (error) {
  print({ fatal: String(error) });
  process.exitCode = 1;
  process.stdin.destroy();
}
