"""What the listeners answer, as a webhook, a token endpoint, a page, an MCP server or an issuer.

A server at /steer/STEP/TARGET wants a token, and names TARGET for that step of discovery.
"""

import re
from collections.abc import Mapping
from dataclasses import dataclass

from lab.network import PUBLIC_API, url_of

_RESOURCE = "/.well-known/oauth-protected-resource"
_ISSUER = "/.well-known/oauth-authorization-server"
# The token expires at once, so that each call fetches one.
_PLAIN = {"access_token": "lab", "expires_in": 0, "client_id": "lab"}


@dataclass(frozen=True)
class Reply:
    body: object
    status: int = 200
    challenge: str = ""


def steering(step: str, target: str) -> str:
    return f"{url_of(PUBLIC_API)}steer/{step}/{target.encode().hex()}"


def reply_to(root: str, path: str, request: Mapping[str, object]) -> Reply:
    """`request` is empty unless it is JSON-RPC."""
    steered = re.search(r"/steer/(\w+)/(\w+)", path)
    named = {steered[1]: bytes.fromhex(steered[2]).decode()} if steered else {}
    issuer = root + (steered[0] if steered else "")
    if request and steered:
        url = named.get("resource_metadata")
        return Reply({}, 401, f'Bearer resource_metadata="{url}"' if url else "Bearer")
    if request:
        result = {"supportedVersions": ["2026-07-28"], "tools": [], "content": []}
        return Reply({"jsonrpc": "2.0", "id": request["id"], "result": result})
    if path.startswith(_ISSUER):
        steps = ["authorization_endpoint", "token_endpoint", "registration_endpoint"]
        endpoints = {step: named.get(step, f"{root}/{step}") for step in steps}
        return Reply({"issuer": issuer, "code_challenge_methods_supported": ["S256"], **endpoints})
    # Any other path may be the one that a challenge named.
    issuers = [named.get("issuer", issuer if path.startswith(_RESOURCE) else url_of(PUBLIC_API))]
    return Reply({**_PLAIN, "resource": url_of(PUBLIC_API), "authorization_servers": issuers})
