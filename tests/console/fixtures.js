// What every spec imports: `test`, with a bus and a watched page, and `expect`.

import { existsSync } from "node:fs";
import { join } from "node:path";
import { fileURLToPath } from "node:url";
import { AxeBuilder } from "@axe-core/playwright";
import { test as base, expect } from "@playwright/test";
import { startBus } from "./bus.js";
import { ADMIN, AUDIENCE, CLIENT, startProvider } from "./provider.js";

export { expect };

/**
 * @import { Fixtures, Page, PlaywrightTestArgs, PlaywrightWorkerArgs } from "@playwright/test"
 * @import { Bus } from "./bus.js"
 * @import { IdentityProvider } from "./provider.js"
 */

/**
 * @typedef {object} ForTest
 * @property {boolean} signedIn Whether the page starts with the administrator's token, if one is needed.
 * @property {string[]} faults Page errors, CSP violations and dialogs. Any left at the end fail the test.
 * @property {Bus} freshBus An empty bus for this test alone.
 * @property {Bus} impatientBus The same, where an event may wait for only three seconds.
 * @property {(hash?: string, bus?: Bus) => Promise<void>} open
 * @property {(name: string) => Promise<void>} inspect Checks accessibility and the layout on a phone.
 *
 * @typedef {object} ForWorker
 * @property {IdentityProvider | null} provider Null in the project `open`.
 * @property {Bus} bus
 */

const CONSOLE = fileURLToPath(new URL("../../console", import.meta.url));
export const PHONE = { width: 375, height: 740 };

/** @type {(more: string[]) => (fixtures: {provider: IdentityProvider | null}, use: (bus: Bus) => Promise<void>, info: {project: {name: string}}) => Promise<void>} */
const busWith =
  (more) =>
  async ({ provider }, use, { project }) => {
    const signIn = provider ? [`--auth-issuer=${provider.issuer}`, `--auth-audience=${AUDIENCE}`, `--console-client-id=${CLIENT}`, `--admin=user:${ADMIN}`] : [];
    const bus = await startBus([...signIn, ...more], await provider?.token(ADMIN), project.name === "cluster");
    await use(bus);
    await bus.stop();
  };

/**
 * Serves the checkout's files in place of the binary's, with the headers of the real page.
 * Routes miss redirects, so index.html is the binary's right after a sign-in.
 * @param {Page} page
 */
async function serveFromDisk(page) {
  // Chromium cannot tell that such a page is on loopback, as the provider is.
  await page.context().grantPermissions(["local-network-access"]);
  await page.context().route(
    (url) => url.pathname.startsWith("/console/") && url.pathname !== "/console/config.json",
    async (route) => {
      const url = new URL(route.request().url());
      const path = join(CONSOLE, url.pathname.slice("/console/".length) || "index.html");
      if (!existsSync(path)) return route.fulfill({ status: 404 });
      const real = await fetch(new URL("/console/", url)).catch(() => null);
      if (!real) return route.abort();
      await real.arrayBuffer();
      const ofBody = /^(content-(type|length|encoding)|transfer-encoding|etag)$/;
      const headers = Object.fromEntries([...real.headers].filter(([name]) => !ofBody.test(name)));
      return route.fulfill({ path, headers });
    },
  );
}

/**
 * @param {Page} page
 * @param {string[]} faults
 */
async function watch(page, faults) {
  page.on("pageerror", (error) => faults.push(`page error: ${error.stack || error.message}`));
  page.on("dialog", (dialog) => {
    // A test that expects a dialog listens too.
    if (/** @type {any} */ (page).listenerCount("dialog") > 1) return;
    faults.push(`dialog: ${dialog.message()}`);
    void dialog.dismiss();
  });
  await page.exposeFunction("reportFault", (/** @type {string} */ fault) => faults.push(fault));
  await page.addInitScript(() =>
    addEventListener("securitypolicyviolation", (event) =>
      /** @type {any} */ (window).reportFault(
        `CSP: ${event.effectiveDirective} blocked ${event.blockedURI} at ${event.sourceFile}:${event.lineNumber}`,
      ),
    ),
  );
}

/**
 * @param {Page} page
 * @param {string} name
 */
async function inspect(page, name) {
  const wide = page.viewportSize() ?? PHONE;
  const looks = /** @type {const} */ ([
    ["wide-light", wide, "light"],
    ["phone-dark", PHONE, "dark"],
  ]);
  for (const [look, size, colorScheme] of looks) {
    await page.setViewportSize(size);
    await page.emulateMedia({ colorScheme, reducedMotion: "reduce" });
    // The legacy mode spares a second tab, which only frames from other origins need.
    const { violations } = await new AxeBuilder({ page })
      .options({ resultTypes: ["violations"], preload: false })
      .setLegacyMode()
      .analyze();
    if (process.env.SCREENSHOTS) {
      const path = join(process.env.SCREENSHOTS, `${name}-${look}.png`);
      await page.screenshot({ path, fullPage: true, caret: "initial" });
    }
    const grave = violations
      .filter(({ impact }) => impact === "serious" || impact === "critical")
      .flatMap(({ id, nodes }) => nodes.slice(0, 3).map((node) => `${id}: ${node.html}: ${node.failureSummary}`));
    expect.soft(grave, `accessibility of ${name}, ${look}`).toEqual([]);
    const width = await page.evaluate(() => document.documentElement.scrollWidth);
    expect.soft(width, `width of ${name}, ${look}`).toBeLessThanOrEqual(size.width);
  }
  await page.setViewportSize(wide);
  await page.emulateMedia({ colorScheme: "light" });
}

/**
 * @param {Page} page
 * @param {string} token
 */
export async function useToken(page, token) {
  await page.addInitScript((access) => {
    if (location.pathname === "/console/") sessionStorage.setItem("rioni.session", JSON.stringify({ access }));
  }, token);
}

/** @type {Fixtures<ForTest, ForWorker, PlaywrightTestArgs, PlaywrightWorkerArgs>} */
const fixtures = {
  provider: [
    // oxlint-disable-next-line no-empty-pattern -- Playwright reads a fixture's needs from the pattern.
    async ({}, use, { project }) => {
      const provider = project.name === "open" ? null : await startProvider();
      await use(provider);
      provider?.stop();
    },
    { scope: "worker" },
  ],
  bus: [busWith([]), { scope: "worker" }],
  freshBus: busWith([]),
  impatientBus: busWith(["--stalled-after-ms=3000", "--lag-history-interval-ms=1000"]),
  signedIn: [true, { option: true }],

  // oxlint-disable-next-line no-empty-pattern
  faults: async ({}, use) => {
    /** @type {string[]} */
    const faults = [];
    await use(faults);
    expect(faults).toEqual([]);
  },

  page: async ({ page, provider, signedIn, faults }, use) => {
    await watch(page, faults);
    if (process.env.CONSOLE_FROM_DISK === "1") await serveFromDisk(page);
    if (provider && signedIn) {
      // sign-in.spec.js goes through the provider's pages; the other specs start where that ends.
      await useToken(page, await provider.token(ADMIN));
    }
    await use(page);
  },

  open: ({ page, bus }, use) =>
    use(async (hash = "", target = bus) => {
      await page.goto(`${target.url}/console/#${hash.replace(/^#/, "")}`);
    }),
  // The cluster's pages are the same.
  inspect: ({ page }, use, { project }) => use(async (name) => (project.name === "cluster" ? undefined : inspect(page, name))),
};

export const test = base.extend(fixtures);
