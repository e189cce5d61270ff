// The call log, by tool, session and outcome.

import { asChoices, select, text } from "../forms/fields.js";
import { filtered } from "../forms/form.js";
import { group } from "../forms/groups.js";
import { withQuery } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { refresh, screen } from "../lib/navigation.js";
import { pagedTable } from "../lib/table.js";
import { button, disclosure, empty, facts, link, mono, outcomeBadge, page, time } from "../lib/widgets.js";

const OUTCOMES = `ok http_error timeout unreachable tls_error bad_response blocked invalid_arguments needs_confirmation
  needs_authorization auth_failed denied rate_limited circuit_open tool_error app_error app_unavailable cancelled interrupted`;

const FILTERS = group(
  {
    tool: text("Tool", { placeholder: "Its whole name" }),
    session_id: text("Session"),
    outcome: select("Outcome", [[undefined, "Any"], ...asChoices(...OUTCOMES.split(/\s+/))]),
  },
  "inline",
);

/** @type {import("../lib/table.js").Columns} */
export const CALL_COLUMNS = {
  When: (call) => time(call.at),
  Tool: (call) => link(screen`/tools/${call.tool_id}`, call.tool),
  Outcome: (call) => [
    outcomeBadge(call.outcome),
    h("p", { class: "hint nowrap" }, call.status && `HTTP ${call.status}, `, `${call.duration_ms} ms`),
  ],
  Session: (call) =>
    call.session_id && link(withQuery("/console/log", { session_id: call.session_id }), call.session_id),
  Details: (call) => [
    call.error && h("p", {}, call.error),
    disclosure("Ids", () => facts({ Call: mono(call.call_id), Agent: call.agent_id, "End user": call.end_user_id })),
  ],
};

/** @param {import("../lib/navigation.js").Address} address */
export async function list({ query }) {
  /** @param {Record<string, string | undefined>} filters */
  const load = (filters) => {
    const ifEmpty = Object.values(filters).some(Boolean)
      ? empty("No call matches", "Clear a filter. A tool and a session have to be named in full.")
      : empty(
          "No calls yet",
          "Calls show here once an agent makes them. Tests do not.",
          link("/console/agents", "Connect an agent", "button"),
        );
    return pagedTable("/v1/log", filters, CALL_COLUMNS, ifEmpty);
  };
  const lead = "The last seven days, without arguments or answers. At volume it is a sample that favours failures.";
  return page({ title: "Log", lead, actions: button("Refresh", refresh) }, await filtered(FILTERS(query), load));
}
