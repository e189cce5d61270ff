// The small parts that screens are made of.

import { fill, h } from "./dom.js";

/** @typedef {import("./dom.js").Child} Child */

const DATE_AND_TIME = new Intl.DateTimeFormat(undefined, { dateStyle: "medium", timeStyle: "medium" });
const ANNOUNCED_FOR_MS = 6000;

/** @param {{title: string, lead?: Child, above?: Child, actions?: Child}} heading @param {Child[]} content */
export function page({ title, lead, above, actions }, ...content) {
  const titles = h("div", {}, above, h("h1", { tabindex: -1 }, title), lead && h("p", { class: "lead" }, lead));
  return h("div", { class: "page" }, h("div", { class: "heading" }, titles, buttons(actions)), ...content);
}

/** @param {string} title @param {Child[]} content */
export function card(title, ...content) {
  return h("section", { class: "card" }, h("h2", {}, title), ...content);
}

/** @param {Child[]} content */
export function buttons(...content) {
  return h("div", { class: "buttons" }, ...content);
}

/** What a screen shows while it has nothing to list. @param {string} title @param {Child} advice @param {Child[]} actions */
export function empty(title, advice, ...actions) {
  return h("div", { class: "empty" }, h("h2", {}, title), h("p", {}, advice), buttons(...actions));
}

/** @param {Child[]} content */
export function hint(...content) {
  return h("p", { class: "hint" }, ...content);
}

/** @param {"info" | "warning" | "bad"} tone @param {Child[]} content */
export function notice(tone, ...content) {
  return h("div", { class: `notice ${tone}`, role: tone === "bad" ? "alert" : undefined }, ...content);
}

/** @param {string} text @param {"good" | "warning" | "bad" | "plain"} tone */
export function badge(text, tone = "plain") {
  return h("span", { class: `badge ${tone}` }, text);
}

/** @param {string | null} outcome Null for a failure that the first release logged. */
export function outcomeBadge(outcome) {
  return badge(outcome ?? "failed", outcome === "ok" ? "good" : outcome === "needs_confirmation" ? "plain" : "bad");
}

/** @param {string} address @param {Child} text @param {string} [look] Its classes. */
export function link(address, text, look) {
  return h("a", { href: address, class: look }, text);
}

/** A failure of `act` is announced. @param {string} text @param {() => unknown} act @param {string} [look] Its classes. */
export function button(text, act, look) {
  let isBusy = false;
  const onclick = async () => {
    if (isBusy) return;
    isBusy = true;
    try {
      await act();
    } catch (error) {
      announce(messageOf(error), "bad");
    } finally {
      isBusy = false;
    }
  };
  return h("button", { type: "button", class: look, onclick }, text);
}

/** @param {string} text */
export function mono(text) {
  return h("code", {}, text);
}

/** @param {{action: string, when: string}[]} rules */
export function ruleLines(rules) {
  return rules.map(({ action, when }) => h("div", {}, `${action} when `, mono(when)));
}

/** @param {string | null} at In RFC 3339. */
export function time(at) {
  return at && h("time", { datetime: at, title: at }, DATE_AND_TIME.format(new Date(at)));
}

/** @param {number} count @param {string} noun */
export function counted(count, noun) {
  return `${count.toLocaleString()} ${noun}${count === 1 ? "" : "s"}`;
}

/** Labelled values. One that is empty is left out. @param {Record<string, Child>} values */
export function facts(values) {
  const given = Object.entries(values).filter(([, value]) => (Array.isArray(value) ? value.length > 0 : value));
  return h(
    "dl",
    { class: "facts" },
    given.map(([label, value]) => [h("dt", {}, label), h("dd", {}, value)]),
  );
}

/** Text with a button that copies it. @param {string} label @param {string} text */
export function codeBlock(label, text) {
  const pre = h("pre", { tabindex: 0 }, text);
  const copy = button("Copy", async () => {
    getSelection()?.selectAllChildren(pre);
    // A page that did not come over TLS has no clipboard.
    if (!navigator.clipboard) return (copy.textContent = "Selected: now copy it");
    await navigator.clipboard.writeText(text);
    copy.textContent = "Copied";
  });
  return h("figure", { class: "code", "aria-label": label }, h("figcaption", {}, h("span", {}, label), copy), pre);
}

/** Its content is made when it is first opened. @param {Child} summary @param {() => Child} content */
export function disclosure(summary, content) {
  const details = h("details", {}, h("summary", {}, summary));
  details.addEventListener("toggle", () => details.append(h("div", {}, content())), { once: true });
  return details;
}

/** Shows one of several views, and at first the first. @param {string} label @param {Record<string, () => Child | Promise<Child>>} views */
export function switcher(label, views) {
  const view = h("div", { class: "stack" });
  /** @param {string} name */
  const show = async (name) => {
    choices.forEach((choice) => choice.setAttribute("aria-pressed", String(choice.textContent === name)));
    const content = await Promise.resolve(views[name]()).catch((error) => notice("bad", messageOf(error)));
    if (choices.some((choice) => choice.textContent === name && choice.ariaPressed === "true")) fill(view, content);
  };
  const choices = Object.keys(views).map((name) => button(name, () => show(name)));
  show(Object.keys(views)[0]);
  return h(
    "div",
    { class: "stack" },
    h("div", { class: "segments", role: "group", "aria-label": label }, choices),
    view,
  );
}

/** Links to the screens of one thing. One that is false is left out. @param {Record<string, string | false>} addresses */
export function tabs(addresses) {
  /** The address may have a name in place of the id, so only what follows that is compared. @param {string} address */
  const part = (address) => address.split("/")[4] ?? "";
  const links = Object.entries(addresses).map(
    ([text, href]) => href && h("a", { href, "aria-current": part(href) === part(location.pathname) && "page" }, text),
  );
  return h("nav", { class: "tabs", "aria-label": "Sections" }, links);
}

/** @type {ReturnType<typeof setTimeout> | undefined} */
let clearing;

/** @param {string} message @param {"good" | "bad"} tone */
export function announce(message, tone = "good") {
  const region = /** @type {HTMLElement} */ (document.getElementById("announcement"));
  region.className = tone;
  region.textContent = message;
  clearTimeout(clearing);
  clearing = setTimeout(() => (region.textContent = ""), ANNOUNCED_FOR_MS);
}

/** @param {unknown} error */
export function messageOf(error) {
  return error instanceof Error ? error.message : String(error);
}
