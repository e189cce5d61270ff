// The list of tools.

import { text } from "../forms/fields.js";
import { filtered } from "../forms/form.js";
import { group } from "../forms/groups.js";
import { can, path, send } from "../lib/api.js";
import { ask } from "../lib/dialog.js";
import { h } from "../lib/dom.js";
import { go, screen } from "../lib/navigation.js";
import { pagedTable } from "../lib/table.js";
import { announce, badge, button, counted, empty, link, notice, page } from "../lib/widgets.js";

const MOST_AGENTS_NAMED = 10;

/** @type {import("../lib/table.js").Columns} */
export const TOOL_COLUMNS = {
  Tool: (tool) => [link(screen`/tools/${tool.id}`, tool.name), h("p", { class: "hint clipped" }, tool.description)],
  Kind: (tool) => badge(tool.kind),
  Target: (tool) => h("span", { class: "clipped" }, targetOf(tool)),
  Health: (tool) =>
    tool.recent_failures > 0 ? badge(counted(tool.recent_failures, "failure"), "bad") : badge("no failures", "good"),
};

/** @param {import("../lib/navigation.js").Address} address */
export async function list({ query }) {
  const search = group({ q: text("Search", { placeholder: "Words of a name or a description" }) })(query);
  /** @param {{q?: string}} filters */
  const load = ({ q }) => {
    const ifEmpty = q ? empty("No tool matches", "Try fewer words.") : noTools();
    return pagedTable("/v1/tools", { q }, TOOL_COLUMNS, ifEmpty, (first) => first.unreadable?.map(unreadable));
  };
  return page({ title: "Tools", actions: waysToAdd() }, await filtered(search, load));
}

export function noTools() {
  const advice =
    "A tool is something that an agent can do: call your endpoint or an API, read a page, or ask your app.";
  if (!can("agent:write"))
    return empty("No tools yet", `${advice} Ask somebody with the scope agent:write to add one.`);
  return empty(
    "No tools yet",
    `${advice} Add one, try it, and then give it to an agent.`,
    waysToAdd(),
    link("/console/new-integration?protocol=mcp", "Add an MCP server", "button"),
  );
}

/** @param {any} tool */
export function targetOf(tool) {
  if (tool.kind === "app") return "The person's app";
  if (tool.kind === "fetch") return tool.fetch.allow_hosts.join(", ") || "Any public page";
  const within = tool.integration && `${tool.integration}:`;
  return [within, tool.kind === "webhook" && (tool.request?.method ?? "POST"), tool.url ?? tool.remote_name]
    .filter(Boolean)
    .join(" ");
}

/** @param {{id: string, name: string, agent_ids?: string[]}} tool */
export async function deleteTool({ id, name, agent_ids: agents = [] }) {
  const named =
    agents.slice(0, MOST_AGENTS_NAMED).join(", ") + (agents.length > MOST_AGENTS_NAMED ? " and others" : "");
  const taken = agents.length > 0 ? ` It is taken from ${counted(agents.length, "agent")}: ${named}.` : "";
  const text = `Its secrets, its call log and its statistics go with it.${taken} This cannot be undone.`;
  if (
    !(await ask({
      title: `Delete the tool ${name}?`,
      text,
      verb: "Delete",
      isDestructive: true,
      act: () => send("DELETE", path`/v1/tools/${id}`),
    }))
  )
    return;
  announce(`Deleted ${name}.`);
  await go("/console/tools");
}

function waysToAdd() {
  return (
    can("agent:write") && [
      link("/console/new-tool", "New tool", "button primary"),
      link("/console/import", "Import OpenAPI", "button"),
    ]
  );
}

/** @param {any} tool */
function unreadable(tool) {
  const text = `This replica cannot read the tool ${tool.name}, which a newer release may have saved: ${tool.reason}. `;
  return notice("warning", text, can("agent:write") && button("Delete", () => deleteTool(tool), "quiet"));
}
