// Charts of calls, failures and latency, from the hourly statistics.

import { get } from "./api.js";
import { h, svg } from "./dom.js";
import { longTable } from "./table.js";
import { counted, disclosure, hint, messageOf, outcomeBadge, switcher, time } from "./widgets.js";

/** @typedef {{hour: string, outcomes: Record<string, number>, p50_ms: number, p95_ms: number, p99_ms: number}} Hour */
/** @typedef {{at: number, stats: Hour | undefined}} Slot An hour of the chart, which may have had no call. */
/** @typedef {{name: string, look: string, of: (hour: Hour) => number}} Series */

const HOUR_MS = 3_600_000;
const DAY_AND_HOUR = new Intl.DateTimeFormat(undefined, {
  month: "short",
  day: "numeric",
  hour: "numeric",
  minute: "numeric",
});

/** @param {Hour} hour */
const calls = (hour) => sum(Object.values(hour.outcomes));
/** Asking first is a step of a call that goes well. @param {Hour} hour */
const failures = (hour) => calls(hour) - (hour.outcomes.ok ?? 0) - (hour.outcomes.needs_confirmation ?? 0);

/** @type {Series[]} */
const LATENCY = [
  { name: "p99", look: "faint", of: (hour) => hour.p99_ms },
  { name: "p95", look: "soft", of: (hour) => hour.p95_ms },
  { name: "p50", look: "accent", of: (hour) => hour.p50_ms },
];

/** The statistics can be off, which must not hide the rest of a screen. @param {string} route */
export function charts(route) {
  return get(route).then(
    ({ data }) => switcher("Period", { "24 hours": () => period(data, 24), "7 days": () => period(data, 7 * 24) }),
    (error) => hint(messageOf(error)),
  );
}

/** @param {Hour[]} all @param {number} length In hours. */
function period(all, length) {
  const byTime = new Map(all.map((hour) => [Date.parse(hour.hour), hour]));
  const last = Math.max(Math.floor(Date.now() / HOUR_MS) * HOUR_MS, ...byTime.keys());
  const times = Array.from({ length }, (_, index) => last - (length - 1 - index) * HOUR_MS);
  const slots = times.map((at) => ({ at, stats: byTime.get(at) }));
  const hours = slots.flatMap((slot) => slot.stats ?? []).reverse();
  if (hours.length === 0) return hint("No calls in this period. A call shows here within a minute; a test does not.");

  const [total, failed] = [sum(hours.map(calls)), sum(hours.map(failures))];
  const share = (failed / total).toLocaleString(undefined, { style: "percent", maximumFractionDigits: 1 });
  const drawn = [
    chart("Calls", total.toLocaleString(), "an hour", slots, [{ name: "calls", look: "accent", of: calls }]),
    chart("Failures", `${failed.toLocaleString()} (${share})`, "an hour", slots, [
      { name: "failures", look: "bad", of: failures },
    ]),
    chart("Latest p95 latency", `${hours[0].p95_ms.toLocaleString()} ms`, "ms", slots, LATENCY),
  ];
  return [h("div", { class: "charts" }, drawn), disclosure("The same as a table", () => asTable(hours))];
}

/** Later series are drawn over earlier ones. @param {string} title @param {string} figure @param {string} unit @param {Slot[]} slots @param {Series[]} series */
function chart(title, figure, unit, slots, series) {
  const top = Math.max(1, ...slots.map(({ stats }) => (stats ? series[0].of(stats) : 0)));
  const columns = slots.map(({ at, stats }, index) => {
    if (!stats) return undefined;
    const bars = series.map(({ look, of }) => {
      const height = of(stats) && Math.max(1, (100 * of(stats)) / top);
      return svg("rect", { class: look, x: index + 0.1, width: 0.8, y: 100 - height, height });
    });
    const values = series.map(({ name, of }) => `${name} ${of(stats).toLocaleString()}`);
    return svg("g", {}, svg("title", {}, `${DAY_AND_HOUR.format(at)}: ${values.join(", ")}`), bars);
  });
  const legend =
    series.length > 1 && series.toReversed().map(({ name, look }) => h("span", { class: `key ${look}` }, name));
  const frame = { viewBox: `0 0 ${slots.length} 100`, preserveAspectRatio: "none" };
  return h(
    "figure",
    { class: "card chart", "aria-label": title },
    h("figcaption", {}, title, h("strong", {}, figure)),
    h("div", { class: "axis" }, h("span", {}, `${top.toLocaleString()} ${unit}`), h("span", {}, legend)),
    svg("svg", { ...frame, role: "img", "aria-label": `${title}, by hour` }, columns),
    h("div", { class: "axis" }, h("span", {}, DAY_AND_HOUR.format(slots[0].at)), h("span", {}, "now")),
  );
}

/** @param {Hour[]} hours */
function asTable(hours) {
  /** @param {Hour} hour */
  const outcomes = (hour) =>
    Object.entries(hour.outcomes).map(([name, count]) => h("div", {}, outcomeBadge(name), " ", counted(count, "call")));
  const percentiles = LATENCY.toReversed().map(({ name, of }) => [`${name} (ms)`, of]);
  return longTable({ Hour: (hour) => time(hour.hour), Outcomes: outcomes, ...Object.fromEntries(percentiles) }, hours);
}

/** @param {number[]} numbers */
function sum(numbers) {
  return numbers.reduce((total, number) => total + number, 0);
}
