"""An HTTP client for the Python recipes, with which a lost connection fails only one call.

The MCP SDK closes for good when its HTTP client raises, but reports a 502 as that call's error.
"""

from typing import Any

import httpx2


class _Transport(httpx2.AsyncHTTPTransport):
    async def handle_async_request(self, request: httpx2.Request) -> httpx2.Response:
        try:
            response = await super().handle_async_request(request)
            await response.aread()
        except httpx2.TransportError as error:
            return httpx2.Response(502, text=repr(error))
        return response


def http_client(headers: dict[str, str] | None = None, *_: Any, **__: Any) -> httpx2.AsyncClient:
    """Has the signature of the SDK's own factory. The MCP client's timeout is the only one."""
    return httpx2.AsyncClient(headers=headers, timeout=None, transport=_Transport())
