// Chooses an agent's tools, and their order, by searching the library.

import { get } from "../lib/api.js";
import { fill, h } from "../lib/dom.js";
import { button, buttons, hint, messageOf, mono, notice } from "../lib/widgets.js";
import { text } from "./fields.js";

/** @typedef {{id: string, name: string, description?: string}} Tool */

const MOST_FOUND = 10;

/** It is given tools, and gives their ids. @type {import("./fields.js").Field} */
export function toolPicker(initial = []) {
  /** @type {Tool[]} */
  let chosen = initial;
  /** @type {Tool[]} */
  let found = [];
  const search = text("Find tools", { placeholder: "Words of a name or a description" })("");
  const [chosenList, foundList] = [
    h("ol", { class: "picks", "aria-label": "Its tools" }),
    h("ul", { class: "picks", "aria-label": "Found" }),
  ];
  const about = h("div");

  /** @param {Tool} tool @param {string} verb @param {() => Tool[]} change */
  const action = (tool, verb, change) => {
    const made = button(
      verb,
      () => {
        chosen = change();
        element.dispatchEvent(new Event("input", { bubbles: true }));
        draw();
        // The button was drawn again or is gone, and the keyboard must not lose its place.
        const buttons = [...element.querySelectorAll("button")];
        (buttons.find((other) => other.ariaLabel === made.ariaLabel) ?? element.querySelector("input"))?.focus();
      },
      "quiet",
    );
    made.ariaLabel = `${verb} ${tool.name}`;
    return made;
  };
  const draw = () => {
    const rows = chosen.map((tool, index) => {
      const up = index > 0 && action(tool, "Move up", () => chosen.toSpliced(index - 1, 2, tool, chosen[index - 1]));
      return h(
        "li",
        {},
        mono(tool.name),
        buttons(
          up,
          action(tool, "Remove", () => chosen.toSpliced(index, 1)),
        ),
      );
    });
    fill(chosenList, rows.length > 0 ? rows : h("li", {}, hint("None yet. Add some from below.")));
    const others = found.filter((tool) => !chosen.some(({ id }) => id === tool.id)).slice(0, MOST_FOUND);
    /** @param {Tool} tool */
    const described = (tool) => h("div", {}, mono(tool.name), h("p", { class: "hint clipped" }, tool.description));
    fill(
      foundList,
      others.map((tool) =>
        h(
          "li",
          {},
          described(tool),
          action(tool, "Add", () => [...chosen, tool]),
        ),
      ),
    );
    fill(about, others.length === 0 && hint("No other tool matches."));
  };
  const find = async () => {
    const q = search.value();
    try {
      const { data } = await get("/v1/tools", { q, limit: Math.min(100, chosen.length + 2 * MOST_FOUND) });
      if (q !== search.value()) return;
      found = data;
      draw();
    } catch (error) {
      fill(about, notice("bad", messageOf(error)));
    }
  };

  search.element.addEventListener("input", (event) => (event.stopPropagation(), find()));
  search.element.addEventListener("keydown", (event) => event.key === "Enter" && event.preventDefault());
  const element = h(
    "fieldset",
    {},
    h("legend", {}, "Its tools, in the order that the model sees"),
    chosenList,
    search.element,
    foundList,
    about,
  );
  draw();
  fill(about);
  find();
  return { element, value: () => chosen.map((tool) => tool.id) };
}
