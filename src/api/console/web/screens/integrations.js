// Integrations: the list, one of them, and its editor.

import { form, trackEdits, watchForChanges } from "../forms/form.js";
import { integrationFields, withHeaderChanges } from "../forms/integration.js";
import { can, get, path, send, withQuery } from "../lib/api.js";
import { ask, askToForce } from "../lib/dialog.js";
import { h } from "../lib/dom.js";
import { pretty } from "../lib/json.js";
import { go, screen } from "../lib/navigation.js";
import { pagedTable } from "../lib/table.js";
import {
  announce,
  badge,
  button,
  buttons,
  card,
  codeBlock,
  disclosure,
  empty,
  facts,
  hint,
  link,
  mono,
  notice,
  page,
  ruleLines,
  tabs,
  time,
} from "../lib/widgets.js";
import { TOOL_COLUMNS } from "./tools.js";

/** @typedef {import("../lib/navigation.js").Address} Address */

/** @type {import("../lib/table.js").Columns} */
const COLUMNS = {
  Integration: (integration) => link(screen`/integrations/${integration.id}`, integration.name),
  Protocol: (integration) => badge(integration.protocol),
  Address: (integration) => h("span", { class: "clipped" }, integration.base_url),
  "Signs in with": (integration) => integration.auth?.type ?? "nothing",
};

export async function list() {
  const add = () => can("agent:write") && link("/console/new-integration", "New integration", "button primary");
  const advice =
    "An integration holds one service's address and credential, which its tools share. A remote MCP server is one too.";
  /** @param {any} first */
  const unreadable = (first) =>
    first.unreadable?.map((/** @type {any} */ one) =>
      notice("warning", `This replica cannot read ${one.name}: ${one.reason}.`),
    );
  return page(
    { title: "Integrations", actions: add() },
    await pagedTable("/v1/integrations", {}, COLUMNS, empty("No integrations yet", advice, add()), unreadable),
  );
}

/** @param {Address} address */
export async function show({ id }) {
  const [integration, tools] = await Promise.all([
    get(path`/v1/integrations/${id}`),
    pagedTable("/v1/tools", { integration: id }, TOOL_COLUMNS, hint("It has no tools yet.")),
  ]);
  const add =
    integration.protocol === "mcp"
      ? link(screen`/integrations/${integration.id}/remote-tools`, "Approve the server's tools", "button")
      : link(withQuery("/console/new-tool", { start: "rest", integration: integration.name }), "Add a tool", "button");
  const definition = facts({
    Protocol: integration.protocol,
    "Signs in with": integration.auth?.type ?? "nothing",
    Provider: integration.discovered?.issuer,
    Headers: integration.header_names.join(", "),
    Rules: ruleLines(integration.rules),
    Id: mono(integration.id),
    Version: integration.version,
    Saved: time(integration.updated_at),
  });
  return integrationPage(
    integration,
    card("Its tools", tools, can("agent:write") && buttons(add)),
    card(
      "Definition",
      definition,
      disclosure("All of it, as JSON", () => codeBlock("Definition", pretty(integration))),
    ),
  );
}

/** @param {Address} address */
export function create({ query }) {
  const control = integrationFields(false)({ protocol: query.protocol });
  /** @param {any} fields */
  const submit = async (fields) => {
    const saved = await send("POST", "/v1/integrations", withHeaderChanges(fields, []));
    const next = usesGrants(saved) && can("call") ? "/grants" : saved.protocol === "mcp" ? "/remote-tools" : "";
    announce(`Saved ${saved.name}.`);
    await go(screen`/integrations/${saved.id}` + next);
  };
  return page(
    { title: "New integration", above: link("/console/integrations", "Integrations", "back") },
    form(control, { verb: "Save", submit, isGuarded: true }),
  );
}

/** @param {Address} address */
export async function edit({ id }) {
  const integration = await get(path`/v1/integrations/${id}`);
  const route = path`/v1/integrations/${integration.id}`;
  const control = integrationFields(true)({ ...integration, headers: integration.header_names });
  const [edits, readAgain] = [trackEdits(control), watchForChanges(integration, () => get(route))];
  const submit = async () => {
    const patch = {
      ...withHeaderChanges(edits(), integration.header_names),
      expected_version: (await readAgain()).version,
    };
    await askToForce((force) => send("PATCH", withQuery(route, { force }), patch));
    announce("Saved.");
    await go(screen`/integrations/${integration.id}`);
  };
  return integrationPage(integration, form(control, { verb: "Save", submit, isGuarded: true }));
}

/** The frame that an integration's screens share. @param {any} integration @param {import("../lib/dom.js").Child[]} content */
export function integrationPage(integration, ...content) {
  const address = screen`/integrations/${integration.id}`;
  const actions = can("agent:write") && button("Delete", () => remove(integration), "danger quiet");
  return page(
    {
      title: integration.name,
      lead: integration.base_url,
      above: link("/console/integrations", "Integrations", "back"),
      actions,
    },
    tabs({
      Overview: address,
      "Remote tools": integration.protocol === "mcp" && `${address}/remote-tools`,
      Grants: usesGrants(integration) && can("call") && `${address}/grants`,
      Edit: can("agent:write") && `${address}/edit`,
    }),
    ...content,
  );
}

/** @param {any} integration */
export function usesGrants(integration) {
  return ["oauth2_user", "user_token"].includes(integration.auth?.type);
}

/** @param {any} integration */
async function remove(integration) {
  const grants = usesGrants(integration) ? ", and so does every end user's grant" : "";
  const isDone = await ask({
    title: `Delete the integration ${integration.name}?`,
    text: `Its credential and its headers go with it${grants}. Its tools have to be deleted first. This cannot be undone.`,
    verb: "Delete",
    isDestructive: true,
    act: () => send("DELETE", withQuery(path`/v1/integrations/${integration.id}`, { force: usesGrants(integration) })),
  });
  if (!isDone) return;
  announce(`Deleted ${integration.name}.`);
  await go("/console/integrations");
}
