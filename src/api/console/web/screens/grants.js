// An integration's grants, and connecting one's own account.

import { number, text } from "../forms/fields.js";
import { form } from "../forms/form.js";
import { group } from "../forms/groups.js";
import { get, path, send } from "../lib/api.js";
import { ask } from "../lib/dialog.js";
import { refresh, rememberQuery, screen } from "../lib/navigation.js";
import { pagedTable } from "../lib/table.js";
import {
  announce,
  badge,
  button,
  buttons,
  card,
  codeBlock,
  empty,
  hint,
  link,
  mono,
  page,
  time,
} from "../lib/widgets.js";
import { integrationPage } from "./integrations.js";

/** @typedef {import("../lib/navigation.js").Address} Address */

const REDIRECT_URI = `${location.origin}/console/connected`;
const PENDING = "toolgate.consent";

const END_USER = text("End user's id", { required: true, hint: "As the runtime sends it in end_user_id." });

/** @param {Address} address */
export async function list({ id }) {
  const integration = await get(path`/v1/integrations/${id}`);
  /** @type {import("../lib/table.js").Columns} */
  const columns = {
    "End user": (grant) => mono(grant.end_user_id),
    State: (grant) => badge(grant.state, grant.state === "active" ? "good" : "bad"),
    Scope: (grant) => grant.scope,
    "Token expires": (grant) => time(grant.expires_at),
    "": (grant) => button("Forget", () => forget(integration, grant), "danger quiet"),
  };
  const none = hint(
    "Nobody has connected an account yet. Until a person does, their calls end as needs_authorization.",
  );
  const grants = await pagedTable(path`/v1/integrations/${id}/grants`, {}, columns, none);
  return integrationPage(
    integration,
    card("Grants", grants, buttons(button("Store a token", () => storeToken(integration)))),
    integration.auth?.type === "oauth2_user" && connect(integration),
  );
}

/**
 * Where the provider sends the person back. The end user comes from what this tab noted, never from the address, so a
 * forwarded link binds nobody's account.
 * @param {Address} address
 */
export async function finishConnecting({ query: { code, state, iss, error } }) {
  const pending = JSON.parse(sessionStorage.getItem(PENDING) ?? "null");
  if (!pending || pending.state !== state) {
    const start = link("/console/integrations", "Go to the integrations", "button");
    return page(
      { title: "Not connected" },
      empty("This tab did not ask for that consent", "Start again from the integration's grants.", start),
    );
  }
  const back = link(screen`/integrations/${pending.integration}/grants`, "Back to the grants", "button primary");
  if (!code)
    return page(
      { title: "Not connected" },
      empty("The provider gave no consent", `It answered: ${error ?? "nothing"}.`, back),
    );
  await send("POST", `${grantRoute(pending.integration, pending.endUser)}/exchange`, { code, state, iss });
  sessionStorage.removeItem(PENDING);
  rememberQuery({});
  return page(
    { title: "Connected" },
    empty("The account is connected", `Calls and tests for the end user ${pending.endUser} now act as it.`, back),
  );
}

/** @param {any} integration */
function connect(integration) {
  /** @param {{end_user_id: string}} fields */
  const submit = async ({ end_user_id: endUser }) => {
    const { url, state } = await send("POST", `${grantRoute(integration.id, endUser)}/authorize`, {
      redirect_uri: REDIRECT_URI,
    });
    sessionStorage.setItem(PENDING, JSON.stringify({ state, integration: integration.id, endUser }));
    location.assign(url);
  };
  return card(
    "Connect your own account",
    hint(
      "You sign in at the provider, and its tokens are stored under the id below. The provider has to allow this redirect URI.",
    ),
    codeBlock("Redirect URI", REDIRECT_URI),
    form(group({ end_user_id: END_USER })({ end_user_id: integration.auth.shared_grant }), { verb: "Connect", submit }),
  );
}

/** @param {any} integration */
async function storeToken(integration) {
  const fields = {
    end_user_id: END_USER,
    access_token: text("Access token", { required: true, secret: true }),
    ...(integration.auth?.type === "oauth2_user" && { refresh_token: text("Refresh token", { secret: true }) }),
    expires_in: number("Expires in seconds"),
    scope: text("Scope"),
  };
  /** @param {any} values */
  const act = ({ end_user_id: endUser, ...tokens }) => send("PUT", grantRoute(integration.id, endUser), tokens);
  if (
    await ask({
      title: "Store a token",
      text: "It replaces any grant that this end user has.",
      fields,
      verb: "Store",
      act,
    })
  )
    await refresh();
}

/** @param {any} integration @param {any} grant */
async function forget(integration, { end_user_id: endUser }) {
  const text = `Their tokens for ${integration.name} are deleted, and they have to connect again. The provider is not told.`;
  const act = () => send("DELETE", grantRoute(integration.id, endUser));
  if (!(await ask({ title: `Forget the grant of ${endUser}?`, text, verb: "Forget", isDestructive: true, act })))
    return;
  announce("Forgotten.");
  await refresh();
}

/** @param {string} integration @param {string} endUser */
function grantRoute(integration, endUser) {
  return path`/v1/integrations/${integration}/grants/${endUser}`;
}
