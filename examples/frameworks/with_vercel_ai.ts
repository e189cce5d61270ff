// Toolgate's tools for the Vercel AI SDK: `generateText({ tools })`, and `close()` at the end.
import { AsyncLocalStorage } from "node:async_hooks";
import { createMCPClient } from "@ai-sdk/mcp";
import type { ToolSet } from "ai";

type Meta = Record<string, unknown>;
type Failure = { code?: number; data?: { confirmation_prompt?: string } };

// Above the longest timeout that a tool can have, so that Toolgate is the one to end a slow call.
const TIMEOUT_MS = 35_000;
const WARM_TIMEOUT_MS = 2_000;

export async function toolgate(
  url: string,
  key: string,
  context: Meta,
  ask: (prompt: string) => Promise<boolean>,
  timeout = TIMEOUT_MS,
): Promise<{ tools: ToolSet; close: () => Promise<void> }> {
  // The client has no way to send `_meta`, so it is added on the way out.
  const callMeta = new AsyncLocalStorage<Meta>();
  const fetchWithMeta: typeof fetch = (input, init) => {
    const message = callMeta.getStore() && JSON.parse(String(init?.body ?? null));
    if (message?.method !== "tools/call") return fetch(input, init);
    message.params._meta = { ...message.params._meta, ...callMeta.getStore() };
    return fetch(input, { ...init, body: JSON.stringify(message) });
  };
  const headers = { Authorization: `Bearer ${key}` };
  // Calls work without warming, so neither a refusal nor a silence matters.
  const warming = { method: "POST", headers, body: JSON.stringify({ end_user_id: context["toolgate/end_user_id"] }) };
  await fetch(new URL("warm", url), { ...warming, signal: AbortSignal.timeout(WARM_TIMEOUT_MS) })
    .then((response) => response.text())
    .catch(() => {});
  const client = await createMCPClient({ transport: { type: "http", url, headers, fetch: fetchWithMeta } });

  const tools: ToolSet = await client.tools();
  for (const [name, tool] of Object.entries(tools)) {
    tool.execute = async (args, { toolCallId, abortSignal: signal }) => {
      const meta: Meta = { ...context, "toolgate/call_id": toolCallId };
      const send = () => callMeta.run(meta, () => client.callTool({ name, arguments: args, options: { signal, timeout } }));
      // An error without a code is no answer from Toolgate, such as a timeout.
      const sendOrRetry = () => send().catch((error: Failure) => (error.code ? Promise.reject(error) : send()));
      return sendOrRetry().catch(async (error: Failure) => {
        const prompt = error.data?.confirmation_prompt;
        if (!prompt) throw error;
        if (!(await ask(prompt))) throw new Error("The person said no, so nothing was sent.");
        meta["toolgate/confirmed"] = true;
        return sendOrRetry();
      });
    };
  }
  return { tools, close: () => client.close() };
}
