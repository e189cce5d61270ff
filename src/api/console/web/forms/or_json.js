// Lets a form be edited as JSON instead.

import { fill, h } from "../lib/dom.js";
import { isObject, isSame } from "../lib/json.js";
import { button } from "../lib/widgets.js";
import { Fault, json } from "./fields.js";
import { showFaults } from "./form.js";

/** @typedef {import("./fields.js").Field} Field */

/** Members that mean the same whether they are empty or absent. Any other, such as a schema's `default`, does not. */
const MAY_BE_EMPTY = ["properties", "required", "path", "query", "body", "headers", "message"];

/**
 * A form, with JSON as an option. A value that the form would change is only ever shown as JSON.
 * @param {string} label
 * @param {Field} field
 * @param {object} [defaults] Members that the form fills in.
 * @returns {Field}
 */
export function orJson(label, field, defaults) {
  const asJson = json(`${label} as JSON`, { rows: 12 });
  /** @param {any} value */
  const asForm = (value) => {
    try {
      const control = field(value ?? undefined);
      if (isEmpty(value)) return control;
      return isSame(canonical(control.value()), canonical(defaults ? { ...defaults, ...value } : value))
        ? control
        : undefined;
    } catch {
      // JSON of any shape can be typed, and the form is not built for all of them.
      return undefined;
    }
  };
  return (initial) => {
    const first = asForm(initial);
    let [control, isForm] = [first ?? asJson(initial), first !== undefined];
    const holder = h("div");
    const show = () => {
      fill(holder, control.element);
      toggle.textContent = isForm ? "Edit as JSON" : "Edit as a form";
    };
    const toggle = button(
      "",
      () => {
        try {
          const other = isForm ? asJson(control.value()) : asForm(control.value());
          if (!other) throw new Fault(control.element, "The form cannot show all of this, so it stays JSON.");
          [control, isForm] = [other, !isForm];
          show();
        } catch (fault) {
          if (!(fault instanceof Fault)) throw fault;
          showFaults(element, [fault]);
        }
      },
      "quiet toggle",
    );
    const element = h("fieldset", { class: "or-json" }, h("legend", {}, label), toggle, holder);
    show();
    return { element, value: () => control.value(), locate: (path) => control.locate?.(path) ?? control.element };
  };
}

/** Removes the differences that have no meaning. @param {unknown} value @param {string} [key] @returns {unknown} */
function canonical(value, key) {
  if (Array.isArray(value)) return key === "required" ? value.toSorted() : value.map((item) => canonical(item));
  if (!isObject(value)) return value;
  const names = Object.keys(value).filter((name) => !(MAY_BE_EMPTY.includes(name) && isEmpty(value[name])));
  return Object.fromEntries(names.sort().map((name) => [name, canonical(value[name], name)]));
}

/** @param {unknown} value */
function isEmpty(value) {
  return [null, [], {}].some((empty) => isSame(value, empty));
}
