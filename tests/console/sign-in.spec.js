// Signing in at a real OpenID provider, and each way in which that goes wrong.

import { startBus } from "./bus.js";
import { expect, test } from "./fixtures.js";
import { ADMIN, AUDIENCE, CLIENT, startProvider } from "./provider.js";

/**
 * @import { Page } from "@playwright/test"
 * @import { Bus } from "./bus.js"
 */

test.use({ signedIn: false });

const signInButton = (/** @type {Page} */ page) => page.getByRole("button", { name: /^Sign in with/ });
const account = (/** @type {Page} */ page) => page.getByRole("group", { name: "Account" });
const session = (/** @type {Page} */ page) => page.evaluate(() => JSON.parse(sessionStorage["rioni.session"] ?? "null"));

/**
 * @param {Page} page
 * @param {string} user
 */
async function signIn(page, user) {
  await signInButton(page).click();
  await page.getByLabel("Name").fill(user);
  await page.getByRole("button", { name: "Continue" }).click();
  await expect(account(page)).toContainText(user);
}

/**
 * Creates an event type that only the administrator may see, and returns its name and its view.
 * @param {Bus} bus
 */
async function privateType(bus) {
  const name = bus.name("payroll");
  const only = [{ data_type: "user", value: ADMIN }];
  const reply = await bus.call("POST", "/event-types", {
    name,
    owning_application: "accounting",
    category: "undefined",
    schema: { type: "json_schema", schema: "{}" },
    authorization: { admins: only, readers: only, writers: only },
  });
  expect(reply.status, reply.text).toBe(201);
  return { name, view: `#/types/${name}` };
}

/**
 * Goes to the provider, and returns the state that its reply must carry.
 * @param {Page} page
 */
async function beginSignIn(page) {
  const request = page.waitForRequest(/code_challenge_method=S256/);
  await signInButton(page).click();
  await expect(page.getByLabel("Name")).toBeVisible();
  return new URL((await request).url()).searchParams.get("state");
}

test("sign in from a deep link, reload, and sign out", async ({ page, bus, open, inspect, provider }) => {
  const { name, view } = await privateType(bus);
  await open(`${view}?note=a%20b`);
  await expect(signInButton(page)).toBeVisible();
  await inspect("sign-in");

  await signIn(page, ADMIN);
  await expect(page).toHaveURL(`${bus.url}/console/${view}?note=a%20b`);
  await expect(page.getByRole("heading", { level: 1, name })).toBeVisible();
  await page.reload();
  await expect(page.getByRole("heading", { level: 1, name })).toBeVisible();
  await inspect("signed-in");
  const { access, refresh } = await session(page);
  expect(JSON.stringify(await page.context().storageState())).not.toContain(access);
  expect(await provider?.oidc.RefreshToken.find(refresh)).toBeTruthy();

  await page.getByRole("button", { name: "Sign out" }).click();
  await expect(signInButton(page)).toBeVisible();
  await expect(page.getByText(name)).toHaveCount(0);
  expect(await session(page)).toBeNull();
  await expect.poll(() => provider?.oidc.RefreshToken.find(refresh)).toBeFalsy();
});

test("a caller without rights is told so, and stays signed in", async ({ page, bus, open, inspect }) => {
  const { view } = await privateType(bus);
  await open(view);
  await signIn(page, "<img src=x onerror=alert(1)>");
  await expect(page.getByRole("alert")).toContainText(/denied/i);
  await expect(account(page)).toBeVisible();
  await inspect("refused");
});

test("a token is refreshed until the provider refuses", async ({ page, bus, open, provider }) => {
  const { name, view } = await privateType(bus);
  await open(view);
  await signIn(page, ADMIN);
  const expired = await provider?.token(ADMIN, -60);
  async function comeBackLater() {
    const stale = JSON.stringify({ ...(await session(page)), access: expired, expiresAt: 0 });
    await page.evaluate((value) => sessionStorage.setItem("rioni.session", value), stale);
    await page.reload();
  }

  await comeBackLater();
  await expect(page.getByRole("heading", { level: 1, name })).toBeVisible();

  const refreshToken = await provider?.oidc.RefreshToken.find((await session(page)).refresh);
  await refreshToken?.destroy();
  await comeBackLater();
  await expect(page.getByRole("alert")).toContainText("Your token has expired");
  // The provider still knows who this is.
  await signInButton(page).click();
  await expect(page.getByRole("heading", { level: 1, name })).toBeVisible();
});

test("a duplicated tab signs nobody out", async ({ page, bus, open }) => {
  const { name, view } = await privateType(bus);
  await open(view);
  await signIn(page, ADMIN);
  // A window that a page opens gets a copy of its session storage, as a duplicated tab does.
  const [copy] = await Promise.all([page.waitForEvent("popup"), page.evaluate(() => void window.open(location.href))]);
  const first = (await session(page)).refresh;
  await expect.poll(async () => [undefined, first].includes((await session(copy).catch(() => null))?.refresh)).toBe(false);
  await expect(copy).toHaveURL(`${bus.url}/console/${view}`);

  for (const tab of [page, copy, page, copy]) {
    const before = await session(tab);
    await tab.evaluate((value) => sessionStorage.setItem("rioni.session", value), JSON.stringify({ ...before, access: "expired", expiresAt: 0 }));
    await tab.reload();
    await expect(tab.getByRole("heading", { level: 1, name })).toBeVisible();
    expect((await session(tab)).refresh).not.toBe(before.refresh);
  }
});

test("a denial, a wrong state, issuer or code each say what happened", async ({ page, bus, open, inspect }) => {
  const home = `${bus.url}/console/`;
  const alert = page.getByRole("alert");
  await open("#/subscriptions");
  await beginSignIn(page);
  await page.getByRole("button", { name: "Deny" }).click();
  await expect(alert).toHaveText("The identity provider refused: <b>Not today</b> (access_denied).");
  await expect(page).toHaveURL(`${home}#/subscriptions`);
  await inspect("sign-in-denied");

  await beginSignIn(page);
  await page.goto(`${home}?code=abc&state=wrong`);
  await expect(alert).toContainText("its state differs");

  await page.goto(`${home}?code=abc&state=${await beginSignIn(page)}&iss=urn:other`);
  await expect(alert).toContainText("another issuer");

  const state = await beginSignIn(page);
  await page.goto(`${home}?code=abc&state=${state}`);
  await expect(alert).toContainText("invalid_grant");

  // A state counts once.
  await page.goto(`${home}?code=abc&state=${state}`);
  await expect(alert).toContainText("its state differs");
  expect(await session(page)).toBeNull();
});

test("a provider that is down is named", async ({ page, open }) => {
  const { issuer, stop } = await startProvider();
  const bus = await startBus([`--auth-issuer=${issuer}`, `--auth-audience=${AUDIENCE}`, `--console-client-id=${CLIENT}`]);
  stop();
  try {
    await open("#/", bus);
    await signInButton(page).click();
    await expect(page.getByRole("alert")).toContainText(`${issuer} cannot be reached`);
  } finally {
    await bus.stop();
  }
});

test("a page on plain HTTP says that it needs HTTPS", async ({ page, open }) => {
  // Loopback always counts as secure.
  await page.addInitScript(() => Object.defineProperty(window, "isSecureContext", { value: false }));
  await open();
  await signInButton(page).click();
  await expect(page.getByRole("alert")).toContainText("needs HTTPS");
});

test("without a client id, a token can be pasted", async ({ page, open, inspect, provider }) => {
  const token = await provider?.token(ADMIN);
  const bus = await startBus([`--auth-issuer=${provider?.issuer}`, `--auth-audience=${AUDIENCE}`], token);
  /** @param {string} text */
  async function paste(text) {
    await page.getByLabel("Access token").fill(text);
    await page.keyboard.press("Enter");
  }
  try {
    const { name, view } = await privateType(bus);
    await open(view, bus);
    await paste("not a tökén");
    await expect(page.getByRole("alert")).toContainText("That is no token");
    await inspect("sign-in-token");
    await paste("nonsense");
    await expect(page.getByRole("alert")).toContainText("does not accept it");
    await paste(` Bearer ${token} `);
    await expect(page.getByRole("heading", { level: 1, name })).toBeVisible();
    await expect(account(page)).toContainText(ADMIN);
  } finally {
    await bus.stop();
  }
});

test("the content security policy blocks script that gets into the page", async ({ page, bus, open, faults }) => {
  // The real headers, on a page that has been tampered with.
  await page.route(`${bus.url}/console/`, async (route) => {
    const response = await route.fetch();
    const body = (await response.text()).replace("</body>", "<script>window.injected = true</script></body>");
    await route.fulfill({ response, body });
  });
  await open();
  await expect(signInButton(page)).toBeVisible();
  expect(await page.evaluate(() => "injected" in window)).toBe(false);
  await expect(page.evaluate(() => (document.body.innerHTML = "<b>markup</b>"))).rejects.toThrow("TrustedHTML");
  await expect
    .poll(() => faults)
    .toEqual([expect.stringContaining("script-src-elem blocked inline"), expect.stringContaining("trusted-types")]);
  faults.length = 0;
});
