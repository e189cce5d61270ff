// Importing OpenAPI in three steps: the document, the choice of operations, and the credentials.

import { choiceList } from "../forms/choices.js";
import { Fault, file, lines, text } from "../forms/fields.js";
import { form } from "../forms/form.js";
import { group, merged, section, tuple } from "../forms/groups.js";
import { integrationFields, withHeaderChanges } from "../forms/integration.js";
import { send, withQuery } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { go, screen } from "../lib/navigation.js";
import { longTable } from "../lib/table.js";
import { announce, button, buttons, card, counted, disclosure, empty, hint, link, page } from "../lib/widgets.js";
import { applyLibrary } from "./library.js";

/** The names go in a URL, which proxies limit to about 8 KiB. */
const MOST_QUERY_CHARS = 6000;

const DOCUMENT = merged([
  group(
    {
      file: file("OpenAPI document", { hint: "Swagger 2.0, or OpenAPI 3.0 or 3.1, as JSON or YAML." }),
      pasted: text("Or paste it", { rows: 4, keepSpaces: true }),
      integration: text("Integration's name", {
        required: true,
        placeholder: "shop",
        hint: "It will hold the API's address and credential.",
      }),
    },
    "card",
  ),
  section(
    "Options",
    group({
      base_url: text("Address, in place of the document's"),
      prefix: text("Prefix for the tools' names"),
      variable: lines("Parameters that the runtime gives", { hint: "The model never sees these." }),
    }),
    false,
  ),
]);

export function start() {
  const [control, steps] = [DOCUMENT({}), h("div")];
  /** @param {any} fields */
  const submit = async ({ file, pasted, ...options }) => {
    if (!file === !pasted)
      throw new Fault(control.locate?.(".file") ?? control.element, "Choose a file or paste a document, and not both.");
    /** @param {string[]} [only] */
    const read = (only) =>
      send("POST", withQuery("/v1/import/openapi", { ...options, only }), file ?? new Blob([pasted]));
    showStep(steps, choose(steps, await read(), read));
  };
  const heading = {
    title: "Import OpenAPI",
    lead: "Nothing is saved until the last step.",
    above: link("/console/tools", "Tools", "back"),
  };
  steps.append(form(control, { verb: "Read the document", submit }));
  return page(heading, steps);
}

/** @param {HTMLElement} steps @param {any} all What the whole document gives. @param {(only: string[]) => Promise<any>} read */
function choose(steps, all, read) {
  const skipped =
    all.skipped.length > 0 &&
    disclosure(`${counted(all.skipped.length, "operation")} cannot be imported`, () =>
      longTable({ Operation: (one) => one.operation, Reason: (one) => one.reason }, all.skipped),
    );
  if (all.tools.length === 0)
    return [empty("No operation to import", "The document has none that can become a tool."), skipped];
  const choices = all.tools.map((/** @type {any} */ tool) => {
    const operation = `${tool.request.method} ${tool.url}`;
    const about = h("p", { class: "hint clipped" }, h("strong", {}, operation), " ", tool.description);
    return { value: tool.name, name: tool.name, words: `${operation} ${tool.description}`, about };
  });
  /** @param {string[]} names */
  const submit = async (names) => {
    // It is read again, so that the OAuth scope is only what the chosen operations ask for.
    const fits = withQuery("", { only: names }).length <= MOST_QUERY_CHARS;
    const [imported, chosen] = [fits ? await read(names) : all, new Set(names)];
    const tools = imported.tools.filter((/** @type {any} */ tool) => chosen.has(tool.name));
    showStep(steps, save(imported.integrations, tools));
  };
  const control = choiceList(choices, "Choose at least one operation.");
  return card(
    "Choose the operations",
    hint("A model chooses better among few tools."),
    form(control, { verb: "Continue", submit, isGuarded: true }),
    skipped,
  );
}

/** @param {any[]} all Its integrations. @param {any[]} tools */
function save(all, tools) {
  const used = all.filter(({ name }) => tools.some((tool) => tool.integration === name));
  const control = group({ integrations: tuple(integrationFields(false)) })({
    integrations: used.map(withoutPlaceholders),
  });
  /** @param {{integrations: any[]}} edited */
  const submit = async (edited) => {
    const integrations = edited.integrations.map((fields, index) =>
      withHeaderChanges(fields, [], `integrations[${index}].`),
    );
    const renamed = new Map(used.map(({ name }, index) => [name, integrations[index].name]));
    const library = {
      integrations,
      tools: tools.map((tool) => ({ ...tool, integration: renamed.get(tool.integration) })),
    };
    await applyLibrary(library, false);
    announce(`Imported ${counted(tools.length, "tool")}.`);
    await go(screen`/integrations/${integrations[0].name}`);
  };
  return [
    h("h2", {}, "Check the address, and add the credential"),
    form(control, { verb: `Import ${counted(tools.length, "tool")}`, submit, isGuarded: true }),
  ];
}

/** The importer writes `${NAME}` where a secret belongs. @param {any} integration */
function withoutPlaceholders(integration) {
  const given = Object.entries(integration.auth ?? {}).filter(([, value]) => !/\$\{\w+\}/.test(value));
  return { ...integration, auth: Object.fromEntries(given), headers: Object.keys(integration.headers ?? {}) };
}

/** The step before is hidden meanwhile, so that this one cannot go stale. @param {HTMLElement} steps @param {import("../lib/dom.js").Child} content */
function showStep(steps, content) {
  const before = /** @type {HTMLElement} */ (steps.lastElementChild);
  const back = () => {
    step.remove();
    before.hidden = false;
    before.querySelector("input")?.focus();
  };
  const step = h("div", { class: "stack" }, buttons(button("Back", back)), content);
  before.hidden = true;
  steps.append(step);
  step.querySelector("input")?.focus();
  scrollTo(0, 0);
}
