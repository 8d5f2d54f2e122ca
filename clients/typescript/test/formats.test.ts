// The bus must take whatever zod takes. These are the edges of each of zod's string formats.
import assert from "node:assert/strict";
import { test } from "node:test";
import { eventType } from "rioni-client";
import { z } from "zod";
import { newName, owner, startBus } from "./harness.js";

const { client, api } = await startBus();
const label = "a".repeat(70);
const FORMATS: Record<string, [z.ZodType, ...string[]]> = {
  email: [z.email(), "a'b+c@ex-.org", `${label}@${label}.org`],
  "an optional email with a description": [z.string().email().describe("text").optional(), "a@ex-.org"],
  "a Unicode email": [z.email({ pattern: z.regexes.unicodeEmail }), "ü@ü"],
  "an HTML email": [z.email({ pattern: z.regexes.html5Email }), ".a..{@b"],
  "an RFC 5322 email": [z.email({ pattern: z.regexes.rfc5322Email }), '"a b"@[999.0.2.1]'],
  datetime: [z.iso.datetime(), "2026-01-15T09:00:00.1234567890Z", "0000-02-29T00:00:00Z"],
  "a datetime with an offset": [z.iso.datetime({ offset: true }), "2026-01-15T09:00:00+23:59"],
  "a local datetime": [z.iso.datetime({ local: true }), "2026-01-15T09:00"],
  date: [z.iso.date(), "0000-02-29", "9999-12-31"],
  time: [z.iso.time(), "09:00", "09:00:00.1234567890"],
  duration: [z.iso.duration(), "PT1,5S", "P1Y1D", "P2W"],
  url: [z.url(), "https://example.org/ü b", "a:{}"],
  httpUrl: [z.httpUrl(), "https://example.org/%"],
  hostname: [z.hostname(), "ab--c.example.", "xn--a"],
  guid: [z.guid(), "ABCDEF01-0000-f000-0000-000000000000"],
  uuid: [z.uuid(), "ffffffff-ffff-ffff-ffff-ffffffffffff"],
  ipv4: [z.ipv4(), "0.0.0.0", "255.255.255.255"],
  ipv6: [z.ipv6(), "::ffff:192.0.2.1", "::"],
  "an ipv6 with a further pattern": [z.ipv6().startsWith("::"), "::ffff:192.0.2.1"],
  cidrv4: [z.cidrv4(), "192.0.2.1/0"],
  cidrv6: [z.cidrv6(), "::ffff:192.0.2.1/128", "2001:db8::1:0:0:1/64"],
  mac: [z.mac(), "0A:00:00:00:00:FF"],
  base64: [z.base64(), "", "QR==", "QUJD".repeat(50_000)],
  base64url: [z.base64url(), "", "QR", "-_-"],
  hex: [z.hex(), "", "aBc"],
  hash: [z.hash("md5", { enc: "base64" }), `${"B".repeat(22)}==`],
  jwt: [z.jwt(), `${btoa('{"alg":"none"}')}.ü.`],
  emoji: [z.emoji(), "👩‍👩‍👧", "🇬🇪", "1️⃣", "😀".repeat(20_000)],
  e164: [z.e164(), "+1234567"],
  nanoid: [z.nanoid(), "-".repeat(21)],
  cuid2: [z.cuid2(), "0"],
  ulid: [z.ulid(), `0${"z".repeat(25)}`],
  xid: [z.xid(), "V".repeat(20)],
  ksuid: [z.ksuid(), "z".repeat(27)],
  lowercase: [z.string().lowercase(), "Ü\n"],
  uppercase: [z.string().uppercase(), "ü\n"],
  affixes: [z.string().startsWith("a-(").endsWith("/$").includes("] "), "a-(\n] \n/$"],
  "text at a position": [z.string().includes("b", { position: 1 }), "\nb"],
  length: [z.string().length(1), "😀"],
  "a template": [z.templateLiteral([z.string(), "-", z.int()]), "\n--1"],
  "a format of one's own": [z.stringFormat("date", (text) => text === "today"), "today"],
};

for (const [what, [format, ...values]] of Object.entries(FORMATS)) {
  test(`the bus takes what zod takes as ${what}`, async () => {
    const type = eventType(newName(), z.object({ value: format }));
    await client.register(type, { owner });
    const producer = client.producer(type);
    await assert.doesNotReject(Promise.all(values.map((value) => producer.send({ value }))));
  });
}

test("the bus still checks the events of other publishers", async () => {
  const type = eventType(newName(), z.object({ to: z.string().trim().email(), id: z.uuid().optional() }));
  await client.register(type, { owner });
  await assert.rejects(client.producer(type.name).send({ to: "nobody" }), { status: 422 });
  assert.equal(JSON.parse((await api(`/event-types/${type.name}`)).schema.schema).properties.id.format, "uuid");
});
