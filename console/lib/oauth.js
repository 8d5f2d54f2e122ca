// The authorization code flow with PKCE (RFC 6749, 7636 and 9207), for a client without a secret.

/**
 * @typedef {{issuer: string, client_id: string, scope: string | null, audience: string | null}} Client
 * @typedef {{state: string, verifier: string}} Attempt What must outlive the visit to the provider.
 * @typedef {{access: string, refresh?: string, id?: string, expiresAt?: number, origin?: string}} Tokens `origin` names their sign-in.
 */

const TIMEOUT_MS = 10_000;

/** The provider said no, so asking again will not help. */
export class Refusal extends Error {}

/**
 * @param {Client} client
 * @param {"login" | "none" | null} prompt Whether the provider must ask who this is, or must not.
 * @returns {Promise<{url: string, attempt: Attempt}>}
 */
export async function authorize(client, prompt) {
  if (!isSecureContext) throw new Error("Signing in needs HTTPS, or an address on localhost.");
  const url = await endpoint(client, "authorization_endpoint");
  const attempt = { state: random(), verifier: random() };
  const digest = await crypto.subtle.digest("SHA-256", new TextEncoder().encode(attempt.verifier));
  const query = {
    ...parameters(client),
    response_type: "code",
    redirect_uri: redirectUri(),
    scope: client.scope ?? "openid",
    state: attempt.state,
    code_challenge: base64url(new Uint8Array(digest)),
    code_challenge_method: "S256",
    ...(client.audience && { audience: client.audience }),
    ...(prompt && { prompt }),
  };
  for (const [name, value] of Object.entries(query)) url.searchParams.set(name, value);
  return { url: url.href, attempt };
}

/**
 * Checks what the provider sent back, and trades its code for tokens.
 * @param {Client} client
 * @param {Attempt | null} attempt
 * @param {URLSearchParams} reply
 */
export async function finish(client, attempt, reply) {
  // First, so that a link from anyone else can neither sign in nor put words on the page.
  if (!attempt || reply.get("state") !== attempt.state) {
    throw new Error("This reply is not for a sign-in that was started in this tab: its state differs.");
  }
  if (reply.has("iss") && reply.get("iss") !== client.issuer) {
    throw new Error(`This reply is from another issuer than ${client.issuer}.`);
  }
  if (reply.has("error")) throw refusal(Object.fromEntries(reply));
  return requestTokens(client, {
    grant_type: "authorization_code",
    code: reply.get("code") ?? "",
    redirect_uri: redirectUri(),
    code_verifier: attempt.verifier,
  });
}

/**
 * @param {Client} client
 * @param {string} token
 */
export function refresh(client, token) {
  return requestTokens(client, { grant_type: "refresh_token", refresh_token: token });
}

/**
 * @param {Client} client
 * @param {string} token
 */
export async function revoke(client, token) {
  await ask(await endpoint(client, "revocation_endpoint"), { client_id: client.client_id, token });
}

/**
 * A JWT's claims, unchecked and so only for display. Other tokens have none.
 * @param {string} token
 * @returns {Record<string, unknown>}
 */
export function claimsOf(token) {
  try {
    const binary = atob(token.split(".")[1].replaceAll("-", "+").replaceAll("_", "/"));
    return { ...JSON.parse(new TextDecoder().decode(Uint8Array.from(binary, (c) => c.charCodeAt(0)))) };
  } catch {
    return {};
  }
}

/**
 * @param {Client} client
 * @param {Record<string, string>} grant
 * @returns {Promise<Tokens>}
 */
async function requestTokens(client, grant) {
  const url = await endpoint(client, "token_endpoint");
  const { status, body } = await ask(url, { ...parameters(client), ...grant });
  if (body.error && status < 500 && status !== 429) throw refusal(body);
  if (typeof body.access_token !== "string") {
    throw new Error(`The identity provider sent no access token (status ${status}).`);
  }
  return {
    access: body.access_token,
    refresh: body.refresh_token,
    id: body.id_token,
    expiresAt: body.expires_in > 0 ? Date.now() + body.expires_in * 1000 : undefined,
  };
}

/**
 * @param {Client} client
 * @param {string} name
 */
async function endpoint({ issuer }, name) {
  const { status, body } = await ask(new URL(`${issuer.replace(/\/$/, "")}/.well-known/openid-configuration`));
  if (status !== 200) throw new Error(`The identity provider at ${issuer} answered discovery with ${status}.`);
  if (body.issuer !== issuer) throw new Error(`The identity provider's discovery does not name ${issuer} as issuer.`);
  const url = URL.canParse(body[name]) ? new URL(body[name]) : null;
  if (!url || !["https:", new URL(issuer).protocol].includes(url.protocol)) {
    throw new Error(`The identity provider's discovery has no usable ${name}.`);
  }
  return url;
}

/**
 * @param {URL} url
 * @param {Record<string, string>} [form]
 * @returns {Promise<{status: number, body: Record<string, any>}>}
 */
async function ask(url, form) {
  const post = form && { method: "POST", body: new URLSearchParams(form) };
  const response = await fetch(url, { ...post, credentials: "omit", signal: AbortSignal.timeout(TIMEOUT_MS) }).catch(
    (cause) => {
      throw new Error(
        `The identity provider at ${url.origin} cannot be reached. It may be down, or not allow requests from ` +
          `${location.origin}. Any origin but the issuer's also needs --console-connect-origin.`,
        { cause },
      );
    },
  );
  return { status: response.status, body: { ...(await response.json().catch(() => null)) } };
}

/** @param {Record<string, unknown>} reply */
function refusal({ error, error_description: description }) {
  return new Refusal(`The identity provider refused: ${description ? `${description} (${error})` : error}.`);
}

/**
 * RFC 8707 takes only a URI as `resource`.
 * @param {Client} client
 * @returns {Record<string, string>}
 */
function parameters({ client_id, audience }) {
  return audience && URL.canParse(audience) ? { client_id, resource: audience } : { client_id };
}

function redirectUri() {
  return new URL(".", location.href).href;
}

function random() {
  return base64url(crypto.getRandomValues(new Uint8Array(32)));
}

/** @param {Uint8Array} bytes */
function base64url(bytes) {
  return btoa(String.fromCharCode(...bytes)).replaceAll("+", "-").replaceAll("/", "_").replaceAll("=", "");
}
