"""Toolgate's tools for pydantic-ai: `Agent(toolsets=[toolgate(...)])`."""

from collections.abc import Awaitable, Callable
from typing import Any

from fastmcp.client.elicitation import ElicitResult
from pydantic_ai import ModelRetry, RunContext
from pydantic_ai.mcp import CallToolFunc, MCPToolset, ToolResult

from lasting_http import http_client

# Above the longest timeout that a tool can have, so that Toolgate is the one to end a slow call.
TIMEOUT_SECS = 35


def toolgate(
    url: str, key: str, context: dict[str, Any], ask: Callable[[str], Awaitable[bool]]
) -> MCPToolset[Any]:
    async def call(run: RunContext[Any], send: CallToolFunc, name: str, args: Any) -> ToolResult:
        meta = context | {"toolgate/call_id": run.tool_call_id}
        try:
            return await send(name, args, metadata=meta)
        except ModelRetry:
            # No result came. If the retry were left to the model, it would have a new id.
            return await send(name, args, metadata=meta)

    async def confirm(prompt: str, *_: object) -> ElicitResult[Any]:
        return ElicitResult(action="accept" if await ask(prompt) else "decline")

    return MCPToolset(
        url,
        http_client=http_client({"Authorization": f"Bearer {key}"}, context=context),
        read_timeout=TIMEOUT_SECS,
        process_tool_call=call,
        elicitation_handler=confirm,
        # A failed call is a result for the model to read, and is not retried.
        tool_error_behavior="failed",
    )
