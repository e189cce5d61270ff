// The form for `request`, which maps a call to an existing API's request. Nested sources are edited as JSON.

import { asChoices, checkbox, converted, json, select, text } from "./fields.js";
import { group, map, merged, optional, section, titled, variant } from "./groups.js";
import { orJson } from "./or_json.js";

/** @typedef {import("./fields.js").Field} Field */

/** @type {[string, string][]} */
const SOURCES = [
  ["argument", "The model's argument"],
  ["variable", "The runtime's variable"],
  ["text", "Fixed text"],
  ["constant", "Fixed JSON"],
  ["call", "An id of the call"],
];

const mayBeAbsent = checkbox("May be absent");

/** @type {Record<string, Field>} */
const FIELDS_OF_SOURCE = {
  argument: group({ argument: text("Argument", { required: true }) }, "flat"),
  variable: group({ variable: text("Variable", { required: true }), optional: mayBeAbsent }, "flat"),
  text: group({ constant: text("Text", { required: true, keepSpaces: true }) }, "flat"),
  constant: group({ constant: json("JSON", { required: true, rows: 1 }) }, "flat"),
  call: group(
    { call: select("Id", asChoices("end_user_id", "session_id", "agent_id", "call_id")), optional: mayBeAbsent },
    "flat",
  ),
};

const style = group(
  { style: select("List style", [[undefined, "repeat"], ...asChoices("comma", "space", "pipe", "brackets")]) },
  "flat",
);
const [plain, styled] = [source(SOURCES), merged([source(SOURCES), style], "flat")];

const places = merged([
  group({
    path: titled("Path", map("path value", plain), "Each fills the {name} of the same name in the URL."),
    query: titled(
      "Query",
      map("query field", styled),
      "An argument that you place nowhere goes here for GET and DELETE, and otherwise in the body.",
    ),
    body: titled("Body", map("body field", styled)),
    headers: titled("Headers from the call", map("mapped header", plain)),
  }),
  section(
    "Encoding and whole bodies",
    group({
      encoding: select("Encoding", asChoices("json", "form", "multipart", "text")),
      content_type: text("Content type", { hint: "If it is not the encoding's own." }),
      whole_body: titled("The whole body, in place of its fields", source([[undefined, "None"], ...SOURCES])),
      caller_headers: select("Caller's number and session id", [
        [undefined, "Send them as headers"],
        [false, "Do not send them"],
      ]),
    }),
    false,
  ),
]);

/** @type {[string | undefined, string][]} */
const METHODS = [[undefined, "Toolgate's envelope, as a POST"], ...asChoices("GET", "POST", "PUT", "PATCH", "DELETE")];

export const mapping = orJson(
  "Request",
  optional(keepingPlaces, (request) => request.method),
  { encoding: "json" },
);

/** All methods share one set of places, so that choosing another keeps them. @type {Field} */
function keepingPlaces(initial) {
  const shared = places(initial);
  return variant("method", "Send", METHODS, (method) => (method ? () => shared : group({})))(initial);
}

/** In the form a source names its kind in `from`. @param {[string | undefined, string][]} choices @returns {Field} */
function source(choices) {
  return converted(
    variant("from", "From", choices, (from) => FIELDS_OF_SOURCE[from] ?? group({}), "inline flat"),
    (given) => ({
      ...given,
      from: typeof given.constant === "string" ? "text" : SOURCES.find(([kind]) => kind in given)?.[0],
    }),
    (edited) => edited.from && { ...edited, from: undefined },
  );
}
