"""The `mcp` SDK's two major versions behind one function, which answers in the wire's own JSON."""

import asyncio
import json
import subprocess
from collections.abc import Mapping
from pathlib import Path
from typing import Any, Literal

import httpx2
from mcp import Client, MCPError
from mcp.client.streamable_http import streamable_http_client
from mcp.types import ElicitResult

from harness.gateway import Gateway

Sdk = Literal["1.x", "current", "current-with-initialize"]
Action = Literal["accept", "decline", "cancel"]

_CLIENTS = Path(__file__).resolve().parents[1]
_MCP1_PYTHON = _CLIENTS.parents[1] / "target/venv-mcp1/bin/python"


def use_mcp(
    gateway: Gateway,
    *calls: tuple[str, dict[str, Any] | None],
    sdk: Sdk = "current",
    agent_id: str = "a1",
    headers: Mapping[str, str] | None = None,
    person: Action | None = None,
) -> Any:
    """Connects, lists the tools and makes `calls`. Gives `{revision, tools, results, asked}`.

    A JSON-RPC error stands among the results as `{"error": …}`. `person` is the answer to every
    elicitation, whose messages are in `asked`; with None the client does not offer elicitation.
    """
    url = f"http://{gateway.api}/v1/agents/{agent_id}/mcp"
    headers = {"Authorization": f"Bearer {gateway.key}", **(headers or {})}
    if sdk != "1.x":
        return asyncio.run(_use_current(url, headers, calls, person, sdk))
    if not _MCP1_PYTHON.is_file():
        raise FileNotFoundError(f"{_MCP1_PYTHON} is missing: run `.ci/run test_clients`")
    plan = json.dumps([url, headers, calls, person]).encode()
    command = [_MCP1_PYTHON, _CLIENTS / "mcp1_client.py"]
    return json.loads(subprocess.check_output(command, input=plan, timeout=120))


async def _use_current(
    url: str,
    headers: Mapping[str, str],
    calls: tuple[tuple[str, dict[str, Any] | None], ...],
    person: Action | None,
    sdk: Sdk,
) -> Any:
    asked, results = [], []

    async def ask(context: object, params: Any) -> ElicitResult:
        assert person
        asked.append(params.message)
        return ElicitResult(action=person, content={} if person == "accept" else None)

    async with (
        httpx2.AsyncClient(headers=headers, timeout=30, trust_env=False) as http,
        Client(
            streamable_http_client(url, http_client=http),
            mode="auto" if sdk == "current" else "legacy",
            read_timeout_seconds=30,
            elicitation_callback=ask if person else None,
        ) as client,
    ):
        tools = [_wire(tool) for tool in (await client.list_tools()).tools]
        for name, arguments in calls:
            try:
                results.append(_wire(await client.call_tool(name, arguments)))
            except MCPError as refused:
                results.append({"error": _wire(refused.error)})
        revision = client.protocol_version
    return {"revision": revision, "tools": tools, "results": results, "asked": asked}


def _wire(model: Any) -> Any:
    return model.model_dump(mode="json", by_alias=True, exclude_none=True)
