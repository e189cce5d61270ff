"""Each way in which a tenant makes the gateway send a request to a URL of the tenant's choice."""

import secrets
import time
from collections.abc import Callable
from typing import Any

from harness.gateway import Gateway
from lab.network import PUBLIC_API, url_of

# Sends one request, and gives its outcome.
Send = Callable[[], str]
# Saves whatever the route needs for a URL.
Route = Callable[[Gateway, str], Send]

_PATIENCE_SECS = 30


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


ROUTES: list[Route] = [call, saved_test, unsaved_test, background_job, token_url]


def _test_outcome(status: int | None, reason: str) -> str:
    """The two test routes name no outcome, so it is read from what they do say."""
    if status:
        return "ok" if status == 200 else "http_error"
    return "blocked" if "is not allowed" in reason else "unreachable"


def _save(gateway: Gateway, url: str, **fields: object) -> str:
    name = f"tool_{secrets.token_hex(8)}"
    tool = {"name": name, "description": "A test tool.", "kind": "webhook", "url": url}
    return str(_post(gateway, "/v1/tools", tool | fields)["id"])


def _post(gateway: Gateway, path: str, body: object) -> Any:
    status, answer = gateway.send("POST", path, body)
    if status >= 400 and answer["error"]["code"] == "private_address":
        raise UrlRefusedError
    assert status < 300, f"POST {path} gave {status}: {answer}"
    return answer
