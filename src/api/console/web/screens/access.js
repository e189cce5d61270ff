// This session, links for other people, and the platform's limits.

import { form } from "../forms/form.js";
import { group } from "../forms/groups.js";
import { scopes } from "../forms/scopes.js";
import { can, get, send, session } from "../lib/api.js";
import { ask, showDialog } from "../lib/dialog.js";
import { refresh } from "../lib/navigation.js";
import { announce, badge, button, buttons, card, codeBlock, facts, hint, notice, page, time } from "../lib/widgets.js";

export async function show() {
  const { limits, agents } = await get("/v1/platform/limits");
  const own = /** @type {import("../lib/api.js").Session} */ (session);
  const linkable = own.scopes.filter((scope) => scope !== "admin");
  const linkForm = form(group({ scopes: scopes(linkable) })({}), { verb: "Make a link", submit: makeLink });
  return page(
    { title: "Access" },
    card(
      "Your session",
      facts({
        Organisation: own.org_id,
        Scopes: buttons(own.scopes.map((scope) => badge(scope))),
        "Opened with": own.from_link ? "A link" : "A key",
      }),
      can("agent:write") && buttons(button("Sign everybody out", () => endSessions(own.org_id), "danger quiet")),
    ),
    !own.from_link &&
      linkable.length > 0 &&
      card("Let somebody in", hint("A link signs in once, within ten minutes, to this organisation alone."), linkForm),
    card(
      "Limits",
      facts({
        Tools: limits.org.tools.toLocaleString(),
        "Tools of one agent": limits.agent.tools.toLocaleString(),
        "Bytes of an answer": agents.tools.result_max_bytes.toLocaleString(),
        "Failure window": `${agents.tools.failure_window_minutes} minutes`,
      }),
    ),
  );
}

/** @param {object} fields */
async function makeLink(fields) {
  const link = await send("POST", "/v1/console-links", fields);
  showDialog(
    "The sign-in link",
    notice("warning", "Whoever opens it first is signed in. It expires on ", time(link.expires_at), "."),
    codeBlock("Link", link.url),
  );
}

/** @param {string} org */
async function endSessions(org) {
  const text = "Its console sessions end, and its unused links stop working. Keys are not affected.";
  const act = () => send("DELETE", "/v1/console-sessions");
  if (!(await ask({ title: `Sign everybody out of ${org}?`, text, verb: "Sign them out", isDestructive: true, act })))
    return;
  announce("The sessions have ended.");
  await refresh();
}
