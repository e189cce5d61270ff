// Fields that are made of other fields: objects, lists and maps.

import { fill, h } from "../lib/dom.js";
import { button, buttons, hint } from "../lib/widgets.js";
import { Fault, converted, select, text } from "./fields.js";

/** @typedef {import("./fields.js").Control} Control */
/** @typedef {import("./fields.js").Field} Field */

/** An object. A member whose field is false is left out. @param {Record<string, Field | false>} fields @param {string} look Its classes. @returns {Field} */
export function group(fields, look = "stack") {
  return (initial) => {
    const members = Object.entries(fields).flatMap(([name, field]) =>
      field ? [{ name, control: field(Object.hasOwn(initial ?? {}, name) ? initial[name] : undefined) }] : [],
    );
    return {
      element: h(
        "div",
        { class: look },
        members.map(({ control }) => control.element),
      ),
      value: () => Object.fromEntries(members.map(({ name, control }) => [name, control.value()])),
      locate: (path) =>
        locateAmong(
          members.map(({ name, control }) => [`.${name}`, control]),
          path,
        ),
    };
  };
}

/** One object, of which each field edits some members. @param {(Field | false)[]} fields @param {string} look @returns {Field} */
export function merged(fields, look = "stack") {
  return (initial) => {
    const parts = fields.flatMap((field) => (field ? [field(initial)] : []));
    return {
      element: h(
        "div",
        { class: look },
        parts.map((part) => part.element),
      ),
      value: () => Object.assign({}, ...parts.map((part) => part.value())),
      locate: (path) => parts.map((part) => part.locate?.(path)).find(Boolean),
    };
  };
}

/** @param {Field} field @param {(element: HTMLElement) => HTMLElement} wrap @returns {Field} */
export function wrapped(field, wrap) {
  return (initial) => {
    const control = field(initial);
    return { ...control, element: wrap(control.element) };
  };
}

/** A part of a long form, which can be folded away. @param {string} title @param {Field} field @param {boolean} open */
export function section(title, field, open = true) {
  return wrapped(field, (element) => h("details", { class: "card", open }, h("summary", {}, title), element));
}

/** @param {string} title @param {Field} field @param {string} [help] */
export function titled(title, field, help) {
  return wrapped(field, (element) => h("fieldset", {}, h("legend", {}, title), help && hint(help), element));
}

/** A list, whose rows are added and removed. @param {string} noun Of one row. @param {Field} item @returns {Field} */
export function list(noun, item) {
  return (initial) => {
    /** @type {Control[]} */
    const controls = [];
    const rows = h("div", { class: "rows" });
    /** @param {unknown} value */
    const addRow = (value) => {
      const control = item(value);
      const remove = button(
        "Remove",
        () => {
          controls.splice(controls.indexOf(control), 1);
          row.remove();
          add.focus();
          rows.dispatchEvent(new Event("input", { bubbles: true }));
        },
        "quiet",
      );
      const row = h("div", { class: "row", role: "group", "aria-label": noun }, control.element, remove);
      controls.push(control);
      return rows.appendChild(row);
    };
    const add = button(`Add ${noun}`, () =>
      /** @type {HTMLElement} */ (addRow(undefined).querySelector("input, select, textarea")).focus(),
    );
    (initial ?? []).forEach(addRow);
    return { element: h("div", { class: "stack" }, rows, buttons(add)), ...ofItems(controls) };
  };
}

/** A list that keeps its length. @param {Field} item @returns {Field} */
export function tuple(item) {
  return (/** @type {any[]} */ initial) => {
    const controls = initial.map((value) => item(value));
    return {
      element: h(
        "div",
        { class: "stack" },
        controls.map((control) => control.element),
      ),
      ...ofItems(controls),
    };
  };
}

/** An object whose names are typed. @param {string} noun Of one member. @param {Field} member @returns {Field} */
export function map(noun, member) {
  const entry = group({ name: text("Name", { required: true }), value: member }, "inline");
  return (initial) => {
    /** @type {Control[]} */
    const made = [];
    /** @type {Field} */
    const remembered = (value) => made[made.push(entry(value)) - 1];
    const rows = list(noun, remembered)(Object.entries(initial ?? {}).map(([name, value]) => ({ name, value })));
    const present = () => made.filter((row) => rows.element.contains(row.element));
    const value = () => {
      const members = new Map();
      for (const row of present()) {
        const { name, value } = row.value();
        if (members.has(name)) throw new Fault(row.element, `The name ${name} is given twice.`);
        members.set(name, value);
      }
      return members.size === 0 ? undefined : Object.fromEntries(members);
    };
    /** @param {string} path */
    const locate = (path) =>
      locateAmong(
        present().map((row) => [`.${row.value().name}`, { ...row, locate: undefined }]),
        path,
      );
    return { element: rows.element, value, locate };
  };
}

/**
 * An object whose other members depend on the choice in `key`. What was typed under another choice is kept for a return.
 * @param {string} key
 * @param {string} label
 * @param {[any, string][]} choices
 * @param {(choice: any) => Field} fieldOf
 * @param {string} look
 * @returns {Field}
 */
export function variant(key, label, choices, fieldOf, look = "stack") {
  return (initial) => {
    const [choice, holder] = [select(label, choices)(initial?.[key]), h("div", { class: "variant" })];
    const made = new Map([[choice.value(), fieldOf(choice.value())(initial)]]);
    const chosen = () => {
      const control = made.get(choice.value()) ?? fieldOf(choice.value())(undefined);
      made.set(choice.value(), control);
      return control;
    };
    choice.element.addEventListener("change", () => fill(holder, chosen().element));
    fill(holder, chosen().element);
    return {
      element: h("div", { class: look }, choice.element, holder),
      value: () => ({ [key]: choice.value(), ...chosen().value() }),
      locate: (path) => (path === `.${key}` ? choice.element : chosen().locate?.(path)),
    };
  };
}

/** An object that counts as absent while `isGiven` says no. @param {Field} field @param {(value: any) => unknown} isGiven */
export function optional(field, isGiven = (value) => Object.values(value).some((member) => member !== undefined)) {
  return converted(
    field,
    (value) => value ?? undefined,
    (value) => (isGiven(value) ? value : undefined),
  );
}

/** @param {Control[]} controls It may change later. @returns {Omit<Control, "element">} */
function ofItems(controls) {
  return {
    value: () => (controls.length === 0 ? undefined : controls.map((control) => control.value())),
    locate: (path) =>
      locateAmong(
        controls.map((control, index) => [`[${index}]`, control]),
        path,
      ),
  };
}

/** The innermost element that `path` leads to. A name may hold dots, so the longest one that fits is taken. @param {[string, Control][]} steps @param {string} path */
function locateAmong(steps, path) {
  const fitting = steps.filter(([step]) => path.startsWith(step) && /^($|[.[])/.test(path.slice(step.length)));
  const [step, control] = fitting.sort(([a], [b]) => b.length - a.length)[0] ?? [];
  return control && (control.locate?.(path.slice(step.length)) ?? control.element);
}
