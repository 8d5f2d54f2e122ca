// Who is signed in. Tokens live in sessionStorage, so they stay in this tab and end with it.

import { fill, h } from "./dom.js";
import { forgetDrafts } from "./drafts.js";
import * as oauth from "./oauth.js";

const SESSION = "rioni.session";
const ATTEMPT = "rioni.attempt";
const SIGNED_OUT = "rioni.signed-out";
const REFRESH_MARGIN_MS = 30_000;
const REVOKE_WAIT_MS = 2000;
/** After a reload, the page before may hold its lock for a moment. */
const LOCK_WAIT_MS = 1000;

let authentication = false;
/** @type {oauth.Client | null} */
let client = null;
/** @type {oauth.Tokens | null} */
let tokens = null;
/** @type {Promise<void> | null} */
let refreshing = null;
/** Why the sign-in view is shown, if something went wrong. */
let trouble = "";

/** Loads the settings, and finishes a sign-in if the provider has just sent the browser back. */
export async function start() {
  const response = await fetch("config.json");
  if (!response.ok) throw new Error(`The console's settings did not load (status ${response.status}).`);
  const config = await response.json();
  authentication = config.authentication;
  if (!authentication) return;
  client = config.issuer && config.client_id ? config : null;
  tokens = load(SESSION);
  if (!client) return;

  const reply = new URLSearchParams(location.search);
  if (reply.has("code") || reply.has("error")) await finishSignIn(client, reply);
  if (!tokens?.refresh || (await claim(`${SESSION}.${tokens.origin}`))) return;
  // A duplicated tab has a copy of the refresh token, and a provider takes a second use for theft.
  // So it asks for tokens of its own. If it gets none, the access token serves until it expires.
  keep({ ...tokens, refresh: undefined });
  await goToProvider(client, "none").catch(() => {});
}

/**
 * Takes a lock for as long as the page lives.
 * @param {string} name
 * @returns {Promise<boolean>} False if another tab has it.
 */
function claim(name) {
  return new Promise((resolve) => {
    const hold = () => new Promise(() => resolve(true));
    navigator.locks.request(name, { signal: AbortSignal.timeout(LOCK_WAIT_MS) }, hold).catch(() => resolve(false));
  });
}

/**
 * @param {oauth.Client} provider
 * @param {Parameters<typeof oauth.authorize>[1]} prompt
 */
async function goToProvider(provider, prompt) {
  const { url, attempt } = await oauth.authorize(provider, prompt);
  store(ATTEMPT, { ...attempt, hash: location.hash });
  if (prompt === "none") location.replace(url);
  else location.assign(url);
}

/**
 * @param {oauth.Client} provider
 * @param {URLSearchParams} reply
 */
async function finishSignIn(provider, reply) {
  const attempt = load(ATTEMPT);
  store(ATTEMPT, null);
  history.replaceState(null, "", location.pathname + (attempt?.hash ?? ""));
  try {
    keep({ ...(await oauth.finish(provider, attempt, reply)), origin: attempt.state });
    store(SIGNED_OUT, null);
  } catch (error) {
    trouble = messageOf(error);
  }
}

/**
 * The access token, refreshed first if it is about to expire.
 * @returns {Promise<string | null>}
 */
export async function token() {
  if (client && tokens?.refresh && remainingMs() < REFRESH_MARGIN_MS) {
    // One at a time: a provider that rotates refresh tokens takes a second use for theft.
    await (refreshing ??= renew(client, tokens.refresh).finally(() => (refreshing = null)));
  }
  return tokens?.access ?? null;
}

export function needsSignIn() {
  return authentication && !tokens;
}

/** Forgets a token that the bus no longer takes. */
export function expire() {
  if (!tokens) return;
  keep(null);
  trouble = "Your token has expired, or the bus does not accept it. Sign in again.";
  // Makes the router show the sign-in view, at the same address.
  dispatchEvent(new HashChangeEvent("hashchange"));
}

/** @returns {Node} */
export function signInView() {
  const alert = h("div", { role: "alert" });
  /** @param {string} text */
  const report = (text) => fill(alert, text && h("p", { class: "notice bad" }, text));
  report(trouble);
  return h(
    "section",
    { class: "card sign-in" },
    h("h1", {}, "Sign in"),
    h("p", { class: "muted" }, "The console shows and changes only what your own rights allow."),
    alert,
    client ? providerButton(client, report) : tokenForm(report),
  );
}

/** @returns {Node | null} */
export function accountMenu() {
  if (!tokens) return null;
  const claims = { ...oauth.claimsOf(tokens.access), ...oauth.claimsOf(tokens.id ?? "") };
  const names = [claims.name, claims.preferred_username, claims.email, claims.sub];
  const name = names.find((value) => typeof value === "string") ?? "Signed in";
  return h(
    "div",
    { class: "account", role: "group", "aria-label": "Account" },
    h("span", { title: name }, name),
    h("button", { type: "button", onclick: signOut }, "Sign out"),
  );
}

/**
 * @param {oauth.Client} provider
 * @param {(text: string) => void} report
 */
function providerButton(provider, report) {
  function signIn() {
    report("");
    goToProvider(provider, load(SIGNED_OUT) ? "login" : null).catch((error) => report(messageOf(error)));
  }
  const label = `Sign in with ${new URL(provider.issuer).hostname}`;
  return h("button", { type: "button", class: "primary", onclick: signIn }, label);
}

/** @param {(text: string) => void} report */
function tokenForm(report) {
  const input = h("input", { id: "token", type: "password", autocomplete: "off", required: true });
  const flag = h("code", {}, "--console-client-id");
  /** @param {Event} event */
  function submit(event) {
    event.preventDefault();
    const access = input.value.trim().replace(/^bearer\s+/i, "");
    if (!/^[!-~]+$/.test(access)) return report("That is no token: a token is ASCII text without spaces.");
    keep({ access });
    location.reload();
  }
  return h(
    "form",
    { class: "stack", onsubmit: submit },
    h("div", { class: "field" }, h("label", { for: input.id }, "Access token"), input),
    h("button", { class: "primary" }, "Use this token"),
    h("p", { class: "muted" }, "It stays in this tab. To sign in at your provider, start Rioni with ", flag, "."),
  );
}

/**
 * @param {oauth.Client} provider
 * @param {string} refreshToken
 */
async function renew(provider, refreshToken) {
  const old = tokens;
  try {
    const fresh = await oauth.refresh(provider, refreshToken);
    // Unless the user has signed out meanwhile.
    if (tokens === old) keep({ ...fresh, refresh: fresh.refresh ?? refreshToken, id: fresh.id ?? old?.id, origin: old?.origin });
  } catch (error) {
    if (!(error instanceof oauth.Refusal)) {
      // The provider may be back for the next call.
      if (remainingMs() <= 0) throw error;
    } else if (tokens) {
      // The access token serves until the bus refuses it.
      keep({ ...tokens, refresh: undefined });
    }
  }
}

async function signOut() {
  const refreshToken = tokens?.refresh;
  keep(null);
  store(SIGNED_OUT, true);
  forgetDrafts();
  if (client && refreshToken) {
    // A provider that is down, or cannot revoke, must not keep anyone signed in.
    const patience = new Promise((resolve) => setTimeout(resolve, REVOKE_WAIT_MS));
    await Promise.race([oauth.revoke(client, refreshToken).catch(() => {}), patience]);
  }
  // Also drops whatever the views hold in memory.
  location.reload();
}

function remainingMs() {
  return (tokens?.expiresAt ?? Infinity) - Date.now();
}

/** @param {oauth.Tokens | null} value */
function keep(value) {
  tokens = value;
  store(SESSION, value);
}

/**
 * @param {string} key
 * @param {unknown} value
 */
function store(key, value) {
  if (value === null) sessionStorage.removeItem(key);
  else sessionStorage.setItem(key, JSON.stringify(value));
}

/** @param {string} key */
function load(key) {
  try {
    return JSON.parse(sessionStorage.getItem(key) ?? "null");
  } catch {
    return null;
  }
}

/** @param {unknown} error */
function messageOf(error) {
  return error instanceof Error ? error.message : String(error);
}
