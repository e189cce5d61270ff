"""Toolgate's tools for LangChain: `async with toolgate(...) as gate`, and then
`create_agent(middleware=[ToolRetryMiddleware(), gate])`. It makes the calls, so it comes last.
"""

from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager
from functools import partial
from typing import Any

from fastmcp import Client
from fastmcp.client.elicitation import ElicitResult
from fastmcp.client.transports import StreamableHttpTransport
from langchain.agents.middleware import AgentMiddleware, ToolCallRequest, wrap_tool_call
from langchain.mcp import MCPAdapter
from langchain.messages import ToolMessage
from mcp.types import TextContent

from lasting_http import http_client

# Above the longest timeout that a tool can have, so that Toolgate is the one to end a slow call.
TIMEOUT_SECS = 35


@asynccontextmanager
async def toolgate(
    url: str, key: str, context: dict[str, Any], ask: Callable[[str], Awaitable[bool]]
) -> AsyncIterator[AgentMiddleware]:
    async def confirm(prompt: str, *_: object) -> ElicitResult[Any]:
        return ElicitResult(action="accept" if await ask(prompt) else "decline")

    # The adapter's own tools have no way to send `_meta`, so only their definitions are used.
    async def call(request: ToolCallRequest, other_tools: Callable[[ToolCallRequest], Any]) -> Any:
        if request.tool not in tools:
            return await other_tools(request)
        name, args, call_id = (request.tool_call[field] for field in ("name", "args", "id"))
        meta = context | {"toolgate/call_id": call_id}
        result = await client.call_tool(name, args, meta=meta, raise_on_error=False)
        text = "\n".join(block.text for block in result.content if isinstance(block, TextContent))
        status = "error" if result.is_error else "success"
        return ToolMessage(text, name=name, tool_call_id=call_id, status=status)

    headers, factory = {"Authorization": f"Bearer {key}"}, partial(http_client, context=context)
    transport = StreamableHttpTransport(url, headers, httpx_client_factory=factory)
    async with Client(transport, timeout=TIMEOUT_SECS, elicitation_handler=confirm) as client:
        tools = await MCPAdapter(client).list_tools()
        yield wrap_tool_call(tools=tools)(call)
