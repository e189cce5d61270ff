// A remote MCP server's tools: approving them, and reading how they differ from what was approved.

import { choiceList } from "../forms/choices.js";
import { text } from "../forms/fields.js";
import { explain, form } from "../forms/form.js";
import { group } from "../forms/groups.js";
import { can, get, path, send } from "../lib/api.js";
import { fill, h } from "../lib/dom.js";
import { pretty } from "../lib/json.js";
import { refresh, rememberQuery, screen } from "../lib/navigation.js";
import {
  announce,
  badge,
  button,
  buttons,
  card,
  counted,
  disclosure,
  empty,
  hint,
  link,
  notice,
} from "../lib/widgets.js";
import { integrationPage, usesGrants } from "./integrations.js";

/** In the order in which they need attention. @type {Record<string, "bad" | "warning" | "plain" | "good">} */
const STATES = { changed: "warning", gone: "bad", new: "plain", approved: "good" };

/** @param {import("../lib/navigation.js").Address} address */
export async function list({ id, query }) {
  const integration = await get(path`/v1/integrations/${id}`);
  const route = path`/v1/integrations/${integration.id}/remote-tools`;
  const needsPerson = usesGrants(integration) && !integration.auth.shared_grant;
  const person = group({
    end_user_id:
      needsPerson && text("End user's id", { required: true, hint: "The server is asked with this person's grant." }),
  })(query);
  const results = h("div", { class: "stack" });
  /** @param {{end_user_id?: string}} asWhom */
  const load = async (asWhom) => {
    rememberQuery(asWhom);
    fill(
      results,
      offers((await get(route, asWhom)).data, (tools) => send("POST", route, { tools, ...asWhom })),
    );
  };
  // The server may take seconds, so the rest of the screen does not wait for it.
  if (!needsPerson || query.end_user_id) {
    fill(results, hint("Asking the server…"));
    load(person.value()).catch((error) => fill(results, explain(error, person), buttons(button("Ask again", refresh))));
  }
  return integrationPage(
    integration,
    needsPerson && card("Ask as", form(person, { verb: "List its tools", submit: load })),
    results,
  );
}

/** @param {any[]} tools @param {(chosen: object[]) => Promise<any>} approve */
function offers(tools, approve) {
  if (tools.length === 0)
    return empty(
      "The server offers no tools",
      "Check that its address is the MCP endpoint itself, and that the credential may list tools.",
    );
  const order = Object.keys(STATES);
  const choices = tools
    .toSorted((a, b) => order.indexOf(a.state) - order.indexOf(b.state))
    .map((tool) => ({
      value: { name: tool.name, digest: tool.digest },
      name: revealed(tool.name),
      words: `${tool.state} ${tool.description}`,
      about: about(tool),
      isDisabled: !(can("agent:write") && tool.approvable && ["new", "changed"].includes(tool.state)),
    }));
  const control = choiceList(choices, "Choose at least one tool.");
  /** @param {object[]} chosen */
  const submit = async (chosen) => {
    announce(`Approved ${counted((await approve(chosen)).data.length, "tool")}.`);
    await refresh();
  };
  const advice = hint(
    "A model reads only what you approve, so read it first: a description can give the model orders.",
  );
  return card(
    "What the server offers",
    advice,
    can("agent:write") ? form(control, { verb: "Approve", submit }) : control.element,
  );
}

/** @param {any} tool */
function about(tool) {
  const saved = tool.tool && link(screen`/tools/${tool.tool}`, `Saved as ${tool.tool}`);
  return [
    buttons(badge(tool.state, STATES[tool.state]), tool.shortened && badge("shortened"), saved),
    tool.reason && tool.state !== "gone" && notice("warning", tool.reason),
    tool.state === "gone" && hint("The server no longer offers it. It can be called until you delete it."),
    tool.state === "changed" && differences(tool.approved, tool),
    tool.state !== "changed" && tool.description && h("p", {}, revealed(tool.description)),
    tool.state !== "changed" &&
      tool.parameters &&
      disclosure("Parameters", () => h("pre", { tabindex: 0 }, revealed(pretty(tool.parameters)))),
  ];
}

/** Both versions side by side. A line that the other lacks is marked. @param {any} approved @param {any} offered */
function differences(approved, offered) {
  const [before, after] = [approved, offered].map((tool) =>
    revealed(`${tool.description ?? ""}\n\n${pretty(tool.parameters)}`),
  );
  if (before === after)
    return hint("Its description and parameters are the same. What changed is something that no model reads.");
  return h(
    "div",
    { class: "columns" },
    side("Approved", before, after, "del"),
    side("Offered now", after, before, "ins"),
  );
}

/** @param {string} label @param {string} own @param {string} other @param {"del" | "ins"} mark */
function side(label, own, other, mark) {
  const unmatched = new Map();
  for (const line of other.split("\n")) unmatched.set(line, (unmatched.get(line) ?? 0) + 1);
  const lines = own.split("\n").map((line) => {
    const left = unmatched.get(line) ?? 0;
    unmatched.set(line, left - 1);
    return h(left > 0 ? "span" : mark, {}, `${line}\n`);
  });
  return h(
    "figure",
    { class: "code", "aria-label": label },
    h("figcaption", {}, label),
    h("pre", { tabindex: 0 }, lines),
  );
}

/** A model reads characters that a person cannot see, so those are written as escapes. @param {string} text */
function revealed(text) {
  return text.replace(/\p{Default_Ignorable_Code_Point}/gu, (hidden) => `\\u{${hidden.codePointAt(0)?.toString(16)}}`);
}
