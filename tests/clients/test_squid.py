"""Calls through Debian's Squid. The lab has the attacks on the guard with it on."""

import re
import socket

import pytest

from harness.gateway import run_gateway
from harness.squid import DENIED_PORT, PASSWORD, run_squid


@pytest.fixture
def squid():
    with run_squid() as running:
        yield running


def behind(url):
    return {"egress.proxy": url, "egress.no_proxy": [], "breaker.failures": 1, "log.level": "debug"}


def test_calls_tests_and_tokens_pass_and_its_log_has_addresses_only(tmp_path, ca, squid, origin):
    origin.answer = {"access_token": "issued"}
    url = origin.url.replace("127.0.0.1", "shop.localhost")
    auth = {"type": "oauth2_client_credentials", "client_id": "a", "client_secret": "b"}
    with run_gateway(tmp_path, ca, behind(squid.url())) as gateway:
        gateway.create_webhook("plain", url)
        gateway.create_webhook("signs_in", origin.url, auth=auth | {"token_url": origin.url})
        assert [gateway.call(tool)["outcome"] for tool in ("plain", "signs_in")] == ["ok", "ok"]
        assert gateway.request("POST", "/v1/tools/plain/test", {})["ok"]
        opened = int(gateway.metric("toolgate_connections_opened_total"))

    assert origin.received[0].headers["Host"].startswith("shop.localhost:")
    assert len(origin.received) == 4
    assert not [each for each in origin.received if "Proxy-Authorization" in each.headers]
    tunnel = ["CONNECT", origin.url.removeprefix("https://"), "200"]
    assert opened > 0
    assert squid.tunnels(opened) == [tunnel] * opened
    assert "localhost" not in squid.log.read_text()
    assert PASSWORD[:5] not in (tmp_path / "toolgate.log").read_text()


def test_its_refusals_are_its_own(tmp_path, ca, squid, origin):
    denied = f"https://127.0.0.1:{DENIED_PORT}"
    for proxy, url, status in [(squid.url("wrong"), origin.url, 407), (squid.url(), denied, 403)]:
        with run_gateway(tmp_path, ca, behind(proxy)) as gateway:
            gateway.create_webhook(f"tool_{status}", url)
            for _ in range(2):
                result = gateway.call(f"tool_{status}")
                assert (result["outcome"], result["maybe_delivered"]) == ("unreachable", False)
                assert re.match(f"The gateway's proxy .*HTTP {status}", result["error"])
    assert not origin.received


def test_an_endpoint_that_is_down_is_still_the_tools_failure(tmp_path, ca, squid):
    with socket.socket() as closed, run_gateway(tmp_path, ca, behind(squid.url())) as gateway:
        closed.bind(("127.0.0.1", 0))
        gateway.create_webhook("down", f"https://127.0.0.1:{closed.getsockname()[1]}")
        assert gateway.call("down")["error"].startswith("The tool's endpoint")
        assert gateway.call("down")["outcome"] == "circuit_open"
