// Tells customers that their order has shipped. Mails need no order, so this works on a queue.
import { setTimeout as sleep } from "node:timers/promises";
import { Client, eventType } from "rioni-client";
import { z } from "zod";

// A consumer declares only the fields that it reads. An event that does not fit is parked.
const Order = z.object({ id: z.number(), customer: z.email() });
const OrderChanged = eventType("shop.order-changed", Order, { category: "data" });

const worker = await new Client().worker(OrderChanged, {
  owner: "mail",
  start: "begin",
  filter: 'event.data.status == "shipped"',
  delivery: { leaseSeconds: 10 },
});

await worker.run(async ({ event: order }) => {
  await sleep(100); // In place of a call to the mail server.
  console.log(`mailed ${order.customer} that order ${order.id} has shipped`);
});
