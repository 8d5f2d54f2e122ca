import { readFile } from "node:fs/promises";
import { connectionError, readText } from "./body.js";
import { isTransientStatus, TokenError } from "./errors.js";
import { isObject, type JsonObject, tryParse } from "./json.js";
import { describe, type Logger, quote } from "./log.js";
import { Scope } from "./waiting.js";

const TIMEOUT_MS = 10_000;
const MAX_REPLY_BYTES = 1 << 20;
const ASSUMED_LIFE_MS = 600_000;
const RETRY_PAUSE_MS = 1000;

export interface TokenSource {
  current(): Promise<string>;
  /** For a token that the bus has refused. Absent if there can be no other. */
  forget?(refused: string): void;
}

export interface ClientCredentials {
  tokenUrl: string | URL;
  clientId: string;
  clientSecret: string;
  /** Separated by spaces. */
  scope?: string | undefined;
  audience?: string | undefined;
}

// `fetch` would quote an invalid header in its error.
function isToken(text: unknown): text is string {
  return typeof text === "string" && /^[!-~]+$/.test(text);
}

export function fixedToken(token: string): TokenSource {
  if (!isToken(token)) throw new TypeError("the token must be printable ASCII without spaces");
  return { current: async () => token };
}

export function fileToken(path: string): TokenSource {
  // A file that has worked before is taken to be in the middle of a rotation.
  let hasWorked = false;
  return {
    async current() {
      const text = await readFile(path, "utf8").catch((error: unknown) => {
        throw new TokenError(`cannot read the token file: ${describe(error)}`, hasWorked);
      });
      const token = text.trim();
      if (!isToken(token)) throw new TokenError(`${path} holds no token`, hasWorked);
      hasWorked = true;
      return token;
    },
    forget() {},
  };
}

function lifeMs(token: string, expiresIn: unknown): number {
  // Entra's first version sends the number as a string.
  const seconds = Number.parseFloat(String(expiresIn));
  if (Number.isFinite(seconds)) return seconds * 1000;
  const claims = tryParse(Buffer.from(token.split(".")[1] ?? "", "base64url").toString());
  return isObject(claims) && typeof claims.exp === "number" ? claims.exp * 1000 - Date.now() : ASSUMED_LIFE_MS;
}

/** Gets tokens by client credentials (RFC 6749, section 4.4), and renews them at half of their life. */
export class TokenClient implements TokenSource {
  readonly #credentials: ClientCredentials;
  readonly #fetch: typeof fetch;
  readonly #logger: Logger;
  #kept: { token: string; renewAt: number; expiresAt: number; hasWarned?: true } | undefined;
  #fetching: Promise<string> | undefined;

  constructor(credentials: ClientCredentials, send: typeof fetch, logger: Logger) {
    this.#credentials = credentials;
    this.#fetch = send;
    this.#logger = logger;
  }

  async current(): Promise<string> {
    const kept = this.#kept;
    if (!kept || Date.now() >= kept.expiresAt) return this.#renew();
    if (Date.now() >= kept.renewAt && !this.#fetching) {
      // In the background, so that an endpoint that hangs delays no heartbeat.
      this.#renew().catch((error: unknown) => {
        if (!kept.hasWarned) this.#logger.warn(`rioni: keeping the old token after ${quote(error)}`);
        kept.hasWarned = true;
        kept.renewAt = Date.now() + RETRY_PAUSE_MS;
      });
    }
    return kept.token;
  }

  forget(refused: string): void {
    if (this.#kept?.token === refused) this.#kept = undefined;
  }

  #renew(): Promise<string> {
    return (this.#fetching ??= this.#obtain().finally(() => (this.#fetching = undefined)));
  }

  async #obtain(): Promise<string> {
    const askedAt = Date.now();
    const [status, answer] = await new Scope()
      .after(TIMEOUT_MS)
      .run((signal) => this.#ask(signal))
      .catch((error: unknown) => {
        throw new TokenError(connectionError("the token endpoint", error).message, true);
      });
    if (status >= 500 || isTransientStatus(status)) throw new TokenError(`the token endpoint failed: ${status}`, true);
    if (status !== 200) {
      // Only the code: a description may repeat what was sent.
      const { error } = answer;
      const code =
        typeof error === "string" && !error.includes(this.#credentials.clientSecret) ? `, ${quote(error)}` : "";
      throw new TokenError(`the token endpoint refuses: ${status}${code}`, false);
    }
    const token = answer.access_token;
    if (!isToken(token)) throw new TokenError("the token endpoint's reply has no access_token", false);
    const life = lifeMs(token, answer.expires_in);
    this.#kept = { token, renewAt: askedAt + life / 2, expiresAt: askedAt + life };
    return token;
  }

  async #ask(signal: AbortSignal): Promise<[number, JsonObject]> {
    const { tokenUrl, clientId, clientSecret, scope, audience } = this.#credentials;
    const basic = [clientId, clientSecret]
      .map((text) => new URLSearchParams({ "": text }).toString().slice(1))
      .join(":");
    const response = await this.#fetch(tokenUrl, {
      method: "POST",
      headers: { authorization: `Basic ${btoa(basic)}`, accept: "application/json" },
      body: new URLSearchParams({
        grant_type: "client_credentials",
        ...(scope && { scope }),
        ...(audience && { audience }),
      }),
      redirect: "manual",
      signal,
    });
    const answer = tryParse(await readText(response, signal, MAX_REPLY_BYTES));
    return [response.status, isObject(answer) ? answer : {}];
  }
}
