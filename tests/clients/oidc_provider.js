// An authorisation server for test_oauth.py: `node oidc_provider.js PEM CLIENTS` prints its port.
// It is oidc-provider with its own login and consent pages. The routes under /test/ are for harness/provider.py.
import { generateKeyPairSync, randomUUID } from "node:crypto";
import { once } from "node:events";
import { readFileSync } from "node:fs";
import https from "node:https";
import process from "node:process";
import { json } from "node:stream/consumers";

import Provider from "oidc-provider";

const [pemFile, clients] = process.argv.slice(2);
const pem = readFileSync(pemFile);
const server = https.createServer({ key: pem, cert: pem });
await once(server.listen(0, "127.0.0.1"), "listening");
const { port } = server.address();

const HOUR = 3600;
const tokenRequests = [];
let accessTokenSecs = HOUR;
let gate;

const provider = new Provider(`https://127.0.0.1:${port}`, {
  clients: JSON.parse(clients),
  cookies: { keys: [randomUUID()] },
  jwks: { keys: [generateKeyPairSync("rsa", { modulusLength: 2048 }).privateKey.export({ format: "jwk" })] },
  features: {
    clientCredentials: { enabled: true },
    introspection: { enabled: true, allowedPolicy: () => true },
    revocation: { enabled: true, allowedPolicy: () => true },
  },
  findAccount: (_, accountId) => ({ accountId, claims: () => ({ sub: accountId }) }),
  pkce: { required: () => true },
  // A refresh token is then good once, and a second use revokes the whole grant.
  rotateRefreshToken: true,
  scopes: ["openid", "offline_access", "orders"],
  ttl: {
    AccessToken: () => accessTokenSecs,
    ...Object.fromEntries(
      ["ClientCredentials", "Grant", "IdToken", "Interaction", "RefreshToken", "Session"].map((kind) => [kind, HOUR]),
    ),
  },
});

const controls = {
  tokenRequests: () => tokenRequests,
  setLifetime: (secs) => void (accessTokenSecs = secs),
  hold: () => void (gate = Promise.withResolvers()),
  release: () => gate.resolve(),
  // The revocation endpoint would end the refresh token with it.
  dropAccessToken: async (token) => (await provider.AccessToken.find(token)).destroy(),
};

provider.use(async (ctx, next) => {
  if (!ctx.path.startsWith("/test/")) return next();
  ctx.body = { result: await controls[ctx.path.slice("/test/".length)](...(await json(ctx.req))) };
});

provider.use(async (ctx, next) => {
  if (ctx.path !== "/token") return next();
  await gate?.promise;
  const basic = ctx.get("Authorization").split(" ")[1];
  const client = basic && (await provider.Client.find(globalThis.atob(basic).split(":")[0]));
  // oidc-provider takes a secret in either place, whichever the client registered. Many servers do not.
  if (client?.clientAuthMethod === "client_secret_post") {
    ctx.status = 401;
    ctx.body = { error: "invalid_client" };
  } else {
    await next();
  }
  tokenRequests.push({ grant_type: ctx.oidc?.params?.grant_type, basic: Boolean(basic), ...ctx.body });
});

server.on("request", provider.callback());
process.stdout.write(`${port}\n`);
