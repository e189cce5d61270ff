// The choice of scopes, for a key or a link.

import { checkbox, converted } from "./fields.js";
import { group, titled } from "./groups.js";

/** @typedef {import("../lib/api.js").Scope} Scope */

/** @type {Record<Scope, string>} */
const ALLOWS = {
  agent: "Read tools, integrations, agents and the log.",
  "agent:write": "Also change and test them.",
  call: "Make and retry calls, and manage end users' grants.",
  admin: "Manage organisations and keys. Only for a platform key.",
};

/** @param {Scope[]} offered */
export function scopes(offered) {
  const boxes = group(Object.fromEntries(offered.map((scope) => [scope, checkbox(scope, { hint: ALLOWS[scope] })])));
  return converted(
    titled("Scopes", boxes),
    () => ({}),
    (checked) => offered.filter((scope) => checked[scope]),
  );
}
