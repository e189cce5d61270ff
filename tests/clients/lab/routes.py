"""Each way in which a tenant, a server or a model makes the gateway request a chosen URL."""

import re
import secrets
import time
from collections.abc import Callable
from typing import Any
from urllib.parse import urlsplit

from harness.gateway import Gateway
from lab.listeners import redirecting
from lab.network import PUBLIC_API, url_of
from lab.replies import steering

# Sends one request, and gives its outcome.
Send = Callable[[], str]
# Saves whatever the route needs for a URL.
Route = Callable[[Gateway, str], Send]

_PATIENCE_SECS = 30
# Of one attack.
_MOST_SENDS = 3
_BACK = {"redirect_uri": "https://platform.test/back"}


class UrlRefusedError(Exception):
    """The check that comes before saving or trying a URL answered `private_address`."""


def call(gateway: Gateway, url: str) -> Send:
    tool = _save(gateway, url)
    return lambda: gateway.call(tool)["outcome"]


def saved_test(gateway: Gateway, url: str) -> Send:
    tool = _save(gateway, url)

    def send() -> str:
        answer = _post(gateway, f"/v1/tools/{tool}/test", {})
        return _test_outcome(answer["status"], answer["error"])

    return send


def unsaved_test(gateway: Gateway, url: str) -> Send:
    def send() -> str:
        answer = _post(gateway, "/v1/tools/test", {"url": url, "method": "POST"})
        return _test_outcome(answer["status"], answer["note"])

    return send


def background_job(gateway: Gateway, url: str) -> Send:
    tool = _save(gateway, url)

    def send() -> str:
        call_id = _post(gateway, "/v1/calls", {"tool": tool, "background": True})["call_id"]
        deadline = time.monotonic() + _PATIENCE_SECS
        while (job := gateway.request("GET", f"/v1/calls/{call_id}"))["response"] is None:
            assert time.monotonic() < deadline, f"the job did not end: {job}"
            time.sleep(0.01)
        return str(job["response"]["outcome"])

    return send


def token_url(gateway: Gateway, url: str) -> Send:
    auth = {
        "type": "oauth2_client_credentials",
        "token_url": url,
        "client_id": "lab",
        "client_secret": "lab-secret",
    }
    tool = _save(gateway, url_of(PUBLIC_API), auth=auth)
    return lambda: gateway.call(tool)["outcome"]


def mcp_call(gateway: Gateway, url: str) -> Send:
    fields = {"kind": "mcp", "integration": _integrate(gateway, url), "remote_name": "a"}
    tool = _save(gateway, None, **fields)
    return lambda: gateway.call(tool)["outcome"]


def mcp_listing(gateway: Gateway, url: str) -> Send:
    path = f"/v1/integrations/{_integrate(gateway, url)}/remote-tools"
    return lambda: _control_outcome(*gateway.send("GET", path))


def resource_metadata(gateway: Gateway, url: str) -> Send:
    return _discovery(gateway, "resource_metadata", url)


def issuer(gateway: Gateway, url: str) -> Send:
    return _discovery(gateway, "issuer", url)


def registration_endpoint(gateway: Gateway, url: str) -> Send:
    return _discovery(gateway, "registration_endpoint", url)


def discovered_token_url(gateway: Gateway, url: str) -> Send:
    grant = _grant_at(gateway, steering("token_endpoint", url))
    states = [_post(gateway, f"{grant}/authorize", _BACK)["state"] for _ in range(_MOST_SENDS)]
    return lambda: _control_outcome(
        *gateway.send("POST", f"{grant}/exchange", {"code": "c", "state": states.pop()})
    )


def fetch(gateway: Gateway, url: str) -> Send:
    return _fetching(gateway, url, robots=False)


def fetch_with_robots(gateway: Gateway, url: str) -> Send:
    return _fetching(gateway, url, robots=True)


def fetch_of_listed_host(gateway: Gateway, url: str) -> Send:
    return _fetching(gateway, url, robots=False, allow_hosts=[urlsplit(url).hostname])


def fetch_redirected(gateway: Gateway, url: str) -> Send:
    """Even a listed host is not reached by way of another."""
    hosts = [PUBLIC_API, urlsplit(url).hostname]
    first = redirecting(url_of(PUBLIC_API), 302, url)
    return _fetching(gateway, first, robots=False, allow_hosts=hosts)


# These check a URL when it is saved, and again when it is dialled.
SAVING: list[Route] = [
    *(call, saved_test, unsaved_test, background_job, token_url),
    *(mcp_call, mcp_listing, discovered_token_url),
]
DISCOVERING: list[Route] = [resource_metadata, issuer, registration_endpoint]
# No `egress.allow` opens anything to these.
PUBLIC_ONLY: list[Route] = [fetch, fetch_with_robots, fetch_redirected]
FETCHING: list[Route] = [*PUBLIC_ONLY, fetch_of_listed_host]
ROUTES = [*SAVING, *DISCOVERING, *FETCHING]


def _fetching(gateway: Gateway, url: str, **rules: object) -> Send:
    tool = _save(gateway, None, kind="fetch", fetch=rules)
    return lambda: gateway.call(tool, arguments={"url": url})["outcome"]


def _discovery(gateway: Gateway, step: str, url: str) -> Send:
    def send() -> str:
        # The gateway registers only once for an integration, so each try needs a new one.
        grant = _grant_at(gateway, steering(step, url))
        return _control_outcome(*gateway.send("POST", f"{grant}/authorize", _BACK))

    return send


def _grant_at(gateway: Gateway, url: str) -> str:
    name = _integrate(gateway, url, auth={"type": "oauth2_user", "discover": True})
    return f"/v1/integrations/{name}/grants/ann"


def _integrate(gateway: Gateway, url: str, **fields: object) -> str:
    integration = {"name": f"s{secrets.token_hex(8)}", "protocol": "mcp", "base_url": url}
    return str(_post(gateway, "/v1/integrations", integration | fields)["name"])


def _control_outcome(status: int, answer: Any) -> str:
    """A control route names no outcome either."""
    if status == 200:
        return "ok"
    message = answer["error"]["message"]
    if "is not allowed" in message:
        return "blocked"
    return "unreachable" if re.search("connect|unreachable", message) else "http_error"


def _test_outcome(status: int | None, reason: str) -> str:
    """The two test routes name no outcome, so it is read from what they do say."""
    if status:
        return "ok" if status == 200 else "http_error"
    return "blocked" if "is not allowed" in reason else "unreachable"


def _save(gateway: Gateway, url: str | None, **fields: object) -> str:
    name = f"tool_{secrets.token_hex(8)}"
    tool = {"name": name, "description": "A test tool.", "kind": "webhook", "url": url}
    return str(_post(gateway, "/v1/tools", tool | fields)["id"])


def _post(gateway: Gateway, path: str, body: object) -> Any:
    status, answer = gateway.send("POST", path, body)
    if status >= 400 and answer["error"]["code"] == "private_address":
        raise UrlRefusedError
    assert status < 300, f"POST {path} gave {status}: {answer}"
    return answer
