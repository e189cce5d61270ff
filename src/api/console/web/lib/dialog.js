// Modal dialogs. The browser's own element traps the focus, and closes on Escape.

import { form } from "../forms/form.js";
import { group } from "../forms/groups.js";
import { Refusal } from "./api.js";
import { h, newId } from "./dom.js";
import { button } from "./widgets.js";

/** @typedef {import("./dom.js").Child} Child */

/** For what is shown once. @param {string} title @param {Child[]} content */
export function showDialog(title, ...content) {
  const dialog = open(
    title,
    ...content,
    h(
      "div",
      { class: "buttons pinned" },
      button("Done", () => dialog.close(), "primary"),
    ),
  );
}

/**
 * Asks before it acts, and stays open with the cause if `act` fails. Gives whether it was done.
 * @param {object} question
 * @param {string} question.title
 * @param {Child} [question.text]
 * @param {Record<string, import("../forms/fields.js").Field>} [question.fields]
 * @param {string} question.verb
 * @param {boolean} [question.isDestructive]
 * @param {(values: any) => unknown} question.act
 * @returns {Promise<boolean>}
 */
export function ask({ title, text, fields = {}, verb, isDestructive, act }) {
  const cancel = button("Cancel", () => dialog.close());
  // So that a stray Enter destroys nothing.
  cancel.autofocus = Object.keys(fields).length === 0;
  let isDone = Promise.resolve(false);
  /** @param {any} values */
  const submit = async (values) => {
    const acting = Promise.resolve(act(values));
    isDone = acting.then(
      () => true,
      () => false,
    );
    await acting;
    dialog.close();
  };
  const question = form(group(fields)({}), { verb, submit, isDestructive, others: cancel });
  const dialog = open(
    title,
    h("div", { class: "stack" }, typeof text === "string" ? h("p", {}, text) : text),
    question,
  );
  // Closing does not stop a request that is under way, and its answer may hold a secret that is shown only once.
  return new Promise((resolve) => dialog.addEventListener("close", () => resolve(isDone)));
}

/** For a question in the midst of a save. A no ends that save with an error. @param {string} title @param {Child} text @param {string} verb */
export async function askToGoOn(title, text, verb) {
  if (!(await ask({ title, text, verb, isDestructive: true, act: () => {} }))) throw new Error("Nothing was saved.");
}

/** The API refuses a write that would end grants unless it is forced. This asks, and then forces it. @param {(force: boolean) => Promise<any>} write */
export async function askToForce(write) {
  try {
    return await write(false);
  } catch (error) {
    if (!(error instanceof Refusal && error.faults.every(({ field }) => field?.endsWith("force")))) throw error;
    const text =
      "This change deletes the end users' grants for the integration, and each of them has to connect again.";
    await askToGoOn("End the grants?", text, "End them and save");
    return write(true);
  }
}

/** @param {string} title @param {Child[]} content */
function open(title, ...content) {
  const id = newId();
  const dialog = h("dialog", { "aria-labelledby": id });
  dialog.addEventListener("close", () => dialog.remove());
  dialog.append(h("div", { class: "stack" }, h("h2", { id }, title), ...content));
  document.body.append(dialog);
  dialog.showModal();
  return dialog;
}
