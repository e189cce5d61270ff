// Organisations, for an admin.

import { checkbox, lines, readAs, text } from "../forms/fields.js";
import { filtered, form, trackEdits, watchForChanges } from "../forms/form.js";
import { group, merged, section } from "../forms/groups.js";
import { can, chooseOrg, get, path, send, session, withQuery } from "../lib/api.js";
import { ask } from "../lib/dialog.js";
import { go, screen } from "../lib/navigation.js";
import { longTable } from "../lib/table.js";
import { announce, badge, button, empty, link, mono, page, time } from "../lib/widgets.js";

/** A patch changes only the lists that it gives, so an emptied one has to be given. */
const EGRESS = readAs(
  group({
    allow_hosts: lines("Only these hosts", {
      hint: "Such as example.com or *.example.com. If there are none, any public host.",
    }),
    deny_hosts: lines("Never these hosts"),
    report_only: checkbox("Only report what the lists would refuse"),
  }),
  ({ allow_hosts = [], deny_hosts = [], report_only = false }) => ({ allow_hosts, deny_hosts, report_only }),
);

/** @type {import("../lib/table.js").Columns} */
const COLUMNS = {
  Organisation: (org) => link(screen`/orgs/${org.id}`, org.name),
  Id: (org) => mono(org.id),
  State: (org) => (org.suspended ? badge("suspended", "bad") : badge("active", "good")),
  Created: (org) => org.id !== "default" && time(org.created_at),
  "": (org) =>
    can("agent") && !org.suspended && button("Open its console", () => chooseOrg(org.id).then(() => go("/console"))),
};

/** @param {import("../lib/navigation.js").Address} address */
export async function list({ query }) {
  const { data } = await get("/v1/orgs");
  const load = ({ q = "" }) => {
    const found = data.filter((/** @type {any} */ org) =>
      `${org.id} ${org.name}`.toLowerCase().includes(q.toLowerCase()),
    );
    return found.length > 0
      ? longTable(COLUMNS, found)
      : empty("No organisation matches", "Try a part of its name or id.");
  };
  const heading = {
    title: "Organisations",
    lead: "One for each customer.",
    actions: link("/console/new-org", "New organisation", "button primary"),
  };
  return page(heading, await filtered(group({ q: text("Search") })(query), load));
}

export function create() {
  /** @param {object} fields */
  const submit = async (fields) => {
    const org = await send("POST", "/v1/orgs", fields);
    announce(`Saved ${org.name}.`);
    await go(screen`/orgs/${org.id}`);
  };
  return page(
    { title: "New organisation", above: back() },
    form(orgFields(false)({}), { verb: "Save", submit, isGuarded: true }),
  );
}

/** @param {import("../lib/navigation.js").Address} address */
export async function edit({ id }) {
  const route = path`/v1/orgs/${id}`;
  const org = await get(route);
  const control = orgFields(true)(org);
  const [edits, readAgain] = [trackEdits(control), watchForChanges(org, () => get(route))];
  const submit = async () => {
    const patch = edits();
    await readAgain();
    announce(`Saved ${(await send("PATCH", route, patch)).name}.`);
    await go("/console/orgs");
  };
  const actions = [
    link(withQuery("/console/keys", { q: org.id }), "Its keys", "button"),
    org.id !== "default" && button("Delete", () => remove(org), "danger quiet"),
  ];
  return page(
    { title: org.name, lead: mono(org.id), above: back(), actions },
    form(control, { verb: "Save", submit, isGuarded: true }),
  );
}

/** @param {boolean} isSaved */
function orgFields(isSaved) {
  const general = group(
    {
      name: text("Name", { required: true }),
      id: !isSaved && text("Id", { hint: "Generated if it is left empty, and fixed afterwards." }),
      admin_emails: lines("Who is mailed about failing tools"),
      suspended: isSaved && checkbox("Suspended", { hint: "Its calls and its console are refused." }),
    },
    "card",
  );
  return merged([general, section("Hosts that it may reach", group({ egress: EGRESS }))]);
}

/** @param {any} org */
async function remove(org) {
  const text = `All of ${org.id} goes: its tools, integrations, grants, agents, keys, jobs and log. This cannot be undone.`;
  const act = () => send("DELETE", path`/v1/orgs/${org.id}`);
  if (!(await ask({ title: `Delete the organisation ${org.name}?`, text, verb: "Delete", isDestructive: true, act })))
    return;
  if (session?.org_id === org.id) await chooseOrg("default");
  announce(`Deleted ${org.name}.`);
  await go("/console/orgs");
}

function back() {
  return link("/console/orgs", "Organisations", "back");
}
