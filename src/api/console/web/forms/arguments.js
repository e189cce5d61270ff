// Makes the form for a call's arguments from a tool's schema. What it has no input for is typed as JSON.

import { isObject, pretty } from "../lib/json.js";
import { json, number, select, text } from "./fields.js";
import { group, optional, titled } from "./groups.js";
import { orJson } from "./or_json.js";

/** @typedef {import("./fields.js").Field} Field */

/** References can repeat a schema without end, so objects stop being opened after this many fields or levels. */
const [MOST_FIELDS, MOST_LEVELS] = [200, 4];

/** @param {any} root The tool's `parameters`. @returns {Field} */
export function argumentsOf(root) {
  let fields = 0;

  /** @param {any} schema @param {number} level @returns {Field} */
  function object(schema, level) {
    const properties = Object.entries(isObject(schema.properties) ? schema.properties : {});
    fields += properties.length;
    /** @param {string} name */
    const isRequired = (name) => Array.isArray(schema.required) && schema.required.includes(name);
    return optional(
      group(
        Object.fromEntries(properties.map(([name, of]) => [name, field(name, plain(of), isRequired(name), level)])),
      ),
    );
  }

  /** A required one may be left empty, since a test is also for seeing what happens then. @param {string} name @param {any} schema @param {boolean} isRequired @param {number} level */
  function field(name, schema, isRequired, level) {
    const about = [[schema.type, isRequired && "required"].filter(Boolean).join(", "), schema.description];
    const hint = about.filter((part) => typeof part === "string" && part).join(" · ");
    const values = schema.type === "boolean" ? [true, false] : schema.enum;
    if (Array.isArray(values)) return select(name, [[undefined, ""], ...values.map(asChoice)], { hint });
    if (schema.type === "string") return text(name, { hint, keepSpaces: true });
    if (schema.type === "integer" || schema.type === "number") return number(name, { hint });
    const size = isObject(schema.properties) ? Object.keys(schema.properties).length : 0;
    if (size > 0 && fields + size <= MOST_FIELDS && level < MOST_LEVELS)
      return titled(name, object(schema, level + 1), hint);
    return json(name, { hint, rows: 2, placeholder: schema.type === "array" ? "A JSON list, such as [1, 2]" : "JSON" });
  }

  /** Follows a reference, and drops null from the types, as Pydantic and zod write an optional value. @param {any} given */
  function plain(given) {
    const branches = Array.isArray(given?.anyOf)
      ? given.anyOf.filter((/** @type {any} */ branch) => branch?.type !== "null")
      : [];
    const own = { ...(branches.length === 1 && branches[0]), ...given };
    const steps = typeof own.$ref === "string" ? own.$ref.split("/").slice(1) : undefined;
    const schema = {
      ...steps?.reduce((/** @type {any} */ at, /** @type {string} */ step) => at?.[step], root),
      ...own,
    };
    const types = [schema.type].flat().filter((type) => type !== "null");
    return { ...schema, type: types.length === 1 ? types[0] : undefined };
  }

  return orJson("Arguments", object(plain(root), 1));
}

/** @param {unknown} value @returns {[unknown, string]} */
function asChoice(value) {
  return [value, typeof value === "string" ? value : pretty(value)];
}
