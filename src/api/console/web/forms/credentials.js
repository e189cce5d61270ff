// The forms for `auth` and for saved headers. Their secrets are never read back, so those fields start empty.

import { asChoices, checkbox, converted, json, lines, readAs, select, text } from "./fields.js";
import { group, map, merged, optional, section, titled, variant } from "./groups.js";

/** @typedef {import("./fields.js").Field} Field */

/** @type {[string | undefined, string][]} */
const TOOL_TYPES = [
  [undefined, "None"],
  ["bearer", "Bearer token"],
  ["api_key", "API key"],
  ["basic", "User name and password"],
  ["oauth2_client_credentials", "OAuth2 client credentials"],
  ["oauth2_jwt_bearer", "OAuth2 signed assertion"],
  ["mtls", "Client certificate"],
];

/** @type {typeof TOOL_TYPES} */
const INTEGRATION_TYPES = [
  ...TOOL_TYPES,
  ["oauth2_user", "OAuth2, as each end user"],
  ["user_token", "Each end user's stored token"],
];

/** @param {"tool" | "integration"} owner @param {boolean} isSaved */
export function auth(owner, isSaved) {
  const kept =
    owner === "tool" ? "Enter it again if you change how this signs in." : "Leave it empty to keep the saved one.";
  const hint = isSaved ? kept : "It is sealed, and never shown again.";
  const types = owner === "tool" ? TOOL_TYPES : INTEGRATION_TYPES;
  return optional(
    variant("type", "Sign in with", types, (type) => fieldsOf(type, hint)),
    (value) => value.type,
  );
}

/** It is given the saved names. A value that is left empty is "". @type {Field} */
export const headers = converted(
  titled("Headers for every call", texts("header", { secret: true }), "Values are sealed, and never shown again."),
  (names) => Object.fromEntries(names.map((/** @type {string} */ name) => [name, undefined])),
  (edited) => edited,
);

/** @param {string | undefined} type @param {string} hint @returns {Field} */
function fieldsOf(type, hint) {
  /** @param {string} label */
  const secret = (label) => text(label, { secret: true, hint });
  const privateKey = text("Private key", { rows: 4, placeholder: "PEM", hint });
  const client = { client_id: text("Client id"), client_secret: secret("Client secret") };
  const [tokenUrl, scope] = [text("Token URL"), text("Scope")];
  switch (type) {
    case "bearer":
      return group({ token: secret("Token") });
    case "api_key":
      return group({
        in: select("Sent in", asChoices("header", "query")),
        name: text("Key's name", { placeholder: "X-Api-Key" }),
        value: secret("Key"),
      });
    case "basic":
      return basic(secret("Password"));
    case "mtls":
      return group({
        certificate: text("Certificate chain", { rows: 4, placeholder: "PEM" }),
        private_key: privateKey,
      });
    case "oauth2_client_credentials":
      return oauth2({ token_url: tokenUrl, ...client, scope }, {});
    case "oauth2_jwt_bearer":
      return oauth2(
        { token_url: tokenUrl, issuer: text("Issuer"), private_key: privateKey, scope },
        {
          subject: text("Subject"),
          audience: text("Audience"),
          key_id: text("Key id"),
          claims: json("More claims"),
          ...client,
        },
      );
    case "oauth2_user":
      return oauth2(
        {
          discover: checkbox("Discover the provider", {
            hint: "For an MCP server, which then needs none of the next four.",
          }),
          authorize_url: text("Authorise URL"),
          token_url: tokenUrl,
          ...client,
          scope,
        },
        {
          issuer: text("Issuer", { hint: "Only for a provider that sends iss." }),
          redirect_uris: lines("Allowed redirect URIs"),
          shared_grant: text("Shared grant", { hint: "One end user's id, whose grant serves every call." }),
          authorize_params: titled("More fields of the request for consent", texts("consent field")),
        },
      );
    default:
      return group({});
  }
}

/** The API takes an empty password to mean that the user name is the secret. @param {Field} password */
function basic(password) {
  return converted(
    group({
      username: text("User name"),
      password,
      is_key: checkbox("There is no password: the user name is the secret"),
    }),
    (saved) => ({ ...saved, is_key: saved.username === null }),
    ({ is_key, ...edited }) => (is_key ? { ...edited, password: "" } : edited),
  );
}

/** @param {Record<string, Field>} usual @param {Record<string, Field>} rare */
function oauth2(usual, rare) {
  const ofAll = {
    client_auth: select("How the client id and secret are sent", [
      [undefined, "Whichever works"],
      ...asChoices("basic", "form", "basic_raw"),
    ]),
    params: titled("More fields of the token request", texts("token field")),
  };
  const noSecret = checkbox("There is no client secret", { hint: "This removes a saved one." });
  return readAs(
    merged([
      group(usual),
      section("More OAuth2 settings", group({ ...rare, ...ofAll, has_no_secret: noSecret }), false),
    ]),
    ({ has_no_secret, ...edited }) => (has_no_secret ? { ...edited, client_secret: null } : edited),
  );
}

/** Names with texts, of which one that is left empty is "". @param {string} noun @param {{secret?: boolean}} [options] */
function texts(noun, options) {
  return readAs(map(noun, text("Value", options)), (edited) =>
    Object.fromEntries(Object.entries(edited).map(([name, value]) => [name, value ?? ""])),
  );
}
