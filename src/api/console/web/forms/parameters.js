// The form for a tool's parameters. It knows the basic dialect, and any other schema is edited as JSON.

import { asChoices, checkbox, converted, lines, readAs, text } from "./fields.js";
import { group, map, merged, titled, variant } from "./groups.js";
import { orJson } from "./or_json.js";

/** @typedef {import("./fields.js").Field} Field */

const TYPES = asChoices("string", "integer", "number", "boolean", "array", "object");

/** In the form a parameter has `is_required`, where a schema lists the names in its parent's `required`. @type {Field} */
const properties = converted(
  group({ properties: (initial) => map("parameter", parameter)(initial) }),
  ({ properties = {}, required = [] }) => ({
    properties: mapValues(properties, (schema, name) => ({ ...schema, is_required: required.includes(name) })),
  }),
  ({ properties = {} }) => {
    const required = Object.keys(properties).filter((name) => properties[name].is_required);
    return {
      properties: mapValues(properties, (schema) => ({ ...schema, is_required: undefined })),
      required: required.length === 0 ? undefined : required,
    };
  },
);

/** @type {Field} */
const typed = variant("type", "Type", TYPES, keywordsOf, "inline flat");

const parameter = merged(
  [
    group({ description: text("Description") }, "flat wide"),
    typed,
    group({ is_required: checkbox("Required") }, "flat"),
  ],
  "flat",
);

export const parameters = orJson(
  "Parameters",
  (initial) => readAs(properties, (schema) => ({ type: "object", ...schema }))(initial ?? {}),
  { type: "object" },
);

/** @param {string} type @returns {Field} */
function keywordsOf(type) {
  if (type === "string") return group({ enum: lines("Allowed values", { placeholder: "One a line" }) });
  if (type === "array") return group({ items: titled("Each item", typed) }, "nested");
  if (type === "object") return merged([titled("Its properties", properties)], "nested");
  return group({});
}

/** @param {Record<string, any>} object @param {(value: any, name: string) => any} change */
function mapValues(object, change) {
  return Object.fromEntries(Object.entries(object).map(([name, value]) => [name, change(value, name)]));
}
