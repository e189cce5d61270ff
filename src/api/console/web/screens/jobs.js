// Background calls that have given up, and looking up any call.

import { text } from "../forms/fields.js";
import { form } from "../forms/form.js";
import { group } from "../forms/groups.js";
import { can, get, path, send, withQuery } from "../lib/api.js";
import { ask } from "../lib/dialog.js";
import { fill, h } from "../lib/dom.js";
import { pretty } from "../lib/json.js";
import { refresh, screen } from "../lib/navigation.js";
import { pagedTable, table } from "../lib/table.js";
import {
  announce,
  badge,
  button,
  buttons,
  card,
  codeBlock,
  counted,
  disclosure,
  empty,
  hint,
  link,
  mono,
  outcomeBadge,
  page,
  time,
} from "../lib/widgets.js";

/** @typedef {{call_id: string, session_id?: string | null}} CallIds */

/** @type {import("../lib/table.js").Columns} */
const COLUMNS = {
  Ended: (job) => time(job.ended_at),
  Call: (job) => [
    toolOf(job),
    h("p", { class: "hint" }, mono(job.call_id), job.session_id && [" in ", mono(job.session_id)]),
  ],
  Cause: (job) => [
    job.response && [outcomeBadge(job.response.outcome), h("p", {}, job.response.error)],
    disclosure(counted(job.attempts.length, "attempt"), () => attempts(job)),
  ],
  "": (job) => button("Retry", () => retry(job)),
};

export async function list() {
  const none = empty(
    "No dead jobs",
    "A background call lands here when its retries run out, and you can then send it again.",
  );
  return page({ title: "Dead jobs" }, await pagedTable("/v1/calls", { state: "dead" }, COLUMNS, none), lookUp());
}

/** @param {any} job */
function toolOf(job) {
  if (job.tool === null) return "A deleted tool";
  return can("agent") ? link(screen`/tools/${job.tool_id}`, job.tool) : job.tool;
}

/** @param {any} call */
function attempts(call) {
  return table(
    { When: (one) => time(one.at), Outcome: (one) => outcomeBadge(one.outcome), Error: (one) => one.error },
    call.attempts,
  );
}

/** @param {any} job */
async function retry(job) {
  const act = () => send("POST", callRoute(job, "/retry"));
  if (job.response?.maybe_delivered) {
    const text = "An earlier attempt may have reached the endpoint, so this could do the same thing twice.";
    if (!(await ask({ title: `Send ${job.call_id} again?`, text, verb: "Retry", act }))) return;
  } else {
    await act();
  }
  announce("Queued again.");
  await refresh();
}

function lookUp() {
  const found = h("div", { class: "stack", "aria-live": "polite" });
  /** @param {CallIds} ids */
  const submit = async (ids) => {
    fill(found);
    const call = await get(callRoute(ids));
    const cancel = async () => {
      const question = {
        title: `Cancel the call ${ids.call_id}?`,
        text: "It is not sent again. What has been sent is not undone.",
      };
      if (
        await ask({
          ...question,
          verb: "Cancel the call",
          isDestructive: true,
          act: () => send("POST", callRoute(ids, "/cancel")),
        })
      )
        await submit(ids);
    };
    const state = buttons(
      badge(call.state),
      ["queued", "running"].includes(call.state) && button("Cancel the call", cancel, "danger quiet"),
    );
    fill(
      found,
      state,
      call.attempts.length > 0 && attempts(call),
      call.response && codeBlock("Its result", pretty(call.response)),
    );
  };
  const control = group(
    { call_id: text("Call's id", { required: true }), session_id: text("Session's id") },
    "inline",
  )({});
  return card(
    "Look up a call",
    hint("For a background or at-most-once call, in any state."),
    form(control, { verb: "Look up", submit }),
    found,
  );
}

/** @param {CallIds} ids @param {string} action */
function callRoute({ call_id: id, session_id }, action = "") {
  return withQuery(path`/v1/calls/${id}` + action, { session_id });
}
