// Submits a form and shows what is wrong with it. The form is never drawn again, so nothing that was typed is lost.

import { Refusal } from "../lib/api.js";
import { fill, h, newId } from "../lib/dom.js";
import { isSame } from "../lib/json.js";
import { rememberQuery } from "../lib/navigation.js";
import { messageOf, notice } from "../lib/widgets.js";
import { Fault } from "./fields.js";

/** @typedef {import("../lib/dom.js").Child} Child */
/** @typedef {import("./fields.js").Control} Control */

const TYPING_PAUSE_MS = 150;

/**
 * @param {Control} control
 * @param {object} options
 * @param {string} options.verb
 * @param {(value: any, pressed: HTMLElement | null) => unknown} options.submit
 * @param {Child} [options.others] More buttons.
 * @param {boolean} [options.isDestructive]
 * @param {boolean} [options.isGuarded] Leaving asks first, if something typed has not been submitted.
 */
export function form(control, { verb, submit, others, isDestructive, isGuarded }) {
  const [problems, main] = [
    h("div", { class: "stack" }),
    h("button", { class: isDestructive ? "danger" : "primary" }, verb),
  ];
  /** @param {SubmitEvent} event */
  const onsubmit = async (event) => {
    event.preventDefault();
    if (element.ariaBusy) return;
    element.ariaBusy = "true";
    fill(problems);
    clearFaults(element);
    try {
      await submit(control.value(), event.submitter);
      delete element.dataset.unsaved;
    } catch (error) {
      fill(problems, explain(error, control));
      problems.scrollIntoView({ block: "nearest" });
    } finally {
      element.ariaBusy = null;
    }
  };
  const oninput = () => isGuarded && (element.dataset.unsaved = "");
  const element = h(
    "form",
    { class: "stack", novalidate: true, onsubmit, oninput },
    control.element,
    problems,
    h("div", { class: isGuarded ? "buttons pinned" : "buttons" }, main, others),
  );
  return element;
}

/** Puts each fault beside its field, and gives notices for those that have none. @param {unknown} error @param {Control} control */
export function explain(error, control) {
  if (error instanceof Fault) return void showFaults(control.element, [error]);
  if (!(error instanceof Refusal)) return notice("bad", messageOf(error));
  const faults = error.faults.map(({ message, field }) => ({
    message,
    element: field ? control.locate?.(`.${field}`) : undefined,
  }));
  showFaults(
    control.element,
    faults.flatMap(({ message, element }) => (element ? [new Fault(element, message)] : [])),
  );
  const hasEnded = error.status === 401 && document.getElementById("sidebar")?.hidden === false;
  const signIn = hasEnded && [
    " ",
    h("a", { href: "/console", target: "_blank" }, "Sign in in another tab"),
    ", then try again here.",
  ];
  return faults.filter(({ element }) => !element).map(({ message }) => notice("bad", message, signIn));
}

/** Replaces those within `scope`, and moves the focus to the first. @param {HTMLElement} scope @param {Fault[]} faults */
export function showFaults(scope, faults) {
  clearFaults(scope);
  for (const { element, message } of faults.toReversed()) {
    const [id, input] = [newId(), element.querySelector("input, select, textarea, button")];
    element.append(h("p", { class: "fault", role: "alert", id }, message));
    for (let part = element.closest("details"); part; part = part.parentElement?.closest("details") ?? null)
      part.open = true;
    if (element.matches(".field")) input?.setAttribute("aria-invalid", "true");
    input?.setAttribute("aria-errormessage", id);
    if (input instanceof HTMLElement) input.focus();
    document.getElementById(id)?.scrollIntoView({ block: "center" });
  }
}

/** @param {HTMLElement} scope */
export function clearFaults(scope) {
  scope.querySelectorAll(".fault").forEach((fault) => fault.remove());
  scope.querySelectorAll("[aria-invalid]").forEach((input) => input.removeAttribute("aria-invalid"));
}

/**
 * Gives the patch of what has been edited, so that the other fields stay exactly as they are saved.
 * @param {Control} control It has just been made.
 * @returns {() => Record<string, any>}
 */
export function trackEdits(control) {
  const initial = control.value();
  return () => {
    const now = control.value();
    const edited = Object.keys({ ...initial, ...now }).filter((name) => !isSame(now[name], initial[name]));
    return Object.fromEntries(edited.map((name) => [name, now[name] ?? null]));
  };
}

/**
 * Gives a check to run before saving, which reads the thing again. If somebody else has changed it, the check fails once
 * and says so; otherwise it gives the thing as it is now.
 * @param {any} opened
 * @param {() => Promise<any>} read
 */
export function watchForChanges(opened, read) {
  const notEdits = ["version", "updated_at", "recent_failures", "last_failed_at", "last_error", "agent_ids"];
  return async () => {
    const [known, now] = [opened, await read()];
    opened = now;
    const changed = Object.keys(now).filter((name) => !notEdits.includes(name) && !isSame(now[name], known[name]));
    if (changed.length === 0 && now.version === known.version) return now;
    throw new Error(
      `Somebody else changed this since you opened it${changed.length ? `: ${changed.join(", ")}` : ""}. Nothing is saved ` +
        "yet. Save again to put your edits over theirs, or reload to see theirs and lose yours.",
    );
  };
}

/**
 * Filters, with results that follow what is typed. They are kept in the address.
 * @param {Control} control
 * @param {(filters: any) => Child | Promise<Child>} load
 */
export async function filtered(control, load) {
  const results = h("div", { class: "stack" });
  let [latest, pause] = [0, 0];
  const update = async () => {
    const turn = ++latest;
    const found = await Promise.resolve(load(control.value())).then(
      (content) => ({ content }),
      (error) => ({ error }),
    );
    if (turn !== latest) return;
    clearFaults(control.element);
    fill(results, "error" in found ? explain(found.error, control) : found.content);
  };
  const oninput = () => {
    rememberQuery(control.value());
    clearTimeout(pause);
    pause = setTimeout(update, TYPING_PAUSE_MS);
  };
  await update();
  return h("div", { class: "stack" }, h("search", { oninput }, control.element), results);
}
