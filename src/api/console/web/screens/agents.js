// Agents: which tools each has, and the code that connects it.

import { text } from "../forms/fields.js";
import { form, watchForChanges } from "../forms/form.js";
import { group } from "../forms/groups.js";
import { toolPicker } from "../forms/tool_picker.js";
import { Refusal, can, get, path, send } from "../lib/api.js";
import { ask } from "../lib/dialog.js";
import { pretty } from "../lib/json.js";
import { go, screen } from "../lib/navigation.js";
import { connectingCode } from "../lib/snippets.js";
import { longTable, pagedTable } from "../lib/table.js";
import {
  announce,
  button,
  card,
  codeBlock,
  counted,
  disclosure,
  empty,
  hint,
  link,
  page,
  switcher,
  tabs,
} from "../lib/widgets.js";
import { TOOL_COLUMNS } from "./tools.js";

/** @typedef {import("../lib/navigation.js").Address} Address */

const FORMATS = ["openai", "openai_responses", "anthropic", "gemini"];

/** @type {import("../lib/table.js").Columns} */
const COLUMNS = {
  Agent: (agent) => link(screen`/agents/${agent.id}`, agent.id),
  Tools: (agent) => counted(agent.tool_ids.length, "tool"),
};

export async function list() {
  const add = () => can("agent:write") && link("/console/new-agent", "New agent", "button primary");
  const advice =
    "An agent is a name for a set of tools. Give it some, and you get the code that connects your framework.";
  return page(
    { title: "Agents", actions: add() },
    await pagedTable("/v1/agents", {}, COLUMNS, empty("No agents yet", advice, add())),
  );
}

/** @param {Address} address */
export async function show({ id }) {
  const { data: tools } = await get(toolsRoute(id));
  if (tools.length === 0)
    return agentPage(id, tools, empty("This agent has no tools", "It exists once it is given one."));
  /** @param {string} format */
  const exported = async (format) =>
    codeBlock(`Tools for ${format}`, pretty((await get(toolsRoute(id), { format })).tools));
  const formats = () =>
    switcher("Format", Object.fromEntries(FORMATS.map((format) => [format, () => exported(format)])));
  return agentPage(
    id,
    tools,
    card("Its tools", longTable(TOOL_COLUMNS, tools), disclosure("As a model provider takes them", formats)),
    card(
      "Connect it",
      hint("Your code needs a key of this organisation with the scope call, in TOOLGATE_KEY."),
      connectingCode(id, tools[0].name),
    ),
  );
}

export function create() {
  const control = group(
    { agent_id: text("Agent's id", { required: true, placeholder: "front_desk" }), tool_ids: toolPicker },
    "card",
  )({});
  /** @param {{agent_id: string, tool_ids: string[]}} fields */
  const submit = async ({ agent_id: id, tool_ids: toolIds }) => {
    // The API would replace the tools of an agent that has this id.
    if ((await get(toolsRoute(id))).data.length > 0)
      throw new Refusal(409, { field: "agent_id", message: "An agent with this id exists already." });
    await save(id, toolIds);
  };
  return page(
    { title: "New agent", above: link("/console/agents", "Agents", "back") },
    form(control, { verb: "Save", submit, isGuarded: true }),
  );
}

/** @param {Address} address */
export async function edit({ id }) {
  const read = async () => {
    const { data, unreadable = [] } = await get(toolsRoute(id));
    return { tools: [...data, ...unreadable].map((tool) => ({ id: tool.id, name: tool.name })) };
  };
  const opened = await read();
  const [control, readAgain] = [
    group({ tool_ids: toolPicker }, "card")({ tool_ids: opened.tools }),
    watchForChanges(opened, read),
  ];
  /** @param {{tool_ids: string[]}} fields */
  const submit = ({ tool_ids: toolIds }) => readAgain().then(() => save(id, toolIds));
  return agentPage(id, opened.tools, form(control, { verb: "Save", submit, isGuarded: true }));
}

/** @param {string} id @param {string[]} toolIds */
async function save(id, toolIds) {
  if (toolIds.length === 0) throw new Refusal(422, { field: "tool_ids", message: "Add at least one tool." });
  await send("PUT", toolsRoute(id), { tool_ids: toolIds });
  announce(`Saved ${id}.`);
  await go(screen`/agents/${id}`);
}

/** @param {string} id @param {unknown[]} tools @param {import("../lib/dom.js").Child[]} content */
function agentPage(id, tools, ...content) {
  const address = screen`/agents/${id}`;
  const remove = async () => {
    const text = `It loses its ${counted(tools.length, "tool")}, and its calls end as unknown_tool. The tools themselves stay.`;
    const act = () => send("PUT", toolsRoute(id), { tool_ids: [] });
    if (await ask({ title: `Delete the agent ${id}?`, text, verb: "Delete", isDestructive: true, act }))
      await go("/console/agents");
  };
  const actions = can("agent:write") && tools.length > 0 && button("Delete", remove, "danger quiet");
  return page(
    { title: id, above: link("/console/agents", "Agents", "back"), actions },
    can("agent:write") && tabs({ Overview: address, Edit: `${address}/edit` }),
    ...content,
  );
}

/** @param {string} id */
function toolsRoute(id) {
  return path`/v1/agents/${id}/tools`;
}
