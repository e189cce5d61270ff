// Signing in with a key.

import { Fault, text } from "../forms/fields.js";
import { form } from "../forms/form.js";
import { Refusal, signIn } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { refresh } from "../lib/navigation.js";
import { hint, notice } from "../lib/widgets.js";

/** @param {string} [why] Why the person is not signed in, if they would expect to be. */
export function signInScreen(why) {
  const key = text("API key", { required: true, secret: true, placeholder: "tg_…" })("");
  /** @param {string} typed */
  const submit = async (typed) => {
    await signIn("/session", typed).catch((error) => {
      throw error instanceof Refusal && error.status === 401 ? new Fault(key.element, error.message) : error;
    });
    await refresh();
  };
  return h(
    "div",
    { class: "sign-in card" },
    h("img", { src: import.meta.resolve("../icon.svg"), alt: "" }),
    h("h1", { tabindex: -1 }, "Sign in to Toolgate"),
    why && notice("warning", why),
    form(key, { verb: "Sign in", submit }),
    hint("If you have no key, ask your platform for a sign-in link."),
  );
}
