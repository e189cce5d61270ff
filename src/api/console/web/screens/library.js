// Exporting the library as a file, and applying one.

import { checkbox, file } from "../forms/fields.js";
import { form } from "../forms/form.js";
import { group } from "../forms/groups.js";
import { can, get, send, withQuery } from "../lib/api.js";
import { askToForce, askToGoOn, showDialog } from "../lib/dialog.js";
import { h } from "../lib/dom.js";
import { pretty } from "../lib/json.js";
import { announce, button, buttons, card, codeBlock, facts, hint, notice, page } from "../lib/widgets.js";

const APPLY = group({
  file: file("Library file", {
    required: true,
    hint: "JSON. For YAML, or secrets from variables, use toolgate apply.",
  }),
  prune: checkbox("Delete what the file lacks"),
});

export function show() {
  /** @param {{file: File, prune?: boolean}} fields */
  const submit = async ({ file, prune = false }) => {
    const { created, updated, deleted, secrets = {} } = await applyLibrary(file, prune);
    announce(`${created.length} created, ${updated.length} updated, ${deleted.length} deleted.`);
    if (Object.keys(secrets).length === 0) return;
    showDialog(
      "The new tools' signing secrets",
      notice("warning", "Copy them now. They are not shown again."),
      codeBlock("Signing secrets", pretty(secrets)),
    );
  };
  return page(
    { title: "Library file", lead: "Your integrations, tools and agents as one file, to review and keep in git." },
    card("Export", hint("The file has no secrets and no saved headers."), buttons(button("Download", download))),
    can("agent:write") &&
      card(
        "Apply",
        hint("It changes everything or nothing, and asks before it changes or deletes what is saved."),
        form(APPLY({}), { verb: "Apply", submit }),
      ),
  );
}

/** Gives the changes. It asks first if it would do more than create. @param {object} library @param {boolean} prune */
export async function applyLibrary(library, prune) {
  /** @param {import("../lib/api.js").Query} options */
  const apply = (options) => send("PUT", withQuery("/v1/library", { prune, ...options }), library);
  const { changed_fields: changed, deleted } = await apply({ dry_run: true, force: true });
  if (changed.length + deleted.length > 0) {
    /** @param {any[]} things */
    const named = (things) =>
      things.map(({ type, name, fields }) =>
        h("div", {}, `${type} ${name}`, fields?.length > 0 && `: ${fields.join(", ")}`),
      );
    const text = facts({ Changes: named(changed), Deletes: named(deleted) });
    await askToGoOn("Change what is already saved?", text, "Apply");
  }
  return askToForce((force) => apply({ force }));
}

async function download() {
  const href = URL.createObjectURL(new Blob([pretty(await get("/v1/library"))], { type: "application/json" }));
  h("a", { href, download: "tools.json" }).click();
  URL.revokeObjectURL(href);
}
