"""An MCP server made with the Python SDK, in either of its major versions.

Arguments: a PEM file, a port, and any of `stateless`, `json` and `oauth`. With `oauth` it is its
own authorisation server, at which everyone agrees at once.
"""

import asyncio
import secrets
import sys
import time

import uvicorn
from mcp.server.auth.middleware.auth_context import get_access_token
from mcp.server.auth.provider import (
    AccessToken,
    AuthorizationCode,
    RefreshToken,
    construct_redirect_uri,
)
from mcp.server.auth.settings import AuthSettings, ClientRegistrationOptions
from mcp.shared.auth import OAuthToken
from mcp.types import SamplingMessage, TextContent
from pydantic import BaseModel

pem, port, *flags = sys.argv[1:]
root = f"https://127.0.0.1:{port}"
cancelled = []


class Order(BaseModel):
    number: int
    items: list[str]


class Provider:
    """Each code and token starts with the number of its sign-in, which stands for a person."""

    def __init__(self):
        self.clients, self.codes, self.access, self.refresh = {}, {}, {}, {}
        self.sign_ins = 0

    async def get_client(self, client_id):
        return self.clients.get(client_id)

    async def register_client(self, client_info):
        self.clients[client_info.client_id] = client_info

    async def authorize(self, client, params):
        self.sign_ins += 1
        code = f"{self.sign_ins}.{secrets.token_hex()}"
        self.codes[code] = AuthorizationCode(
            code=code,
            client_id=client.client_id,
            expires_at=time.time() + 300,
            **params.model_dump(exclude={"state"}),
        )
        return construct_redirect_uri(str(params.redirect_uri), code=code, state=params.state)

    async def load_authorization_code(self, client, authorization_code):
        return self.codes.pop(authorization_code, None)

    async def exchange_authorization_code(self, client, authorization_code):
        assert authorization_code.resource == f"{root}/mcp"
        return self.issue(client, authorization_code.code, authorization_code.scopes)

    async def load_refresh_token(self, client, refresh_token):
        return self.refresh.pop(refresh_token, None)

    async def exchange_refresh_token(self, client, refresh_token, scopes):
        return self.issue(client, refresh_token.token, scopes)

    async def load_access_token(self, token):
        return self.access.get(token)

    def issue(self, client, earlier, scopes):
        access, refresh = (f"{earlier.split('.')[0]}.{secrets.token_hex()}" for _ in range(2))
        owner = {"client_id": client.client_id, "scopes": scopes}
        self.access[access] = AccessToken(token=access, resource=f"{root}/mcp", **owner)
        self.refresh[refresh] = RefreshToken(token=refresh, **owner)
        return OAuthToken(access_token=access, refresh_token=refresh, expires_in=3600)


provider, options = Provider(), {"log_level": "WARNING"}
if "oauth" in flags:
    registration = ClientRegistrationOptions(enabled=True, valid_scopes=["orders"])
    options["auth_server_provider"] = provider
    options["auth"] = AuthSettings(
        issuer_url=root,
        resource_server_url=f"{root}/mcp",
        required_scopes=["orders"],
        client_registration_options=registration,
    )
transport = {"stateless_http": "stateless" in flags, "json_response": "json" in flags}
try:
    from mcp.server.mcpserver import Context, MCPServer

    server = MCPServer("shop", **options)
except ImportError:
    from mcp.server.fastmcp import Context, FastMCP

    server, transport = FastMCP("shop", **options, **transport), {}


@server.tool()
def find_order(number: int) -> Order:
    """Finds an order."""
    if number == 0:
        raise ValueError("There is no order 0")
    return Order(number=number, items=["tea"])


@server.tool()
async def wait() -> str:
    """Waits until it is cancelled."""
    try:
        await asyncio.sleep(60)
    except asyncio.CancelledError:
        cancelled.append(True)
        raise
    return "done"


@server.tool()
def count_cancelled() -> int:
    """Counts the calls that were cancelled."""
    return len(cancelled)


@server.tool()
async def ask_model(ctx: Context) -> str:
    """Asks the client's model."""
    question = SamplingMessage(role="user", content=TextContent(type="text", text="Hello?"))
    await ctx.session.create_message([question], max_tokens=1, related_request_id=ctx.request_id)
    return "answered"


@server.tool()
def who_am_i() -> str:
    """Names the sign-in, and then revokes every access token."""
    sign_in = get_access_token().token.split(".")[0]
    provider.access.clear()
    return f"sign-in {sign_in}"


app = server.streamable_http_app(**transport)
uvicorn.run(app, host="127.0.0.1", port=int(port), ssl_certfile=pem, log_level="warning")
