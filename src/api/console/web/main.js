// Signs in, and draws the screen that the address names. `lib` has the general parts, and `forms` what edits things.

import { Refusal, can, forgetSession, resumeSession, session, signIn } from "./lib/api.js";
import { fill, h } from "./lib/dom.js";
import { keepsDigits } from "./lib/json.js";
import { refresh, startNavigation } from "./lib/navigation.js";
import { announce, button, empty, link, messageOf, page } from "./lib/widgets.js";
import * as access from "./screens/access.js";
import * as agents from "./screens/agents.js";
import * as grants from "./screens/grants.js";
import * as importing from "./screens/import.js";
import * as integrations from "./screens/integrations.js";
import * as jobs from "./screens/jobs.js";
import * as keys from "./screens/keys.js";
import * as library from "./screens/library.js";
import * as log from "./screens/log.js";
import * as orgs from "./screens/orgs.js";
import * as overview from "./screens/overview.js";
import * as remoteTools from "./screens/remote_tools.js";
import { drawSidebar, firstScreen } from "./screens/sidebar.js";
import { signInScreen } from "./screens/sign_in.js";
import * as tool from "./screens/tool.js";
import * as toolEditor from "./screens/tool_editor.js";
import * as tools from "./screens/tools.js";

/** @typedef {(address: import("./lib/navigation.js").Address) => Node | Promise<Node>} Screen */

/** By their paths below `/console`, each with the scopes that it needs. The API checks those again. @type {Record<string, [Screen, ...import("./lib/api.js").Scope[]]>} */
const SCREENS = {
  "": [overview.show, "agent"],
  tools: [tools.list, "agent"],
  "new-tool": [toolEditor.create, "agent:write"],
  "tools/*": [tool.show, "agent"],
  "tools/*/try": [tool.tryOut, "agent:write"],
  "tools/*/edit": [toolEditor.edit, "agent:write"],
  integrations: [integrations.list, "agent"],
  "new-integration": [integrations.create, "agent:write"],
  "integrations/*": [integrations.show, "agent"],
  "integrations/*/edit": [integrations.edit, "agent:write"],
  "integrations/*/grants": [grants.list, "agent", "call"],
  "integrations/*/remote-tools": [remoteTools.list, "agent"],
  connected: [grants.finishConnecting, "call"],
  import: [importing.start, "agent:write"],
  library: [library.show, "agent"],
  agents: [agents.list, "agent"],
  "new-agent": [agents.create, "agent:write"],
  "agents/*": [agents.show, "agent"],
  "agents/*/edit": [agents.edit, "agent:write"],
  log: [log.list, "agent"],
  jobs: [jobs.list, "call"],
  access: [access.show],
  orgs: [orgs.list, "admin"],
  "new-org": [orgs.create, "admin"],
  "orgs/*": [orgs.edit, "admin"],
  keys: [keys.list, "admin"],
};

const main = /** @type {HTMLElement} */ (document.querySelector("main"));
let draws = 0;

async function draw() {
  const turn = ++draws;
  main.ariaBusy = "true";
  document.querySelectorAll("dialog").forEach((dialog) => dialog.close());
  const content = await screenAtAddress().catch(failureScreen);
  if (turn !== draws) return;
  drawSidebar();
  fill(main, content);
  const title = main.querySelector("h1");
  document.title = `${title?.textContent} · Toolgate`;
  scrollTo(0, 0);
  // A screen reader then announces the new screen, and Tab goes on from its top.
  title?.focus({ preventScroll: true });
  main.ariaBusy = "false";
}

async function screenAtAddress() {
  if (!keepsDigits) throw new Error("This browser is too old: it would round the numbers in your JSON.");
  const token = new URLSearchParams(location.hash.slice(1)).get("link");
  if (token !== null) {
    history.replaceState(null, "", location.pathname);
    const refusal = await signIn("/session/link", token).catch((error) => error);
    if (refusal) {
      // A person who opens their link a second time is still signed in.
      await resumeSession().catch(forgetSession);
      if (!session) return signInScreen(messageOf(refusal));
      announce(`${messageOf(refusal)} You are still signed in to ${session.org_name}.`, "bad");
    }
  }
  if (!session) await resumeSession();
  if (!can("agent") && /^\/console\/?$/.test(location.pathname)) history.replaceState(null, "", firstScreen());

  const [name = "", id, part] = location.pathname.split("/").slice(2).filter(Boolean);
  const route = [name, id && "*", part].filter(Boolean).join("/");
  if (!Object.hasOwn(SCREENS, route)) throw new Refusal(404, { message: "There is no such screen." });
  const [screen, ...scopes] = SCREENS[route];
  const lacking = scopes.find((scope) => !can(scope));
  if (lacking) throw new Refusal(403, { message: `This screen needs the scope ${lacking}, which your session lacks.` });
  return screen({ id: decodeURIComponent(id ?? ""), query: Object.fromEntries(new URLSearchParams(location.search)) });
}

/** @param {unknown} error */
function failureScreen(error) {
  const status = error instanceof Refusal ? error.status : undefined;
  if (status === 401) {
    const why = session && messageOf(error);
    forgetSession();
    return signInScreen(why);
  }
  const title = status === 404 ? "Not found" : status === 403 ? "Not allowed" : "Something went wrong";
  const next =
    status === 404 || status === 403 ? link("/console", "Go to the start", "button") : button("Try again", refresh);
  return page({ title }, h("div", { role: "alert" }, empty("This cannot be shown", messageOf(error), next)));
}

startNavigation(draw);
refresh();
