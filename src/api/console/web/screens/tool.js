// One tool: how it is doing, what it is, and its secret.

import { select } from "../forms/fields.js";
import { can, get, path, send, withQuery } from "../lib/api.js";
import { charts } from "../lib/charts.js";
import { ask, showDialog } from "../lib/dialog.js";
import { h } from "../lib/dom.js";
import { pretty } from "../lib/json.js";
import { refresh, screen } from "../lib/navigation.js";
import { curl, verifyingCode } from "../lib/snippets.js";
import { table } from "../lib/table.js";
import {
  button,
  buttons,
  card,
  codeBlock,
  counted,
  disclosure,
  facts,
  hint,
  link,
  messageOf,
  mono,
  notice,
  page,
  ruleLines,
  tabs,
  time,
} from "../lib/widgets.js";
import { CALL_COLUMNS } from "./log.js";
import { testPanel } from "./test_panel.js";
import { deleteTool, targetOf } from "./tools.js";

/** @typedef {import("../lib/navigation.js").Address} Address */

const MOST_AGENTS_SHOWN = 50;

/** @type {[number, string][]} */
const OVERLAPS = [
  [3600, "For an hour"],
  [86_400, "For a day"],
  [604_800, "For a week"],
  [0, "No longer: it stops at once"],
];

/** @param {Address} address */
export async function show({ id }) {
  const [tool, stats, calls] = await Promise.all([
    get(path`/v1/tools/${id}`),
    charts(path`/v1/tools/${id}/stats`),
    recentCalls(id),
  ]);
  const agents = tool.agent_ids
    .slice(0, MOST_AGENTS_SHOWN)
    .map((/** @type {string} */ agent) => link(screen`/agents/${agent}`, agent));
  const more = tool.agent_ids.length - agents.length;
  const definition = facts({
    Kind: tool.kind,
    Target: targetOf(tool),
    Integration: tool.integration && link(screen`/integrations/${tool.integration}`, tool.integration),
    "Signs in with": tool.auth?.type,
    Headers: tool.header_names.join(", "),
    Delivery: `${tool.delivery}, within ${tool.timeout_ms} ms`,
    "Asks first": tool.ask_first && (tool.confirm_prompt || "Yes"),
    Rules: ruleLines(tool.rules),
    Agents:
      agents.length > 0
        ? buttons(agents, more > 0 && `and ${more} more`)
        : ["None yet. ", link("/console/agents", "Give it to an agent")],
    Id: mono(tool.id),
    Version: tool.version,
    Saved: time(tool.updated_at),
  });
  return toolPage(
    tool,
    tool.recent_failures > 0 &&
      notice("bad", h("strong", {}, `${counted(tool.recent_failures, "recent failure")}. `), tool.last_error),
    stats,
    card("Recent calls", calls),
    card(
      "Definition",
      definition,
      h(
        "div",
        {},
        disclosure("All of it, as JSON", () => codeBlock("Definition", pretty(tool))),
        disclosure("Call it with curl", () => curl({ tool: tool.name, arguments: {} })),
      ),
    ),
    tool.kind === "webhook" && signing(tool),
  );
}

/** @param {Address} address */
export async function tryOut({ id }) {
  const tool = await get(path`/v1/tools/${id}`);
  /** @param {string} action @returns {(call: object) => Promise<any>} */
  const post = (action) => (call) => send("POST", path`/v1/tools/${tool.id}/${action}`, call);
  if (tool.kind === "app")
    return toolPage(tool, notice("info", "An app tool runs in the person's app, so there is no request to try here."));
  const { element } = await testPanel({ schema: tool.parameters, test: post("test"), preview: post("preview") });
  return toolPage(tool, element);
}

/** The frame that a tool's screens share. @param {any} tool @param {import("../lib/dom.js").Child[]} content */
export function toolPage(tool, ...content) {
  const [address, mayWrite] = [screen`/tools/${tool.id}`, can("agent:write")];
  const actions = mayWrite && button("Delete", () => deleteTool(tool), "danger quiet");
  return page(
    { title: tool.name, lead: tool.description, above: link("/console/tools", "Tools", "back"), actions },
    mayWrite && tabs({ Overview: address, Try: tool.kind !== "app" && `${address}/try`, Edit: `${address}/edit` }),
    ...content,
  );
}

/** @param {any} tool As a create or a rotation answers it. */
export function showSecret(tool) {
  showDialog(
    `The signing secret of ${tool.name}`,
    notice("warning", "Copy it now. It is not shown again."),
    codeBlock("Signing secret", tool.secret),
    tool.public_key && codeBlock("Public key", tool.public_key),
    tool.request && hint("An existing API checks no signature, so you need this only if the endpoint is your own."),
    verifyingCode(tool),
  );
}

/** @param {any} tool */
function signing(tool) {
  return card(
    "Signing secret",
    facts({
      Secret: mono(`whsec_…${tool.secret_hint}`),
      Scheme: tool.signature_scheme,
      "Public key": tool.public_key && mono(tool.public_key),
    }),
    disclosure("Code that verifies a call", () => h("div", { class: "stack" }, verifyingCode(tool))),
    can("agent:write") && buttons(button("Rotate the secret", () => rotate(tool))),
  );
}

/** @param {any} tool */
async function rotate(tool) {
  let rotated;
  await ask({
    title: `Rotate the secret of ${tool.name}?`,
    text: "An endpoint that verifies calls needs the new secret before the old one stops signing.",
    fields: { overlap_secs: select("The old secret signs too", OVERLAPS) },
    verb: "Rotate",
    act: async (rotation) => (rotated = await send("POST", path`/v1/tools/${tool.id}/secret`, rotation)),
  });
  if (rotated) await refresh().then(showSecret.bind(null, rotated));
}

/** The log can be off, which must not hide the rest of the screen. @param {string} id */
async function recentCalls(id) {
  const columns = Object.fromEntries(Object.entries(CALL_COLUMNS).filter(([heading]) => heading !== "Tool"));
  try {
    const { data } = await get(path`/v1/tools/${id}/calls`, { limit: 5 });
    if (data.length === 0) return hint("No calls yet. They show here once an agent makes them.");
    return [table(columns, data), link(withQuery("/console/log", { tool: data[0].tool }), "All its calls in the log")];
  } catch (error) {
    return hint(messageOf(error));
  }
}
