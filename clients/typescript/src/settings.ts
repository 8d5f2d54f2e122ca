// Turns a client's options and the environment into its connection.
import { readFileSync } from "node:fs";
import { Http } from "./http.js";
import type { Logger } from "./log.js";
import { type ClientCredentials, fileToken, fixedToken, TokenClient } from "./tokens.js";

interface Credentials {
  token?: string | undefined;
  /** A file with the token, read again for each request. */
  tokenFile?: string | undefined;
  clientCredentials?: ClientCredentials | undefined;
}

/** If no credentials are given, they come from the variables that the command line reads. */
export interface ClientOptions extends Credentials {
  /** By default `RIONI_URL`, or else `http://127.0.0.1:8080`. */
  url?: string | URL | undefined;
  /** By default `console`. */
  logger?: Logger;
  /** Replaces the built-in one, say for a proxy or a client certificate. */
  fetch?: typeof fetch;
}

function variable(name: string): string | undefined {
  return process.env[`RIONI_${name}`] || undefined;
}

function credentialsFromEnvironment(): Credentials {
  const [token, tokenFile, tokenUrl, clientId] = ["TOKEN", "TOKEN_FILE", "TOKEN_URL", "CLIENT_ID"].map(variable);
  if (!tokenUrl) {
    if (clientId && !token && !tokenFile) throw new TypeError("RIONI_CLIENT_ID needs RIONI_TOKEN_URL");
    return { token, tokenFile };
  }
  const secretFile = variable("CLIENT_SECRET_FILE");
  const clientSecret = secretFile ? readFileSync(secretFile, "utf8").trim() : variable("CLIENT_SECRET");
  if (!clientId || !clientSecret) {
    throw new TypeError("RIONI_TOKEN_URL needs RIONI_CLIENT_ID, and RIONI_CLIENT_SECRET or RIONI_CLIENT_SECRET_FILE");
  }
  const [scope, audience] = ["TOKEN_SCOPE", "TOKEN_AUDIENCE"].map(variable);
  return { token, tokenFile, clientCredentials: { tokenUrl, clientId, clientSecret, scope, audience } };
}

// No error quotes the URL, since it may hold a password.
function checkedUrl(name: string, text: string | URL, caVariable: string, options: ClientOptions): URL {
  const url = URL.canParse(String(text)) ? new URL(text) : undefined;
  if (url?.protocol !== "http:" && url?.protocol !== "https:")
    throw new TypeError(`${name} must start with http:// or https://`);
  if (url.username || url.password) throw new TypeError(`${name} must not hold a user or a password`);
  if (url.protocol === "https:" && variable(caVariable) && !process.env.NODE_EXTRA_CA_CERTS && !options.fetch) {
    throw new TypeError(`Node's fetch cannot use RIONI_${caVariable}: name that file in NODE_EXTRA_CA_CERTS`);
  }
  return url;
}

export function connect(options: ClientOptions): Http {
  const { logger = console, fetch: send = (input, init) => fetch(input, init) } = options;
  const url = checkedUrl("the URL", options.url ?? variable("URL") ?? "http://127.0.0.1:8080", "CA_FILE", options);
  const isGiven = (options.token ?? options.tokenFile ?? options.clientCredentials) !== undefined;
  const { token, tokenFile, clientCredentials } = isGiven ? options : credentialsFromEnvironment();
  const plain = tokenFile !== undefined ? fileToken(tokenFile) : token !== undefined ? fixedToken(token) : undefined;
  if (!clientCredentials) return new Http(url, plain, send, logger);
  if (plain) throw new TypeError("give a token or client credentials, not both");
  const tokenUrl = checkedUrl("the token URL", clientCredentials.tokenUrl, "TOKEN_CA_FILE", options);
  return new Http(url, new TokenClient({ ...clientCredentials, tokenUrl }, send, logger), send, logger);
}
