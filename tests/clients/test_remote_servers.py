"""Real MCP servers as tools: the reference server, and both major versions of the Python SDK."""

import ssl
import sys
import time
from http.client import HTTPSConnection
from pathlib import Path
from urllib.parse import parse_qsl, urlsplit

import pytest

from harness.servers import free_port, run_listening

pytestmark = pytest.mark.loopback_only

HERE = Path(__file__).parent
EVERYTHING = HERE / "node_modules/.bin/mcp-server-everything"
# The first knows only the revisions with a handshake, and the second 2026-07-28 too.
PYTHONS = {"sdk1": HERE.parents[1] / "target/venv-mcp1/bin/python", "sdk2": Path(sys.executable)}
REMOTE_TOOLS = "/v1/integrations/shop/remote-tools"


@pytest.fixture
def settings():
    """The reference server speaks plain HTTP."""
    return {"egress.allow_http": True}


@pytest.fixture
def port():
    return free_port()


def run_sdk_server(sdk, pem, port, *flags):
    return run_listening(
        [PYTHONS[sdk], HERE / "remote/sdk_server.py", pem, str(port), *flags], port
    )


def run_everything(port):
    return run_listening(["env", f"PORT={port}", EVERYTHING, "streamableHttp"], port)


def approve_all(gateway, query=""):
    offered = gateway.request("GET", REMOTE_TOOLS + query)["data"]
    assert [tool["name"] for tool in offered if not tool["approvable"] or tool["shortened"]] == []
    read = [{"name": tool["name"], "digest": tool["digest"]} for tool in offered]
    return gateway.request("POST", REMOTE_TOOLS + query, {"tools": read})["data"]


def result_of(gateway, tool, end_user_id=None, **arguments):
    call = gateway.call(f"shop_{tool}", arguments=arguments, end_user_id=end_user_id)
    assert call["outcome"] == "ok", call
    return call["result"]


def test_the_reference_server(gateway, port):
    gateway.create_integration("shop", f"http://127.0.0.1:{port}/mcp", protocol="mcp")
    with run_everything(port):
        assert len(approve_all(gateway)) >= 10
        assert result_of(gateway, "echo", message="héllo") == "Echo: héllo"
        weather = result_of(gateway, "get_structured_content", location="Chicago")
        assert isinstance(weather["temperature"], int | float)
        assert "[image content: image/png, " in result_of(gateway, "get_tiny_image")
        assert "[resource_link content: " in result_of(gateway, "get_resource_links", count=1)
        done = result_of(gateway, "trigger_long_running_operation", duration=0.2, steps=2)
        assert "completed" in done
    assert gateway.call("shop_echo", arguments={"message": "a"})["outcome"] == "unreachable"
    # It answers 400 to a session that it has forgotten.
    with run_everything(port):
        assert result_of(gateway, "echo", message="again") == "Echo: again"
        states = {tool["state"] for tool in gateway.request("GET", REMOTE_TOOLS)["data"]}
        assert states == {"approved"}


@pytest.mark.parametrize("sdk", PYTHONS)
@pytest.mark.parametrize("flags", [[], ["stateless", "json"]], ids=["stateful", "stateless"])
def test_a_python_server(gateway, pem, port, sdk, flags):
    gateway.create_integration("shop", f"https://127.0.0.1:{port}/mcp", protocol="mcp")
    with run_sdk_server(sdk, pem, port, *flags):
        approve_all(gateway)
        assert result_of(gateway, "find_order", number=7) == {"number": 7, "items": ["tea"]}
        failed = gateway.call("shop_find_order", arguments={"number": 0})
        assert failed["outcome"] == "tool_error"
        assert "find_order" in failed["result"]
    with run_sdk_server(sdk, pem, port, *flags):
        assert result_of(gateway, "find_order", number=10**30)["number"] == 10**30


@pytest.mark.parametrize("sdk", PYTHONS)
def test_a_timeout_stops_the_tool_and_sampling_is_refused(gateway, pem, port, sdk):
    gateway.create_integration("shop", f"https://127.0.0.1:{port}/mcp", protocol="mcp")
    with run_sdk_server(sdk, pem, port):
        approve_all(gateway)
        assert gateway.call("shop_ask_model")["outcome"] == "tool_error"
        assert gateway.call("shop_wait", timeout_ms=1000)["outcome"] == "timeout"
        deadline = time.monotonic() + 30
        while result_of(gateway, "count_cancelled") != {"result": 1}:
            assert time.monotonic() < deadline, "the tool was not cancelled"
            time.sleep(0.05)


@pytest.mark.parametrize("sdk", PYTHONS)
def test_a_python_server_behind_oauth_discovery(gateway, ca, pem, port, sdk):
    auth = {"type": "oauth2_user", "discover": True}
    gateway.create_integration("shop", f"https://127.0.0.1:{port}/mcp", protocol="mcp", auth=auth)
    tls = ssl.create_default_context()
    ca.configure_trust(tls)
    with run_sdk_server(sdk, pem, port, "oauth"):
        for person in ["ann", "bob"]:
            grant = f"/v1/integrations/shop/grants/{person}"
            back = {"redirect_uri": "https://platform.test/back"}
            url = urlsplit(gateway.request("POST", f"{grant}/authorize", back)["url"])
            browser = HTTPSConnection(url.netloc, context=tls)
            browser.request("GET", f"{url.path}?{url.query}")
            returned = dict(parse_qsl(urlsplit(browser.getresponse().headers["Location"]).query))
            assert gateway.request("POST", f"{grant}/exchange", returned)["scope"] == "orders"

        approve_all(gateway, "?end_user_id=ann")
        # Each call revokes the access tokens, so all but the first need a refresh.
        for person, number in [("ann", 1), ("bob", 2), ("ann", 1)]:
            assert result_of(gateway, "who_am_i", person) == {"result": f"sign-in {number}"}
        assert gateway.call("shop_who_am_i", end_user_id="cy")["outcome"] == "needs_authorization"
