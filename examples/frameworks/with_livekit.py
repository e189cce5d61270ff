"""Toolgate's tools for LiveKit Agents: `Agent(tools=tools)`, in `async with toolgate(...)`.

LiveKit's own MCP client cannot send `_meta`, so this uses the MCP SDK that comes with it.
"""

from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager
from typing import Any

import httpx2
from livekit.agents import RunContext, ToolError, function_tool, llm
from livekit.agents.llm import ToolFlag
from mcp import Client, MCPError
from mcp.client.streamable_http import streamable_http_client
from mcp.types import REQUEST_TIMEOUT, CallToolResult, TextContent, Tool

# Above the longest timeout that a tool can have, so that Toolgate is the one to end a slow call.
TIMEOUT_SECS = 35
FILLER_AFTER_SECS = 0.5
MAX_SENDS = 3


@asynccontextmanager
async def toolgate(
    url: str, key: str, context: dict[str, Any], ask: Callable[[str], Awaitable[bool]]
) -> AsyncIterator[list[llm.Tool]]:
    def offer(tool: Tool) -> llm.Tool:
        facts = (tool.meta or {})["toolgate/tool"]

        async def call(run: RunContext[Any], raw_arguments: dict[str, object]) -> str:
            meta: Any = context | {"toolgate/call_id": run.function_call.call_id}
            for _ in range(MAX_SENDS):
                try:
                    async with run.with_filler(lambda _: facts["filler"], delay=FILLER_AFTER_SECS):
                        return text_of(await client.call_tool(tool.name, raw_arguments, meta=meta))
                except MCPError as error:
                    if prompt := (error.data or {}).get("confirmation_prompt"):
                        if not await ask(prompt):
                            raise ToolError("The person said no, so nothing was sent.") from None
                        meta["toolgate/confirmed"] = True
                    elif error.code != REQUEST_TIMEOUT:
                        raise ToolError(error.message) from error
            raise ToolError("No answer came, so check whether it was done before you try again.")

        # Toolgate aborts only these. Cancelling any other would just lose its result.
        flags = ToolFlag.CANCELLABLE if facts["delivery"] == "idempotent" else ToolFlag.NONE
        schema = {"name": tool.name, "description": tool.description}
        return function_tool(
            call, raw_schema=schema | {"parameters": tool.input_schema}, flags=flags
        )

    async with httpx2.AsyncClient(headers={"Authorization": f"Bearer {key}"}, timeout=None) as http:
        transport = streamable_http_client(url, http_client=http)
        async with Client(transport, read_timeout_seconds=TIMEOUT_SECS) as client:
            yield [offer(tool) for tool in (await client.list_tools()).tools]


def text_of(result: CallToolResult) -> str:
    text = "\n".join(block.text for block in result.content if isinstance(block, TextContent))
    if result.is_error:
        raise ToolError(text)
    return text
