// Tries a tool from a form made of its schema, and shows the request beside what the model would read.

import { argumentsOf } from "../forms/arguments.js";
import { json, text } from "../forms/fields.js";
import { form } from "../forms/form.js";
import { group, merged, section } from "../forms/groups.js";
import { get } from "../lib/api.js";
import { fill, h } from "../lib/dom.js";
import { pretty } from "../lib/json.js";
import { badge, buttons, card, codeBlock, disclosure, hint, mono, notice, outcomeBadge } from "../lib/widgets.js";

const CONTEXT = section(
  "What the runtime would add",
  group({
    variables: json("Variables", { placeholder: '{"customer_id": "c42"}' }),
    end_user_id: text("End user's id", { hint: "Whose grant is used, if the tool acts as the end user." }),
    session_id: text("Session's id"),
    agent_id: text("Agent's id"),
  }),
  false,
);

/**
 * @param {object} tool
 * @param {any} tool.schema
 * @param {(call: object) => Promise<any>} tool.test
 * @param {(call: object) => Promise<any>} [tool.preview]
 * @param {(path: string) => HTMLElement | undefined} [tool.locate] For a fault that lies outside the panel.
 * @param {unknown} [tool.initial] What an earlier panel's `typed` gave.
 */
export async function testPanel({ schema, test, preview, locate, initial }) {
  const own = merged([group({ arguments: argumentsOf(schema) }, "card"), CONTEXT])(initial);
  /** @param {string} path */
  const locateAnywhere = (path) => own.locate?.(path) ?? locate?.(path);
  const [left, results] = [hint(), h("div", { class: "stack", "aria-live": "polite" })];
  const showLeft = testsLeft(left);
  /** @param {object} call @param {HTMLElement | null} pressed */
  const submit = async (call, pressed) => {
    fill(results);
    if (preview && pressed === previewButton) fill(results, previewed(await preview(call)));
    else fill(results, tested(await test(call).finally(showLeft)));
    results.scrollIntoView({ block: "nearest" });
  };
  const previewButton = preview && h("button", {}, "Preview without sending");
  await showLeft();
  const element = h(
    "div",
    { class: "stack" },
    notice("info", "A test is a real request, and does not ask first: a tool that deletes, deletes."),
    form({ ...own, locate: locateAnywhere }, { verb: "Send a test", submit, others: [previewButton, left] }),
    results,
  );
  return { element, typed: own.value };
}

/** Gives what brings `element` up to date. That also happens when a used test comes back. @param {HTMLElement} element */
function testsLeft(element) {
  let timer = 0;
  const update = async () => {
    clearTimeout(timer);
    const left = await get("/v1/tests").catch(() => undefined);
    fill(element, left && `${left.remaining} of ${left.limit} tests left this minute`);
    if (left?.next_in_secs) timer = setTimeout(() => element.isConnected && update(), left.next_in_secs * 1000);
  };
  return update;
}

/** @param {any} test */
function tested(test) {
  const result = typeof test.result === "string" ? test.result : test.result !== null && pretty(test.result);
  const summary = buttons(
    outcomeBadge(test.outcome),
    test.status && badge(`HTTP ${test.status}`),
    badge(`${test.duration_ms} ms`),
    test.truncated && badge("shortened", "warning"),
  );
  const forModel = card(
    "What the model reads",
    summary,
    test.error && notice("bad", test.error),
    test.notice && notice("warning", test.notice),
    result ? codeBlock("Result", result) : hint("The result is empty."),
    test.headers && codeBlock("Returned headers", headerLines(test.headers)),
    test.variables && codeBlock("Variables, for the runtime alone", pretty(test.variables)),
    test.response_headers &&
      disclosure("The answer's headers, which the model does not see", () =>
        codeBlock("Headers", headerLines(test.response_headers)),
      ),
  );
  return h(
    "div",
    { class: "columns" },
    card("The request", test.request ? request(test.request) : hint("None could be made of these arguments.")),
    forModel,
  );
}

/** @param {any} preview */
function previewed(preview) {
  const { rule } = preview;
  return card(
    "What a call would send",
    rule &&
      notice(
        "warning",
        `A rule of the ${rule.owner} would ${rule.action === "deny" ? "deny it" : "make it ask first"}: `,
        mono(rule.when),
      ),
    preview.ok === false ? [buttons(outcomeBadge(preview.outcome)), notice("bad", preview.error)] : request(preview),
  );
}

/** @param {any} sent */
function request({ method, url, headers, body }) {
  return [
    codeBlock("Request", `${method} ${url}\n${headerLines(headers)}${body ? `\n\n${body}` : ""}`),
    hint("Credentials and signatures are masked."),
  ];
}

/** @param {Record<string, string>} headers */
function headerLines(headers) {
  return Object.entries(headers)
    .map(([name, value]) => `${name}: ${value}`)
    .join("\n");
}
