"""Toolgate's tools for OpenAI Agents: `Agent(mcp_servers=[server])`, within `async with server`.

A tool that asks first interrupts the run, which goes on after `state.approve(interruption)`.
"""

from functools import partial
from typing import Any

from agents.mcp import MCPServerStreamableHttp, MCPToolMetaContext
from agents.tool_context import ToolContext
from mcp.types import Tool

from lasting_http import http_client

# Above the longest timeout that a tool can have, so that Toolgate is the one to end a slow call.
TIMEOUT_SECS = 35


def toolgate(url: str, key: str, context: dict[str, Any]) -> MCPServerStreamableHttp:
    def meta(call: MCPToolMetaContext) -> dict[str, Any]:
        run = call.run_context
        assert isinstance(run, ToolContext)
        approved = run.is_tool_approved(run.tool_name, run.tool_call_id) is True
        return context | {"toolgate/call_id": run.tool_call_id, "toolgate/confirmed": approved}

    def asks_first(_run: object, _agent: object, tool: Tool) -> bool:
        return bool(tool.meta and tool.meta["toolgate/tool"]["ask_first"])

    headers, factory = {"Authorization": f"Bearer {key}"}, partial(http_client, context=context)
    return MCPServerStreamableHttp(
        {"url": url, "headers": headers, "httpx_client_factory": factory},
        client_session_timeout_seconds=TIMEOUT_SECS,
        max_retry_attempts=2,
        tool_meta_resolver=meta,
        require_approval=asks_first,
    )
