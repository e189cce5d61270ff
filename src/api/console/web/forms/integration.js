// The form for an integration.

import { Refusal } from "../lib/api.js";
import { auth, headers } from "./credentials.js";
import { select, text } from "./fields.js";
import { group, merged, section } from "./groups.js";
import { ruleFields } from "./rules.js";

/** @param {boolean} isSaved */
export function integrationFields(isSaved) {
  const service = group({
    name: text("Name", { required: true, placeholder: "shop" }),
    protocol: select("Protocol", [
      ["http", "An HTTP API"],
      ["mcp", "A remote MCP server"],
    ]),
    base_url: text("Base URL", { required: true, placeholder: "https://shop.example/api/v2" }),
  });
  return merged([
    section("The service", service),
    section("Signing in", group({ auth: auth("integration", isSaved), headers })),
    section("Rules and rate limits for all its tools", group(ruleFields), false),
  ]);
}

/**
 * Turns the form's `headers` into the API's changes by name: a saved one that is left empty is kept, and null removes one.
 * @param {Record<string, any>} fields
 * @param {string[]} saved Their names.
 * @param {string} [at] The path of `fields` in its form.
 */
export function withHeaderChanges(fields, saved, at = "") {
  if (fields.headers === undefined) return fields;
  const edited = new Map(Object.entries(fields.headers ?? {}));
  const lacking = [...edited].find(([name, value]) => value === "" && !saved.includes(name));
  if (lacking) throw new Refusal(422, { field: `${at}headers.${lacking[0]}`, message: "Enter its value." });
  const removed = saved.filter((name) => ![...edited.keys()].some((kept) => kept.toLowerCase() === name.toLowerCase()));
  return {
    ...fields,
    headers: Object.fromEntries([
      ...removed.map((name) => [name, null]),
      ...[...edited].filter(([, value]) => value !== ""),
    ]),
  };
}
