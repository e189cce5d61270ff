// What is failing now, and how calls have gone.

import { can, get } from "../lib/api.js";
import { charts } from "../lib/charts.js";
import { refresh, screen } from "../lib/navigation.js";
import { pagedTable } from "../lib/table.js";
import { badge, button, card, counted, hint, link, notice, page, time } from "../lib/widgets.js";
import { noTools } from "./tools.js";

/** @type {import("../lib/table.js").Columns} */
const FAILING = {
  Tool: (tool) => link(screen`/tools/${tool.id}`, tool.name),
  Failures: (tool) => badge(counted(tool.recent_failures, "failure"), "bad"),
  "Last error": (tool) => tool.last_error,
  When: (tool) => time(tool.last_failed_at),
};

export async function show() {
  const [stats, tools, failing, dead] = await Promise.all([
    charts("/v1/stats"),
    get("/v1/tools", { limit: 1 }),
    pagedTable("/v1/tools", { failing: true }, FAILING, hint("No tool has failed lately.")),
    can("call") && get("/v1/calls", { state: "dead", limit: 1 }),
  ]);
  if (tools.data.length === 0) return page({ title: "Overview" }, noTools());
  return page(
    { title: "Overview", actions: button("Refresh", refresh) },
    dead &&
      dead.data.length > 0 &&
      notice("warning", "Some background calls have given up. ", link("/console/jobs", "See the dead jobs"), "."),
    card("Failing now", failing),
    stats,
  );
}
