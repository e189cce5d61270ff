// Talks to the control API, which `/console/api` serves to a session's cookie.

import { parse } from "./json.js";

/** @typedef {"agent" | "agent:write" | "call" | "admin"} Scope */
/** @typedef {{org_id: string, org_name: string, scopes: Scope[], platform: boolean, from_link: boolean}} Session */
/** @typedef {Record<string, string | number | boolean | string[] | null | undefined>} Query */
/** @typedef {{message: string, field?: string | null}} FieldFault */

const ORG_CHOICE = "toolgate.org";

/** Who is signed in, and for which organisation this tab acts. @type {Session | undefined} */
export let session;

/** The API's error body. A status of 0 means that no answer came. */
export class Refusal extends Error {
  /** @param {number} status @param {FieldFault & {faults?: FieldFault[]}} error */
  constructor(status, { message, field, faults }) {
    super(message);
    this.status = status;
    this.faults = faults ?? [{ message, field }];
  }

  /** For a body that has a form's fields below `member`: takes that from the start of each fault. @param {string} member */
  below(member) {
    const start = new RegExp(`^${member}\\.`);
    this.faults = this.faults.map(({ message, field }) => ({
      message: message.replace(start, ""),
      field: field?.replace(start, ""),
    }));
    return this;
  }
}

/** @param {Scope} scope */
export function can(scope) {
  return session?.scopes.includes(scope) ?? false;
}

/** A template's tag, which keeps each value within one segment. @param {TemplateStringsArray} parts @param {string[]} values */
export function path(parts, ...values) {
  // A browser resolves these two even when they are percent-encoded.
  if (values.some((value) => value === "." || value === "..")) throw new Error("An id cannot be . or ..");
  return String.raw(parts, ...values.map(encodeURIComponent));
}

/** Values that are empty are left out. @param {string} address @param {Query} query */
export function withQuery(address, query) {
  const pairs = Object.entries(query).flatMap(([name, values]) =>
    [values].flat().flatMap((value) => (value ? [[name, String(value)]] : [])),
  );
  return pairs.length === 0 ? address : `${address}?${new URLSearchParams(pairs)}`;
}

/** @param {string} route @param {Query} query */
export function get(route, query = {}) {
  return send("GET", withQuery(route, query));
}

/** Every page of a list. @param {string} route */
export async function getAll(route) {
  const items = [];
  for (let cursor; cursor !== null;) {
    const page = await get(route, { limit: 100, cursor });
    items.push(...page.data);
    cursor = page.next_cursor;
  }
  return items;
}

/** A file is sent as it is, and any other body as JSON. @param {string} method @param {string} route @param {unknown} [body] */
export function send(method, route, body) {
  // All tabs share the cookie, so each names its organisation, and is refused if another has signed in to a different one.
  const isAdmins = /^\/v1\/(orgs|keys)\b/.test(route);
  return request(method, route, session && !isAdmins ? { "Toolgate-Org": session.org_id } : {}, body);
}

export async function resumeSession() {
  adopt(await request("GET", "/session", {}));
}

/** @param {"/session" | "/session/link"} route @param {string} secret A key, or a link's token. */
export async function signIn(route, secret) {
  if (!/^[ -~]+$/.test(secret)) throw new Refusal(401, { message: "That is not a valid key or link." });
  adopt(await request("POST", route, { Authorization: `Bearer ${secret}` }));
}

export async function signOut() {
  await request("DELETE", "/session", {});
  localStorage.removeItem(ORG_CHOICE);
  forgetSession();
}

export function forgetSession() {
  session = undefined;
}

/** For a platform key. @param {string} id */
export async function chooseOrg(id) {
  if (!/^[\w-]+$/.test(id)) throw new Refusal(404, { message: "There is no such organisation." });
  await request("GET", "/v1/platform/limits", { "Toolgate-Org": id });
  localStorage.setItem(ORG_CHOICE, id);
  await resumeSession();
}

/** @param {Session} described */
function adopt(described) {
  const chosen = described.platform && localStorage.getItem(ORG_CHOICE);
  session = chosen && chosen !== described.org_id ? { ...described, org_id: chosen, org_name: chosen } : described;
}

/** @param {string} method @param {string} route @param {Record<string, string>} headers @param {unknown} [body] @returns {Promise<any>} */
async function request(method, route, headers, body) {
  const response = await fetch(`/console/api${route}`, {
    method,
    headers: { ...headers, "Toolgate-Console": "1" },
    body: body instanceof Blob ? body : JSON.stringify(body),
  }).catch(() => {
    throw new Refusal(0, { message: "The gateway cannot be reached. Check your connection and try again." });
  });
  const isJson = response.headers.get("Content-Type") === "application/json";
  const answer = isJson ? parse(await response.text()) : undefined;
  if (response.ok) return answer;
  throw new Refusal(response.status, answer?.error ?? { message: `The gateway answered ${response.status}.` });
}
