// The form for a tool of any kind.

import { auth, headers } from "./credentials.js";
import { checkbox, converted, lines, number, readAs, select, text } from "./fields.js";
import { group, map, merged, optional, section, titled, variant } from "./groups.js";
import { mapping } from "./mapping.js";
import { parameters } from "./parameters.js";
import { ruleFields } from "./rules.js";

/** @typedef {import("./fields.js").Field} Field */
/** @typedef {"webhook" | "app" | "mcp" | "fetch"} Kind */

/** @param {Kind} kind @param {any[]} integrations @param {boolean} isSaved @returns {Field} */
export function toolFields(kind, integrations, isSaved) {
  /** @param {string} protocol @returns {[string, string][]} */
  const named = (protocol) => integrations.filter((one) => one.protocol === protocol).map(({ name }) => [name, name]);
  const hasEndpoint = kind === "webhook" || kind === "mcp";
  return merged([
    section("What the model sees", group({ ...NAMING, ...(kind !== "fetch" && SCHEMA) })),
    kind === "webhook" && section("Where calls go", endpoint(named("http"))),
    kind === "webhook" &&
      section(
        "Signing in and signing",
        group({ auth: auth("tool", isSaved), headers, signature_scheme: SCHEME }),
        false,
      ),
    kind === "mcp" && section("The remote tool", remote(named("mcp"))),
    kind === "fetch" && section("Pages that it may read", group({ fetch: FETCH })),
    section("Asking first, rules and rate limits", group({ ...ASKING, ...ruleFields }), false),
    section(
      "Fitting the answer",
      group({ ...ANSWER, ...(kind !== "fetch" && FILTERS), ...(hasEndpoint && HTTP_ANSWER) }),
      false,
    ),
    section(
      "Delivery",
      group({ ...DELIVERY, action_only: kind === "app" && ACTION_ONLY, send_variables: kind === "webhook" && SENT }),
      false,
    ),
    section("Hints for MCP clients", group({ annotations: ANNOTATIONS }), false),
  ]);
}

/** @param {[string, string][]} integrations */
function endpoint(integrations) {
  const fields = group({
    integration: select("Integration", [[undefined, "None"], ...integrations], {
      hint: "An integration gives the address and the credential.",
    }),
    url: text("URL", {
      placeholder: "https://shop.example/orders/{id}",
      hint: "With an integration, a path such as /orders/{id}.",
    }),
    request: mapping,
  });
  // With an integration, an empty path is its `base_url` itself.
  return readAs(fields, (edited) => (edited.integration ? { ...edited, url: edited.url ?? "" } : edited));
}

/** @param {[string, string][]} integrations */
function remote(integrations) {
  return group({
    integration: select("Integration", [[undefined, "Choose an MCP server"], ...integrations]),
    remote_name: text("The server's name for it", { required: true }),
  });
}

const NAMING = {
  name: text("Name", { required: true, placeholder: "get_order", hint: "Lower-case letters, digits and underscores." }),
  description: text("Description", { required: true, rows: 2, hint: "What the tool does, and when to use it." }),
};

const SCHEMA = {
  parameters,
  parameters_dialect: select("Dialect", [
    ["basic", "Basic: fits every provider"],
    ["json_schema", "Full JSON Schema"],
  ]),
};

const SCHEME = select("Signature", [
  ["tool", "X-Tool-Signature"],
  ["standard_webhooks", "X-Tool-Signature and Standard Webhooks"],
  ["standard_webhooks_ed25519", "X-Tool-Signature and Standard Webhooks with Ed25519"],
]);

const FETCH = group({
  allow_hosts: lines("Only these hosts", {
    hint: "Such as example.com or *.example.com. A URL can carry data out, so name them if the model knows anything private.",
  }),
  deny_hosts: lines("Never these hosts"),
  robots: select("robots.txt", [
    [true, "Obey it"],
    [false, "Ignore it"],
  ]),
});

const ASKING = {
  ask_first: checkbox("Ask the person before every call"),
  confirm_prompt: text("Question", { placeholder: "Refund order {id}?" }),
};

const ANSWER = { result_max_bytes: number("Most bytes", { hint: "By default the platform's limit." }) };

const FILTERS = {
  result_overflow: select("A longer answer is", [
    ["cut", "Cut, as text"],
    ["shrink", "Shrunk, and stays JSON"],
  ]),
  result_fields: lines("Fields to keep", { hint: "Paths such as orders.id. By default all." }),
  result_variables: titled("Values for the runtime, not the model", map("variable", text("Path", { required: true }))),
};

const HTTP_ANSWER = { error_fields: lines("Fields to keep of an error"), result_headers: lines("Headers to return") };

const DELIVERY = {
  timeout_ms: number("Timeout in milliseconds", { placeholder: "10000" }),
  delivery: select("Sending again", [
    ["standard", "Standard"],
    ["idempotent", "Idempotent: safe to send again or abort"],
    ["at_most_once", "At most once, across replicas"],
  ]),
  repeat_window_secs: number("Repeat window in seconds", {
    hint: "For this long, an equal call gets the first one's result.",
  }),
  filler: text("What the agent says while it waits"),
};

const ACTION_ONLY = checkbox("End the call as soon as the app is told");

/** An empty list sends no variable, which differs from having no list. */
const SENT = converted(
  variant(
    "is_limited",
    "Variables in the envelope",
    [
      [false, "All but those taken from answers"],
      [true, "Only these"],
    ],
    (isLimited) => group({ names: isLimited && lines("Variables to send") }),
  ),
  (names) => ({ is_limited: names !== null, names }),
  ({ is_limited, names = [] }) => (is_limited ? names : undefined),
);

/** @param {string} label */
const hintField = (label) =>
  select(label, [
    [undefined, "Not said"],
    [true, "Yes"],
    [false, "No"],
  ]);

const ANNOTATIONS = optional(
  group(
    {
      title: text("Title"),
      readOnlyHint: hintField("Read-only"),
      destructiveHint: hintField("Destructive"),
      idempotentHint: hintField("Idempotent"),
      openWorldHint: hintField("Open world"),
    },
    "inline",
  ),
);
