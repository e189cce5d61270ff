// Moves between screens without loading the page again, and asks before that would lose what was typed.

import { path, withQuery } from "./api.js";

/** @typedef {{id: string, query: Record<string, string>}} Address What a screen is told: the id in its path, and its query. */

const LEAVE = "Leave this screen? What you have typed is not saved.";

/** @type {() => Promise<void>} */
let draw;
let shown = here();

/** @param {() => Promise<void>} drawScreen Shows the screen that the address names. */
export function startNavigation(drawScreen) {
  draw = drawScreen;
  addEventListener("click", followLink);
  addEventListener("beforeunload", (event) => hasUnsavedInput() && event.preventDefault());
  addEventListener("popstate", () => (mayLeave() ? refresh() : history.pushState(null, "", shown)));
}

/** A template's tag, for the address of a screen. @param {TemplateStringsArray} parts @param {string[]} values */
export function screen(parts, ...values) {
  return `/console${path(parts, ...values)}`;
}

/** @param {string} address */
export function go(address) {
  history.pushState(null, "", address);
  return refresh();
}

export function refresh() {
  shown = here();
  return draw();
}

/** Changes the address without drawing, so that a reload or a bookmark keeps a filter. @param {import("./api.js").Query} query */
export function rememberQuery(query) {
  history.replaceState(null, "", withQuery(location.pathname, query));
  shown = here();
}

export function mayLeave() {
  return !hasUnsavedInput() || confirm(LEAVE);
}

function hasUnsavedInput() {
  return document.querySelector("form[data-unsaved]") !== null;
}

/** @param {MouseEvent} event */
function followLink(event) {
  const link = event.target instanceof Element && event.target.closest("a");
  const opensElsewhere = event.ctrlKey || event.metaKey || event.shiftKey || event.altKey;
  if (!link || link.target || opensElsewhere || !link.getAttribute("href")?.startsWith("/console")) return;
  event.preventDefault();
  if (mayLeave()) go(link.href);
}

function here() {
  return location.pathname + location.search;
}
