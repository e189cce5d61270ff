// Tables, and the API's lists shown in them a page at a time.

import { get } from "./api.js";
import { fill, h } from "./dom.js";
import { button, buttons } from "./widgets.js";

/** @typedef {import("./dom.js").Child} Child */
/** @typedef {Record<string, (item: any) => Child>} Columns Each heading, with what its cell shows. */

const ROWS_PER_PAGE = 50;

/** @param {Columns} columns @param {any[]} items */
export function table(columns, items) {
  const headings = Object.keys(columns).map((heading) => h("th", { scope: "col" }, heading));
  return h("table", {}, h("thead", {}, h("tr", {}, headings)), h("tbody", {}, rows(columns, items)));
}

/**
 * @param {string} route
 * @param {import("./api.js").Query} query
 * @param {Columns} columns
 * @param {Child} ifEmpty
 * @param {(firstPage: any) => Child} [above]
 */
export async function pagedTable(route, query, columns, ifEmpty, above) {
  /** @param {string} [cursor] */
  const load = (cursor) => get(route, { ...query, limit: ROWS_PER_PAGE, cursor });
  const first = await load();
  return h("div", { class: "stack" }, above?.(first), first.data.length ? growing(columns, first, load) : ifEmpty);
}

/** The same for a list that came whole. @param {Columns} columns @param {any[]} items */
export function longTable(columns, items) {
  const load = (from = 0) => {
    const end = from + ROWS_PER_PAGE;
    return { data: items.slice(from, end), next_cursor: end < items.length ? end : null };
  };
  return growing(columns, load(), load);
}

/** @param {Columns} columns @param {{data: any[], next_cursor: any}} page @param {(cursor: any) => any} load */
function growing(columns, page, load) {
  const [shown, footer] = [table(columns, page.data), buttons()];
  const more = button("Show more", async () => {
    page = await load(page.next_cursor);
    shown.tBodies[0].append(...rows(columns, page.data));
    if (page.next_cursor === null) more.remove();
  });
  fill(footer, page.next_cursor !== null && more);
  return h("div", { class: "stack" }, shown, footer);
}

/** On a phone a row is a card, whose cells are named by `data-label`. @param {Columns} columns @param {any[]} items */
function rows(columns, items) {
  /** @param {any} item */
  const cells = (item) => Object.entries(columns).map(([label, cell]) => h("td", { "data-label": label }, cell(item)));
  return items.map((item) => h("tr", {}, cells(item)));
}
