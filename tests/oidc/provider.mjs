// Runs oidc-provider over HTTPS on loopback, and prints its issuer. POST /rotate adds a signing key.
// CERT_FILE and KEY_FILE name its certificate; TOKEN_FORMAT is jwt or opaque.

import { generateKeyPairSync, randomUUID } from "node:crypto";
import { once } from "node:events";
import { readFileSync } from "node:fs";
import { createServer } from "node:https";
import Provider from "oidc-provider";

/** @returns {import("oidc-provider").JWK} */
function signingKey() {
  const { privateKey } = generateKeyPairSync("rsa", { modulusLength: 2048 });
  return { ...privateKey.export({ format: "jwk" }), kid: randomUUID(), use: "sig" };
}

/**
 * The secret has characters that must be encoded on their way.
 * @param {string} id
 * @returns {import("oidc-provider").ClientMetadata}
 */
function client(id) {
  return {
    client_id: id,
    client_secret: `${id}: 100% +secret`,
    grant_types: ["client_credentials"],
    token_endpoint_auth_method: id === "rioni" ? "client_secret_basic" : "client_secret_post",
    redirect_uris: [],
    response_types: [],
  };
}

/**
 * @param {string} issuer
 * @param {import("oidc-provider").JWK[]} keys The first one signs.
 * @returns {import("node:http").RequestListener}
 */
function provider(issuer, keys) {
  return new Provider(issuer, {
    jwks: { keys },
    clients: [client("shop"), client("rioni")],
    ttl: { ClientCredentials: 600 },
    features: {
      devInteractions: { enabled: false },
      clientCredentials: { enabled: true },
      introspection: { enabled: true, allowedPolicy: (_, caller) => caller.clientId === "rioni" },
      resourceIndicators: {
        defaultResource: () => "urn:rioni",
        getResourceServerInfo: (_, audience) => ({
          audience,
          scope:
            "nakadi.event_stream.read nakadi.event_stream.write nakadi.event_type.write nakadi.config.write",
          accessTokenFormat: process.env.TOKEN_FORMAT === "jwt" ? "jwt" : "opaque",
        }),
      },
    },
  }).callback();
}

const server = createServer({
  cert: readFileSync(process.env.CERT_FILE ?? ""),
  key: readFileSync(process.env.KEY_FILE ?? ""),
});
await once(server.listen(0, "127.0.0.1"), "listening");
const { port } = /** @type {import("node:net").AddressInfo} */ (server.address());
const issuer = `https://127.0.0.1:${port}`;
const keys = [signingKey()];
let serve = provider(issuer, keys);

server.on("request", (request, response) => {
  if (request.method === "POST" && request.url === "/rotate") {
    keys.unshift(signingKey());
    serve = provider(issuer, keys);
    response.end();
  } else {
    serve(request, response);
  }
});
console.log(`issuer ${issuer}`);
