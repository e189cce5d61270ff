"""Toolgate's tools for LiveKit Agents: `Agent(tools=tools)`, in `async with toolgate(...)`.

LiveKit's own MCP client cannot send `_meta`, so this uses the MCP SDK that comes with it.
"""

from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager
from typing import Any

from livekit.agents import RunContext, ToolError, function_tool, llm
from livekit.agents.llm import ToolFlag
from mcp import Client, MCPError
from mcp.client.streamable_http import streamable_http_client
from mcp.types import CallToolResult, TextContent, Tool

from lasting_http import http_client

# Above the longest timeout that a tool can have, so that Toolgate is the one to end a slow call.
TIMEOUT_SECS = 35
FILLER_AFTER_SECS = 0.5


@asynccontextmanager
async def toolgate(
    url: str, key: str, context: dict[str, Any], ask: Callable[[str], Awaitable[bool]]
) -> AsyncIterator[list[llm.Tool]]:
    async def send(name: str, arguments: Any, meta: Any, may_retry: bool = True) -> str:
        try:
            return text_of(await client.call_tool(name, arguments, meta=meta))
        except MCPError as error:
            # An error without this code is no answer from Toolgate, such as a timeout.
            if may_retry and "code" not in (error.data or {}):
                return await send(name, arguments, meta, may_retry=False)
            raise

    def offer(tool: Tool) -> llm.Tool:
        facts = (tool.meta or {})["toolgate/tool"]

        async def call(run: RunContext[Any], raw_arguments: dict[str, object]) -> str:
            meta = context | {"toolgate/call_id": run.function_call.call_id}
            while True:
                try:
                    async with run.with_filler(lambda _: facts["filler"], delay=FILLER_AFTER_SECS):
                        return await send(tool.name, raw_arguments, meta)
                except MCPError as error:
                    if not (prompt := (error.data or {}).get("confirmation_prompt")):
                        raise ToolError(error.message) from error
                if not await ask(prompt):
                    raise ToolError("The person said no, so nothing was sent.")
                meta["toolgate/confirmed"] = True

        # Toolgate aborts only these. Cancelling any other would just lose its result.
        flags = ToolFlag.CANCELLABLE if facts["delivery"] == "idempotent" else ToolFlag.NONE
        schema = {"name": tool.name, "description": tool.description}
        return function_tool(
            call, raw_schema=schema | {"parameters": tool.input_schema}, flags=flags
        )

    async with http_client({"Authorization": f"Bearer {key}"}, context=context) as http:
        transport = streamable_http_client(url, http_client=http)
        async with Client(transport, read_timeout_seconds=TIMEOUT_SECS) as client:
            yield [offer(tool) for tool in (await client.list_tools()).tools]


def text_of(result: CallToolResult) -> str:
    text = "\n".join(block.text for block in result.content if isinstance(block, TextContent))
    if result.is_error:
        raise ToolError(text)
    return text
