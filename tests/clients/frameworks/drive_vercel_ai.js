// Runs one script from drive_vercel_ai.py, and keeps the client open until its input ends.
import { once } from "node:events";
import { createRequire } from "node:module";
import process from "node:process";
import { createInterface } from "node:readline";
import { toolgate } from "../../../examples/frameworks/with_vercel_ai.ts";

// The SDK is installed beside the recipe.
const require = createRequire(import.meta.resolve("../../../examples/frameworks/package.json"));
const { generateText, stepCountIs } = require("ai");
const { MockLanguageModelV4 } = require("ai/test");

const input = createInterface(process.stdin);
const closed = once(input, "close");
const read = async () => JSON.parse((await once(input, "line"))[0]);
const write = (event) => process.stdout.write(`${JSON.stringify(event)}\n`);

const [url, key, context, calls, timeoutSecs] = await read();
const cancel = new globalThis.AbortController();
input.on("line", (line) => JSON.parse(line) === "cancel" && cancel.abort());

const turn = (part, unified) => ({
  content: [part],
  finishReason: { unified },
  usage: { inputTokens: {}, outputTokens: {} },
  warnings: [],
});
const turns = calls.map(([toolCallId, toolName, args]) =>
  turn({ type: "tool-call", toolCallId, toolName, input: JSON.stringify(args) }, "tool-calls"),
);
const model = new MockLanguageModelV4({ doGenerate: [...turns, turn({ type: "text", text: "Done." }, "stop")] });

function ask(prompt) {
  write({ ask: prompt });
  return read();
}

const { tools, close } = await toolgate(url, key, context, ask, timeoutSecs ? timeoutSecs * 1000 : undefined);
try {
  await generateText({ model, tools, prompt: "Hello.", stopWhen: stepCountIs(10), abortSignal: cancel.signal });
  const results = model.doGenerateCalls.at(-1).prompt.filter(({ role }) => role === "tool");
  const values = results.map(({ content }) => content[0].output.value);
  write({ told: values.map((value) => (Array.isArray(value) ? value.map(({ text }) => text).join("\n") : value)) });
} catch (error) {
  if (!cancel.signal.aborted) throw error;
}
await closed;
await close();
