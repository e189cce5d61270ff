// API keys, for an admin.

import { checkbox, text } from "../forms/fields.js";
import { filtered } from "../forms/form.js";
import { group } from "../forms/groups.js";
import { scopes } from "../forms/scopes.js";
import { get, path, send } from "../lib/api.js";
import { ask, showDialog } from "../lib/dialog.js";
import { h } from "../lib/dom.js";
import { refresh } from "../lib/navigation.js";
import { longTable } from "../lib/table.js";
import { announce, badge, button, buttons, codeBlock, empty, mono, notice, page, time } from "../lib/widgets.js";

const FIELDS = {
  name: text("Name", { placeholder: "What it is for" }),
  org_id: text("Organisation's id", { hint: "Give this, or make a platform key." }),
  platform: checkbox("A platform key", { hint: "It has no organisation of its own, and can act for any." }),
  scopes: scopes(["agent", "agent:write", "call", "admin"]),
};

/** @type {import("../lib/table.js").Columns} */
const COLUMNS = {
  Key: (key) => [key.name, h("p", { class: "hint" }, mono(key.id))],
  Organisation: (key) => key.org_id ?? badge("platform", "warning"),
  Scopes: (key) => buttons(key.scopes.map((/** @type {string} */ scope) => badge(scope))),
  Created: (key) => time(key.created_at),
  "": (key) => button("Revoke", () => revoke(key), "danger quiet"),
};

/** @param {import("../lib/navigation.js").Address} address */
export async function list({ query }) {
  const { data } = await get("/v1/keys");
  const load = ({ q = "" }) => {
    const found = data.filter((/** @type {any} */ key) =>
      [key.id, key.name, key.org_id].join(" ").toLowerCase().includes(q.toLowerCase()),
    );
    const advice =
      "Make one with the scope call for each runtime. TOOLGATE_ADMIN_KEY is not stored, so it is not listed.";
    return found.length > 0 ? longTable(COLUMNS, found) : empty(q ? "No key matches" : "No keys yet", advice);
  };
  return page(
    { title: "Keys", actions: button("New key", create, "primary") },
    await filtered(group({ q: text("Search") })(query), load),
  );
}

async function create() {
  let secret = "";
  /** @param {object} fields */
  const act = async (fields) => (secret = (await send("POST", "/v1/keys", fields)).key);
  if (!(await ask({ title: "New key", fields: FIELDS, verb: "Make the key", act }))) return;
  await refresh();
  showDialog("The new key", notice("warning", "Copy it now. It is not shown again."), codeBlock("Key", secret));
}

/** @param {any} key */
async function revoke(key) {
  const text = `Whatever uses ${key.id} is refused from its next request, and its console sessions and links end. This cannot be undone.`;
  const act = () => send("DELETE", path`/v1/keys/${key.id}`);
  if (!(await ask({ title: `Revoke the key ${key.name ?? key.id}?`, text, verb: "Revoke", isDestructive: true, act })))
    return;
  announce("Revoked.");
  await refresh();
}
