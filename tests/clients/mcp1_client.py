"""The 1.x half of harness/mcp_client.py, which runs this in that version's own environment."""

import asyncio
import json
import sys
from datetime import timedelta
from typing import Any

import httpx
from mcp import ClientSession, McpError
from mcp.client.streamable_http import streamable_http_client
from mcp.types import ElicitResult


async def main() -> None:
    url, headers, calls, person = json.load(sys.stdin)
    asked, results = [], []

    async def ask(context: object, params: Any) -> ElicitResult:
        asked.append(params.message)
        return ElicitResult(action=person)

    async with (
        httpx.AsyncClient(headers=headers, timeout=30, trust_env=False) as http,
        streamable_http_client(url, http_client=http) as (read, write, _),
        ClientSession(
            read, write, timedelta(seconds=30), elicitation_callback=ask if person else None
        ) as session,
    ):
        revision = (await session.initialize()).protocolVersion
        tools = [wire(tool) for tool in (await session.list_tools()).tools]
        for name, arguments in calls:
            try:
                results.append(wire(await session.call_tool(name, arguments)))
            except McpError as refused:
                results.append({"error": wire(refused.error)})
    print(json.dumps({"revision": revision, "tools": tools, "results": results, "asked": asked}))


def wire(model: Any) -> Any:
    return model.model_dump(mode="json", by_alias=True, exclude_none=True)


if __name__ == "__main__":
    asyncio.run(main())
