// JSON whose numbers keep their digits, as they do in the gateway. A double would round an id above 2^53.

/** TypeScript does not know `rawJSON` yet. @type {any} */
const Json = JSON;

export const keepsDigits = "rawJSON" in JSON;

/** A number that a double would change stays opaque, and is written back as it came. @param {string} text @returns {any} */
export function parse(text) {
  /** @param {string} _key @param {unknown} value @param {{source: string}} context */
  const exact = (_key, value, { source }) =>
    typeof value === "number" && String(value) !== source ? Json.rawJSON(source) : value;
  return Json.parse(text, exact);
}

/** @param {unknown} value */
export function pretty(value) {
  return JSON.stringify(value, null, 2) ?? "";
}

/** @param {unknown} value @returns {value is Record<string, any>} */
export function isObject(value) {
  return typeof value === "object" && value !== null && !Array.isArray(value) && !Json.isRawJSON(value);
}

/** @param {unknown} a @param {unknown} b */
export function isSame(a, b) {
  return JSON.stringify(a ?? null) === JSON.stringify(b ?? null);
}
