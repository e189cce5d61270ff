// Making and changing a tool, and trying it before it is saved.

import { clearFaults, explain, form, trackEdits, watchForChanges } from "../forms/form.js";
import { toolFields } from "../forms/tool.js";
import { Refusal, get, getAll, path, send, withQuery } from "../lib/api.js";
import { fill, h } from "../lib/dom.js";
import { isSame } from "../lib/json.js";
import { go, screen } from "../lib/navigation.js";
import { announce, button, hint, link, page } from "../lib/widgets.js";
import { testPanel } from "./test_panel.js";
import { showSecret, toolPage } from "./tool.js";

/** @typedef {import("../lib/navigation.js").Address} Address */
/** @typedef {import("../forms/fields.js").Control} Control */

/** Each with its name, what it is for, and what its form starts with. @type {Record<string, [string, string, any]>} */
const STARTS = {
  webhook: ["Webhook", "Toolgate posts each call, signed, to an endpoint that you write.", { kind: "webhook" }],
  rest: [
    "REST API",
    "Each call becomes a request to an API that already exists.",
    { kind: "webhook", request: { method: "GET" } },
  ],
  fetch: ["Web page", "The model chooses a public page, and reads it as text.", { kind: "fetch" }],
  app: ["App tool", "The person's own app runs it, over a WebSocket.", { kind: "app" }],
};

/** The arguments of the kind `fetch` are fixed, so its form has none to read them from. */
const FETCH_SCHEMA = { properties: { url: { type: "string" }, offset: { type: "integer" } }, required: ["url"] };

/** @param {Address} address */
export async function create({ query }) {
  const above = link("/console/tools", "Tools", "back");
  if (!Object.hasOwn(STARTS, query.start))
    return page({ title: "New tool", lead: "What should a call do?", above }, starts());
  const [name, lead, initial] = STARTS[query.start];
  const control = toolFields(
    initial.kind,
    await getAll("/v1/integrations"),
    false,
  )({ ...initial, integration: query.integration });
  const fields = () => withHeaderValues({ kind: initial.kind, ...control.value() });
  const submit = async () => {
    const tool = await send("POST", "/v1/tools", fields());
    announce(`Saved ${tool.name}.`);
    await go(screen`/tools/${tool.id}`);
    if (tool.secret) showSecret(tool);
  };
  const note =
    initial.kind === "webhook" && "It is signed with a throwaway secret, since the tool gets its own when it is saved.";
  const [tryButton, panel] = trial(initial.kind, control, () => ({ tool: fields() }), note);
  return page(
    { title: `New tool: ${name}`, lead, above },
    form(control, { verb: "Save", submit, others: tryButton, isGuarded: true }),
    panel,
  );
}

/** @param {Address} address */
export async function edit({ id }) {
  const [tool, integrations] = await Promise.all([get(path`/v1/tools/${id}`), getAll("/v1/integrations")]);
  const route = path`/v1/tools/${tool.id}`;
  const control = toolFields(tool.kind, integrations, true)({ ...tool, headers: tool.header_names });
  const [edits, readAgain] = [trackEdits(control), watchForChanges(tool, () => get(route))];
  const submit = async () => {
    const patch = withHeaderValues(edits());
    const saved = await send("PATCH", route, { ...patch, expected_version: (await readAgain()).version });
    announce(`Saved ${saved.name}.`);
    await go(screen`/tools/${tool.id}`);
  };
  const [tryButton, panel] = trial(
    tool.kind,
    control,
    () => ({ tool_id: tool.id, tool: withHeaderValues(edits()) }),
    false,
  );
  return toolPage(tool, form(control, { verb: "Save", submit, others: tryButton, isGuarded: true }), panel);
}

function starts() {
  /** @param {string} address @param {string} name @param {string} purpose */
  const choice = (address, name, purpose) => link(address, [h("strong", {}, name), hint(purpose)], "card");
  return h(
    "div",
    { class: "tiles" },
    Object.entries(STARTS).map(([start, [name, purpose]]) =>
      choice(withQuery("/console/new-tool", { start }), name, purpose),
    ),
    choice("/console/import", "From OpenAPI", "Choose operations from an API's document."),
    choice(
      "/console/new-integration?protocol=mcp",
      "From an MCP server",
      "Add the server, and approve the tools that you want.",
    ),
  );
}

/**
 * A button that opens a test of what the editor holds, and the place where it opens.
 * @param {string} kind
 * @param {Control} editor
 * @param {() => object} unsaved The fields of `POST /v1/tests` that say what to test.
 * @param {string | false} note
 */
function trial(kind, editor, unsaved, note) {
  if (kind === "app") return [];
  const panel = h("div", { class: "stack" });
  /** @type {{schema: unknown, typed: () => unknown} | undefined} */
  let shown;
  /** @param {object} call */
  const test = async (call) => {
    clearFaults(editor.element);
    return send("POST", "/v1/tests", { ...unsaved(), call }).catch((error) => {
      throw error instanceof Refusal ? error.below("tool").below("call") : error;
    });
  };
  const open = async () => {
    try {
      const schema = kind === "fetch" ? FETCH_SCHEMA : (editor.value().parameters ?? {});
      if (!isSame(schema, shown?.schema)) {
        const { element, typed } = await testPanel({ schema, test, locate: editor.locate, initial: shown?.typed() });
        fill(panel, h("h2", {}, "Try it before saving"), note && hint(note), element);
        shown = { schema, typed };
      }
    } catch (error) {
      return explain(error, editor);
    }
    /** @type {HTMLElement} */ (panel.querySelector("input, select, textarea, .primary")).focus();
    panel.scrollIntoView();
  };
  return [button("Try before saving", open), panel];
}

/** A tool's headers are replaced together, so a change to one needs the values of all. @param {Record<string, any>} fields */
function withHeaderValues(fields) {
  const lacking = Object.keys(fields.headers ?? {}).find((name) => fields.headers[name] === "");
  if (lacking === undefined) return fields;
  throw new Refusal(422, {
    field: `headers.${lacking}`,
    message: "Enter its value. A tool's headers are all saved together.",
  });
}
