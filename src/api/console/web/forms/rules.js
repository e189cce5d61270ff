// The forms for rules and rate limits, which tools and integrations share.

import { number, select, text } from "./fields.js";
import { group, list, merged } from "./groups.js";
import { orJson } from "./or_json.js";

const rule = merged([
  group({
    when: text("When", { required: true, rows: 2, placeholder: "arguments.amount > 100", hint: "A condition in CEL." }),
  }),
  group(
    {
      action: select("Then", [
        ["deny", "Deny the call"],
        ["ask", "Ask the person first"],
      ]),
      message: text("Message for the model"),
    },
    "inline",
  ),
]);

const rateLimit = group(
  {
    calls: number("Calls", { required: true }),
    per_secs: number("Per seconds", { required: true }),
    by: select("Counted", [
      ["all", "All together"],
      ["session", "By session"],
      ["end_user", "By end user"],
    ]),
  },
  "inline",
);

export const ruleFields = {
  rules: orJson("Rules", list("rule", rule)),
  rate_limits: orJson("Rate limits", list("rate limit", rateLimit)),
};
