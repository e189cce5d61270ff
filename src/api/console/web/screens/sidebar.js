// The menu, and who is signed in.

import { text } from "../forms/fields.js";
import { can, chooseOrg, session, signOut } from "../lib/api.js";
import { ask } from "../lib/dialog.js";
import { fill, h } from "../lib/dom.js";
import { go, mayLeave } from "../lib/navigation.js";
import { badge, button, buttons } from "../lib/widgets.js";

/** Each with its text, its path, the paths that count as within it, and the scope that it needs. @type {[string, string, RegExp, import("../lib/api.js").Scope?][]} */
const MENU = [
  ["Overview", "", /^$/, "agent"],
  ["Tools", "/tools", /tool|import/, "agent"],
  ["Integrations", "/integrations", /integration|connected/, "agent"],
  ["Agents", "/agents", /agent/, "agent"],
  ["Log", "/log", /log/, "agent"],
  ["Dead jobs", "/jobs", /jobs/, "call"],
  ["Library file", "/library", /library/, "agent"],
  ["Organisations", "/orgs", /org/, "admin"],
  ["Keys", "/keys", /keys/, "admin"],
  ["Access", "/access", /access/],
];

export function firstScreen() {
  return `/console${allowed()[0][1]}`;
}

export function drawSidebar() {
  const sidebar = /** @type {HTMLElement} */ (document.getElementById("sidebar"));
  sidebar.hidden = !session;
  sidebar.classList.remove("open");
  if (!session) return fill(sidebar);

  const current = location.pathname.split("/")[2] ?? "";
  const links = allowed().map(([name, path, within]) =>
    h("a", { href: `/console${path}`, "aria-current": within.test(current) && "page" }, name),
  );
  const toggle = button("Menu", () => (toggle.ariaExpanded = String(sidebar.classList.toggle("open"))), "menu");
  toggle.ariaExpanded = "false";
  const leave = button("Sign out", () => mayLeave() && signOut().then(() => go("/console")));
  fill(
    sidebar,
    h(
      "div",
      { class: "brand" },
      h("img", { src: import.meta.resolve("../icon.svg"), alt: "" }),
      h("div", {}, h("strong", {}, "Toolgate"), h("span", { title: session.org_id }, session.org_name)),
      toggle,
    ),
    h("nav", { "aria-label": "Main" }, links, h("a", { href: "/docs", target: "_blank" }, "API reference")),
    buttons(
      can("agent") && !can("agent:write") && badge("Read-only"),
      session.platform && button("Switch organisation", switchOrg),
      leave,
    ),
  );
}

function allowed() {
  return MENU.filter(([, , , scope]) => !scope || can(scope));
}

async function switchOrg() {
  const fields = { id: text("Organisation's id", { required: true, placeholder: "default" }) };
  if (
    mayLeave() &&
    (await ask({ title: "Switch organisation", fields, verb: "Switch", act: ({ id }) => chooseOrg(id) }))
  )
    go("/console");
}
