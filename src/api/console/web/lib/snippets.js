// Code for people to copy. It is quoted from the manual and the recipes, where tests run it.

import { session } from "./api.js";
import { h } from "./dom.js";
import { codeBlock, disclosure, hint, mono, switcher } from "./widgets.js";

/** Each heading of docs/frameworks.md, with the files of its recipe. */
const RECIPES = {
  "OpenAI Agents": ["with_openai_agents.py", "lasting_http.py"],
  "pydantic-ai": ["with_pydantic_ai.py", "lasting_http.py"],
  LangChain: ["with_langchain.py", "lasting_http.py"],
  "LiveKit Agents": ["with_livekit.py", "lasting_http.py"],
  "Vercel AI SDK": ["with_vercel_ai.ts"],
};

/** How a webhook's endpoint checks that a call is the gateway's. @param {any} tool */
export function verifyingCode(tool) {
  const ofScheme = { standard_webhooks: ["Standard Webhooks"], standard_webhooks_ed25519: ["Ed25519"] };
  const headings = [...(Reflect.get(ofScheme, tool.signature_scheme) ?? []), "Python", "Node"];
  /** @param {string} heading */
  const view = async (heading) => codeBlock(`Verify with ${heading}`, await quote("docs/signatures.md", heading));
  return [
    hint(
      "Your endpoint passes ",
      mono("verify"),
      " the secret, the header ",
      mono("X-Tool-Signature"),
      " and the raw body.",
    ),
    tool.request &&
      hint("That covers the body only. ", mono("X-Tool-Request-Signature"), " covers the path and query too."),
    switcher("Language", Object.fromEntries(headings.map((heading) => [heading, () => view(heading)]))),
  ];
}

/** @param {string} agentId @param {string} toolName One of its tools. */
export function connectingCode(agentId, toolName) {
  const url = `${location.origin}/v1/agents/${encodeURIComponent(agentId)}/mcp`;
  const headers = { Authorization: "Bearer YOUR_KEY", ...(session?.platform && { "Toolgate-Org": session.org_id }) };
  const recipes = Object.entries(RECIPES).map(([name, files]) => [name, () => recipe(name, files, url)]);
  return switcher("Framework", {
    ...Object.fromEntries(recipes),
    "Any MCP client": () =>
      codeBlock("MCP settings", JSON.stringify({ mcpServers: { toolgate: { url, headers } } }, null, 2)),
    curl: () => curl({ tool: toolName, agent_id: agentId, arguments: {} }),
  });
}

/** @param {object} call The body of `POST /v1/calls`. */
export function curl(call) {
  const org = session?.platform ? ` -H "Toolgate-Org: ${session.org_id}"` : "";
  const body = JSON.stringify(call).replaceAll("'", "'\\''");
  return codeBlock(
    "A call",
    `curl ${location.origin}/v1/calls \\\n  -H "Authorization: Bearer $TOOLGATE_KEY"${org} \\\n  -d '${body}'`,
  );
}

/** @param {string} heading @param {string[]} files @param {string} url */
async function recipe(heading, files, url) {
  const [usage, ...texts] = await Promise.all([
    quote("docs/frameworks.md", heading),
    ...files.map((file) => load(`examples/frameworks/${file}`)),
  ]);
  const context = '{"toolgate/session_id": "one id for each conversation"}';
  const setUp = files[0].endsWith(".ts")
    ? `import { toolgate } from "./${files[0]}";\n\nconst url = "${url}";\nconst key = process.env.TOOLGATE_KEY!;\nconst context = ${context};`
    : `import os\n\nfrom ${files[0].replace(".py", "")} import toolgate\n\nurl = "${url}"\nkey = os.environ["TOOLGATE_KEY"]\ncontext = ${context}`;
  return [
    codeBlock(`Connect ${heading}`, `${setUp}\n\n${usage}`),
    hint(
      mono("ask"),
      " is your async function that puts a question to the person and returns true for a yes. Save these beside your code:",
    ),
    h(
      "div",
      {},
      files.map((file, index) => disclosure(file, () => codeBlock(file, texts[index]))),
    ),
  ];
}

/** The first block of code under a heading. @param {string} file @param {string} heading */
async function quote(file, heading) {
  const section = (await load(file)).split(`\n## ${heading}\n`)[1];
  return section.split(/^```.*\n/m)[1];
}

/** @param {string} file */
async function load(file) {
  const response = await fetch(import.meta.resolve(`../${file}`));
  if (!response.ok) throw new Error(`The gateway answered ${response.status} for ${file}.`);
  return response.text();
}
