"""The Python programs of examples/, run as they are."""

import hmac
import json
import subprocess
import sys
import time
from contextlib import closing, contextmanager
from dataclasses import replace
from http.client import HTTPConnection
from pathlib import Path

import pytest

EXAMPLES = Path(__file__).resolve().parents[2] / "examples"
RECEIVER = [sys.executable, EXAMPLES / "webhook/receiver.py", "--port", "0"]
ORDER = {"state": "shipped", "arrives": "Friday"}


@contextmanager
def run_receiver(secret):
    """Gives the receiver's URL."""
    env = {"WEBHOOK_SECRET": secret}
    with subprocess.Popen(RECEIVER, env=env, stdout=subprocess.PIPE, text=True) as process:
        try:
            yield process.stdout.readline().split()[-1]
        finally:
            process.kill()


@pytest.fixture
def settings():
    return {"egress.allow_http": True}


@pytest.fixture
def tool(gateway):
    """The example's tool, on for the agent `demo` and pointed at a running receiver."""
    definition = json.loads((EXAMPLES / "webhook/tool.json").read_text())
    tool = gateway.request("POST", "/v1/tools", definition, expect=201)
    gateway.request("PUT", "/v1/agents/demo/tools", {"tool_ids": [tool["id"]]})
    with run_receiver(tool["secret"]) as url:
        yield gateway.request("PATCH", f"/v1/tools/{tool['id']}", {"url": url})


@pytest.fixture(params=["over_http.py", "over_grpc.py"])
def agent(request, gateway):
    def run(*arguments, typed="", key=gateway.key):
        program = [sys.executable, EXAMPLES / "agent" / request.param, "--gateway", gateway.api]
        return subprocess.run(
            [*program, *arguments],
            env={"TOOLGATE_KEY": key},
            input=typed,
            capture_output=True,
            text=True,
            timeout=60,
        )

    return run


def told(finished):
    """What the loop told the stand-in model, which repeats it."""
    assert finished.returncode == 0, finished.stderr
    return json.loads(finished.stdout.partition("Agent: ")[2])


def test_the_agent_lists_its_tools_and_calls_the_receiver(agent, tool):
    finished = agent("lookup_order", '{"id": 7}')

    assert told(finished) == ORDER
    assert finished.stdout.startswith("Tools: lookup_order\n")


def test_the_model_is_told_of_each_failure(agent, gateway, tool):
    for name, arguments, outcome in [
        ("lookup_order", '{"id": 8}', "http_error"),
        ("lookup_order", '{"id": "seven"}', "invalid_arguments"),
        ("lookup_order", '{"id": ', "invalid_arguments"),
        ("cancel_order", "{}", "unknown_tool"),
    ]:
        direct = gateway.call(name, arguments=arguments, agent_id="demo")

        assert direct["outcome"] == outcome
        assert told(agent(name, arguments)) == {key: direct[key] for key in ["error", "result"]}


def test_an_ask_first_tool_runs_only_after_a_yes(agent, gateway, origin):
    tool = gateway.create_webhook("refund", origin.url, ask_first=True)
    gateway.request("PUT", "/v1/agents/demo/tools", {"tool_ids": [tool["id"]]})

    assert told(agent("refund", "{}", typed="\n")) == {"error": "The person said no."}
    assert origin.received == []
    assert told(agent("refund", "{}", typed="y\n")) == origin.answer
    assert len(origin.received) == 1


def test_the_model_is_given_the_notice(agent, gateway, origin):
    tool = gateway.create_webhook("list_orders", origin.url, result_max_bytes=10)
    gateway.request("PUT", "/v1/agents/demo/tools", {"tool_ids": [tool["id"]]})

    assert "The answer was cut at 10 bytes" in agent("list_orders", "{}").stdout


def test_a_refusal_stops_the_agent(agent, gateway):
    stranger = replace(gateway, key="tg_not_a_key_of_this_gateway")
    refusal = stranger.request("GET", "/v1/agents/demo/tools", expect=401)
    finished = agent("lookup_order", "{}", key=stranger.key)

    assert finished.returncode == 1
    assert finished.stderr.endswith(f": {refusal['error']['message']}\n")


@pytest.mark.parametrize(("overlap_secs", "status"), [(3600, 200), (0, 401)])
def test_the_receivers_secret_lasts_only_for_the_overlap(gateway, tool, overlap_secs, status):
    gateway.request("POST", f"/v1/tools/{tool['id']}/secret", {"overlap_secs": overlap_secs})

    assert gateway.call("lookup_order", arguments={"id": 7})["status"] == status


def test_the_receiver_takes_only_a_fresh_signature_of_its_body():
    secret, body, now = "whsec_example", b'{"arguments": {"id": 7}}', int(time.time())

    def signed(t, content):
        digest = hmac.digest(secret.encode(), f"{t}.".encode() + content, "sha256")
        return {"X-Tool-Signature": f"t={t},v1={digest.hex()}"}

    with run_receiver(secret) as url:
        for headers, status in [
            (signed(now, body), 200),
            (signed(now, body.replace(b"7", b"8")), 401),
            (signed(now - 600, body), 401),
            (signed(now + 600, body), 401),
            ({"X-Tool-Signature": f"t={now},v1=é"}, 401),
            ({}, 401),
        ]:
            with closing(HTTPConnection(url.removeprefix("http://"), timeout=30)) as connection:
                connection.request("POST", "/", body, headers)
                assert connection.getresponse().status == status, headers
