"""An HTTP client for the Python recipes. It warms the agent's tools when it is first used, and with
it a lost connection fails only one call.

The MCP SDK closes for good when its HTTP client raises, but reports a 502 as that call's error.
"""

import asyncio
from contextlib import suppress
from typing import Any

import httpx2

WARM_TIMEOUT_SECS = 2


class _Transport(httpx2.AsyncHTTPTransport):
    def __init__(self, context: dict[str, Any] | None) -> None:
        super().__init__()
        self._context_to_warm = context

    async def handle_async_request(self, request: httpx2.Request) -> httpx2.Response:
        context, self._context_to_warm = self._context_to_warm, None
        if context is not None:
            # Calls work without it, so neither a refusal nor a silence matters.
            with suppress(TimeoutError):
                await asyncio.wait_for(self._send(_warming(request, context)), WARM_TIMEOUT_SECS)
        return await self._send(request)

    async def _send(self, request: httpx2.Request) -> httpx2.Response:
        try:
            response = await super().handle_async_request(request)
            await response.aread()
        except httpx2.TransportError as error:
            return httpx2.Response(502, text=repr(error))
        return response


def _warming(mcp: httpx2.Request, context: dict[str, Any]) -> httpx2.Request:
    names = [name for name in ("Authorization", "Toolgate-Org") if name in mcp.headers]
    headers = {name: mcp.headers[name] for name in names}
    body = {"end_user_id": context.get("toolgate/end_user_id")}
    return httpx2.Request("POST", mcp.url.join("warm"), headers=headers, json=body)


def http_client(
    headers: dict[str, str] | None = None, *_: Any, context: dict[str, Any] | None = None, **__: Any
) -> httpx2.AsyncClient:
    """Has the signature of the SDK's own factory. The MCP client's timeout is the only one."""
    return httpx2.AsyncClient(headers=headers, timeout=None, transport=_Transport(context))
