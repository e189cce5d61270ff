// A long list to choose from, with a search and "all".

import { fill, h } from "../lib/dom.js";
import { button, buttons, hint } from "../lib/widgets.js";
import { Fault, text } from "./fields.js";

/**
 * @typedef {object} Choice
 * @property {any} value
 * @property {string} name
 * @property {string} words What the search looks through, beside the name.
 * @property {import("../lib/dom.js").Child} about
 * @property {boolean} [isDisabled]
 */

/** @param {Choice[]} choices @param {string} ifNone The fault when nothing is chosen. @returns {import("./fields.js").Control} */
export function choiceList(choices, ifNone) {
  const rows = choices.map(({ value, name, words, about, isDisabled }) => {
    const box = h("input", { type: "checkbox", disabled: isDisabled });
    const element = h("li", {}, h("label", {}, box, h("code", {}, name)), h("div", { class: "stack" }, about));
    return { value, box, element, words: `${name} ${words}`.toLowerCase() };
  });
  const [search, count] = [text("Search")(""), hint()];
  const chosen = () => rows.filter(({ box }) => box.checked);
  const update = () => {
    /** @type {string[]} */
    const wanted = search.value()?.toLowerCase().split(/\s+/) ?? [];
    rows.forEach((row) => (row.element.hidden = !wanted.every((word) => row.words.includes(word))));
    fill(count, `${chosen().length} of ${rows.length} chosen`);
  };
  /** @param {boolean} checked */
  const setShown = (checked) => {
    rows.filter(({ element, box }) => !element.hidden && !box.disabled).forEach(({ box }) => (box.checked = checked));
    update();
  };
  // Enter in the search must not submit what is chosen so far.
  search.element.addEventListener("keydown", (event) => event.key === "Enter" && event.preventDefault());
  const tools = buttons(
    button("Choose all shown", () => setShown(true)),
    button("Clear those shown", () => setShown(false)),
    count,
  );
  const list = h(
    "ul",
    { class: "choices" },
    rows.map((row) => row.element),
  );
  const element = h("div", { class: "stack", oninput: update }, search.element, tools, list);
  update();
  const value = () => {
    if (chosen().length === 0) throw new Fault(element, ifNone);
    return chosen().map((row) => row.value);
  };
  return { element, value };
}
