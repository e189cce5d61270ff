// Fields with one input each. A field is given a value, and makes the control that edits it.

import { h, newId } from "../lib/dom.js";
import { parse, pretty } from "../lib/json.js";
import { messageOf } from "../lib/widgets.js";

/**
 * @typedef {object} Control
 * @property {HTMLElement} element
 * @property {() => any} value What it holds now, or undefined if it is empty. It throws a `Fault` for what cannot be read.
 * @property {(path: string) => HTMLElement | undefined} [locate] Where a path such as `.rules[0].when` leads within it.
 */
/** @typedef {(initial: any) => Control} Field */
/** @typedef {{hint?: string, placeholder?: string, required?: boolean}} Options */

const JSON_NUMBER = /^-?(0|[1-9]\d*)(\.\d+)?(e[-+]?\d+)?$/i;

/** Input that is wrong, with the element beside which to say so. */
export class Fault extends Error {
  /** @param {HTMLElement} element @param {string} message */
  constructor(element, message) {
    super(message);
    this.element = element;
  }
}

/**
 * @param {string} label
 * @param {Options & {rows?: number, secret?: boolean, keepSpaces?: boolean}} options
 * @returns {Field}
 */
export function text(label, { rows, secret, keepSpaces, placeholder, ...options } = {}) {
  return (initial) => {
    const common = {
      placeholder,
      spellcheck: "false",
      autocapitalize: "off",
      autocomplete: secret ? "new-password" : "off",
    };
    const input = rows
      ? h("textarea", { ...common, rows })
      : h("input", { ...common, type: secret ? "password" : "text" });
    input.value = initial ?? "";
    // An input changes line breaks, and reading it drops spaces. Neither may happen to a value that nobody edited.
    const shown = input.value;
    const read = () => (input.value === shown ? initial : keepSpaces ? input.value : input.value.trim()) || undefined;
    return labelled(label, input, options, read);
  };
}

/** @param {string} label @param {Options} options @returns {Field} */
export function number(label, options = {}) {
  return converted(
    text(label, options),
    (value) => (value === null ? "" : pretty(value)),
    (typed) => {
      if (!JSON_NUMBER.test(typed)) throw new Error(`${label} must be a number, such as 10.`);
      return parse(typed);
    },
  );
}

/** @param {string} label @param {Options & {rows?: number}} options @returns {Field} */
export function json(label, options = {}) {
  return converted(text(label, { rows: 3, ...options }), pretty, (typed) => {
    try {
      return parse(typed);
    } catch (error) {
      throw new Error(`This is not valid JSON: ${messageOf(error)}`, { cause: error });
    }
  });
}

/** A list of texts, one on each line. @param {string} label @param {Options} options @returns {Field} */
export function lines(label, options = {}) {
  /** @param {string} typed */
  const read = (typed) => typed.split("\n").flatMap((line) => line.trim() || []);
  return converted(
    text(label, { rows: 2, placeholder: "One on each line", ...options }),
    (items) => items?.join("\n"),
    read,
  );
}

/** @param {string} label @param {Options} options @returns {Field} */
export function checkbox(label, options = {}) {
  return (initial) => {
    const input = h("input", { type: "checkbox", checked: initial === true });
    const control = labelled(label, input, options, () => input.checked || undefined);
    control.element.classList.add("check");
    return control;
  };
}

/** The first choice is the default. @param {string} label @param {[any, string][]} choices Each value, with its text. @param {Options} options @returns {Field} */
export function select(label, choices, options = {}) {
  return (initial) => {
    const input = h(
      "select",
      {},
      choices.map(([, name]) => h("option", {}, name)),
    );
    input.selectedIndex = Math.max(
      0,
      choices.findIndex(([value]) => pretty(value) === pretty(initial)),
    );
    return labelled(label, input, options, () => choices[input.selectedIndex][0]);
  };
}

/** Choices that are shown as they are sent. @param {string[]} values @returns {[string, string][]} */
export function asChoices(...values) {
  return values.map((value) => [value, value]);
}

/** @param {string} label @param {Options} options @returns {Field} */
export function file(label, options = {}) {
  return () => {
    const input = h("input", { type: "file" });
    return labelled(label, input, options, () => input.files?.[0]);
  };
}

/**
 * A field that edits a value in another form. Neither function is given undefined, and `read` may throw.
 * @param {Field} field
 * @param {(value: any) => any} write
 * @param {(edited: any) => any} read
 * @returns {Field}
 */
export function converted(field, write, read) {
  return (initial) => {
    const control = field(initial === undefined ? undefined : write(initial));
    const value = () => {
      const edited = control.value();
      try {
        return edited === undefined ? undefined : read(edited);
      } catch (error) {
        throw new Fault(control.element, messageOf(error));
      }
    };
    return { ...control, value };
  };
}

/** The same for a field that is given its value as it is. @param {Field} field @param {(edited: any) => any} read */
export function readAs(field, read) {
  return converted(field, (value) => value, read);
}

/** @param {string} label @param {HTMLElement} input @param {Options} options @param {() => any} read @returns {Control} */
function labelled(label, input, { hint, required }, read) {
  input.id = newId();
  input.ariaRequired = required ? "true" : null;
  if (hint) input.setAttribute("aria-describedby", `${input.id}-hint`);
  const help = hint ? h("p", { class: "hint", id: `${input.id}-hint` }, hint) : undefined;
  const element = h("div", { class: "field" }, h("label", { for: input.id }, label), input, help);
  const value = () => {
    if (required && read() === undefined) throw new Fault(element, `${label} is required.`);
    return read();
  };
  return { element, value };
}
