// Runs oidc-provider on loopback with the console as a public client. Any name may sign in.

import { generateKeyPairSync, randomUUID } from "node:crypto";
import { once } from "node:events";
import { createServer } from "node:http";
import Provider, { interactionPolicy } from "oidc-provider";

/** @typedef {Awaited<ReturnType<typeof startProvider>>} IdentityProvider */

export const ADMIN = "ada";
export const AUDIENCE = "urn:rioni";
export const CLIENT = "console";

// The provider's own pages load a font from the internet.
const FORM = `<!doctype html><title>Provider</title><form>
<label>Name <input name="user"></label><button>Continue</button><button name="deny">Deny</button></form>`;

export async function startProvider() {
  const server = createServer();
  await once(server.listen(0, "127.0.0.1"), "listening");
  const { port } = /** @type {import("node:net").AddressInfo} */ (server.address());
  const issuer = `http://127.0.0.1:${port}`;
  const { privateKey } = generateKeyPairSync("rsa", { modulusLength: 2048 });
  const api = /** @type {const} */ ({ audience: AUDIENCE, scope: "", accessTokenFormat: "jwt" });

  // The client is native only for its port. A page's client is not asked for consent each time.
  const policy = interactionPolicy.base();
  policy.get("consent")?.checks.remove("native_client_prompt");

  const oidc = new Provider(issuer, {
    interactions: { policy },
    jwks: { keys: [{ ...privateKey.export({ format: "jwk" }), kid: randomUUID(), use: "sig" }] },
    cookies: { keys: [randomUUID()] },
    clients: [
      {
        client_id: CLIENT,
        // Only a native client's redirect URI matches on any loopback port.
        application_type: "native",
        redirect_uris: ["http://127.0.0.1/console/"],
        token_endpoint_auth_method: "none",
        grant_types: ["authorization_code", "refresh_token"],
      },
    ],
    pkce: { required: () => true },
    clientBasedCORS: () => true,
    issueRefreshToken: () => true,
    findAccount: (_, sub) => ({ accountId: sub, claims: () => ({ sub }) }),
    ttl: { AccessToken: 3600, IdToken: 3600, RefreshToken: 7200, Interaction: 600, Session: 7200, Grant: 7200 },
    features: {
      devInteractions: { enabled: false },
      revocation: { enabled: true },
      resourceIndicators: { getResourceServerInfo: () => api },
    },
  });
  const serve = oidc.callback();

  /** @type {(...exchange: Parameters<import("node:http").RequestListener>) => Promise<unknown>} */
  async function interact(request, response) {
    const query = new URL(request.url ?? "", issuer).searchParams;
    const accountId = query.get("user");
    if (query.has("deny")) {
      const refusal = { error: "access_denied", error_description: "<b>Not today</b>" };
      return oidc.interactionFinished(request, response, refusal);
    }
    if (!accountId) return response.setHeader("content-type", "text/html").end(FORM);
    const grant = new oidc.Grant({ accountId, clientId: CLIENT });
    grant.addOIDCScope("openid");
    const consent = { grantId: await grant.save() };
    return oidc.interactionFinished(request, response, { login: { accountId }, consent });
  }

  server.on("request", (request, response) => {
    if (!request.url?.startsWith("/interaction/")) return void serve(request, response);
    interact(request, response).catch((error) => response.writeHead(500).end(String(error)));
  });

  return {
    issuer,
    oidc,
    /**
     * Issues an access token without a browser.
     * @param {string} accountId
     * @returns {Promise<string>}
     */
    async token(accountId, expiresIn = 3600) {
      const resourceServer = { ...api, identifier: () => AUDIENCE };
      const claims = { accountId, expiresIn, resourceServer, client: await oidc.Client.find(CLIENT) };
      return new oidc.AccessToken(/** @type {any} */ (claims)).save();
    },
    stop() {
      server.close();
      server.closeAllConnections();
    },
  };
}
