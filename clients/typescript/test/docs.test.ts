// Follows docs/typescript.md in a project outside the checkout.
import assert from "node:assert/strict";
import { execFile } from "node:child_process";
import { existsSync, lstatSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";
import { promisify } from "node:util";
import { eventually, newDirectory, PACKAGE, start, startBus } from "./harness.js";

const bus = await startBus();
const project = newDirectory();
const page = readFileSync(join(PACKAGE, "../../docs/typescript.md"), "utf8");
const examples = [...page.matchAll(/```ts\n\/\/ (\S+)\n(.*?)```/gs)].map(([, name, code]) => ({
  name: name!,
  code: code!,
}));
const options = { cwd: project, env: { ...process.env, RIONI_URL: bus.url } };
const run = (command: string, ...args: string[]) =>
  promisify(execFile)(command, args, options).catch((error) => assert.fail(`${error.message}${error.stdout}`));

test("the library installs as the page says, with the project's zod and no OpenTelemetry", async () => {
  const { zod } = JSON.parse(readFileSync(join(PACKAGE, "package.json"), "utf8")).devDependencies;
  const install = /```sh\n(.*)\n```/.exec(page)![1]!.replace("path/to/rioni/clients/typescript", '"$0"');
  writeFileSync(join(project, "package.json"), '{"type": "module"}');
  await run("bash", "-c", `${install}@${zod} --prefer-offline --no-audit --no-fund`, PACKAGE);

  assert.ok(lstatSync(join(project, "node_modules/rioni-client")).isDirectory());
  assert.ok(!existsSync(join(project, "node_modules/rioni-client/node_modules")));
  assert.ok(!existsSync(join(project, "node_modules/@opentelemetry/api")));
});

test("every example has at most ten lines, and compiles strictly with the declarations", async () => {
  assert.equal(examples.length, page.match(/```(ts|js)/g)?.length);
  for (const { name, code } of examples) {
    assert.ok(code.trim().split("\n").length <= 10, name);
    writeFileSync(join(project, name), code);
  }
  await run(
    join(PACKAGE, "node_modules/.bin/tsc"),
    "--strict",
    "--module",
    "nodenext",
    ...examples.map(({ name }) => name),
  );
});

test("the examples run, as JavaScript too", async () => {
  const [producers, consumers] = [
    ["shop", "import"],
    ["billing", "mailer"],
  ];
  assert.deepEqual(examples.map(({ name }) => name.slice(0, -3)).sort(), ["events", ...producers, ...consumers].sort());
  for (const { name, code } of examples) writeFileSync(join(project, name.replace(".ts", ".js")), code);

  for (const name of producers) await run(process.execPath, `${name}.js`);
  for (const name of consumers) {
    const consumer = start(process.execPath, [`${name}.js`], options);
    await eventually(() => consumer.lines.length >= 2001, 60);
    consumer.child.kill("SIGTERM");
    assert.deepEqual(await consumer.ended, [0, null]);
    assert.equal(new Set(consumer.lines).size, 2001);
    assert.ok(consumer.lines.some((line) => /^(billing A-1 for 42|mailing A-1)$/.test(line)));
  }
});

test("without OpenTelemetry, a handler still passes its trace on", async () => {
  const [from, to] = [await bus.items(), await bus.items()];
  const traceparent = `00-${"a".repeat(32)}-${"b".repeat(16)}-01`;
  const source = `
    import { Client, withTraceContext } from "rioni-client";
    const client = new Client();
    const read = async (name, handler) => (await client.consumer(name, { owner: "o", start: "begin" })).run(handler, { until: "end" });
    await withTraceContext({ traceparent: "${traceparent}" }, () => client.producer("${from.name}").send({ n: 1 }));
    await read("${from.name}", () => client.producer("${to.name}").send({ n: 2 }));
    await read("${to.name}", ({ metadata }) => console.log(metadata.span_ctx.traceparent));`;
  assert.equal((await run(process.execPath, "--input-type=module", "--eval", source)).stdout.trim(), traceparent);
});
