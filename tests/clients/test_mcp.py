"""The `mcp` SDK, in 1.x and in its current major version, against an agent's endpoint."""

import json
import re
import subprocess
import sys
from functools import partial
from pathlib import Path

import pytest
import requests

from harness.mcp_client import use_mcp

PARAMETERS = {"type": "object", "properties": {"id": {"type": "integer"}}, "required": ["id"]}
LOOKUP = ("lookup_order", {"id": 2**70 + 1})
REFUND = ("refund", {"id": 7})
OLD_CLIENTS = ["1.x", "current-with-initialize"]
INVALID_REQUEST, INVALID_PARAMS, PARSE_ERROR, MISSING_CAPABILITY = -32600, -32602, -32700, -32021


@pytest.fixture(autouse=True)
def tools(gateway, origin):
    create = partial(gateway.create_webhook, url=origin.url, parameters=PARAMETERS)
    gateway.give_agent("a1", create("lookup_order"), create("refund", ask_first=True))
    gateway.give_agent("a2", create("close_account"))


@pytest.fixture(params=["current", *OLD_CLIENTS])
def sdk(request):
    return request.param


def text(result):
    [block] = result["content"]
    return block["text"]


def test_lists_and_calls_the_agents_tools(gateway, origin, sdk):
    origin.answer = {"total": 2**70 + 3}

    seen = use_mcp(gateway, LOOKUP, sdk=sdk)

    assert seen["revision"] == ("2026-07-28" if sdk == "current" else "2025-11-25")
    facts = {"timeout_ms": 10_000, "delivery": "standard"}
    for tool in seen["tools"]:
        assert tool["_meta"]["toolgate/tool"].pop("filler", None) is None
    assert seen["tools"] == [
        {
            "name": name,
            "description": "A test tool.",
            "inputSchema": PARAMETERS,
            "annotations": {"readOnlyHint": False, "idempotentHint": False},
            "_meta": {"toolgate/tool": {"ask_first": name == "refund", **facts}},
        }
        for name in ["lookup_order", "refund"]
    ]
    [result] = seen["results"]
    assert not result["isError"]
    assert json.loads(text(result)) == origin.answer
    [envelope] = [json.loads(request.body) for request in origin.received]
    assert envelope["arguments"] == LOOKUP[1]
    assert envelope["call_id"] == result["_meta"]["toolgate/call"]["call_id"]


def test_the_models_mistakes_are_results(gateway, origin, sdk):
    mistakes = [
        (("lookup_order", {"id": "7"}), "invalid_arguments", "id"),
        (("lookup_order", None), "invalid_arguments", "id"),
        (("no_such_tool", {}), "unknown_tool", "no_such_tool"),
        (("close_account", {"id": 7}), "unknown_tool", "close_account"),
    ]

    seen = use_mcp(gateway, *(call for call, _, _ in mistakes), sdk=sdk)

    for result, (_, outcome, named) in zip(seen["results"], mistakes, strict=True):
        assert result["isError"]
        assert result["_meta"]["toolgate/call"]["outcome"] == outcome
        assert named in text(result)
    assert not origin.received


def test_headers_carry_the_context_behind_any_host_name(gateway, origin, sdk):
    variables = {"caller_number": "+15555550123", "name": "Žofie"}
    headers = {
        "Host": "tools.example.test",
        "Toolgate-Session": "s1",
        "Toolgate-End-User": "eu_1",
        "Toolgate-Variables": json.dumps(variables),
    }

    use_mcp(gateway, LOOKUP, sdk=sdk, headers=headers)

    [envelope] = [json.loads(request.body) for request in origin.received]
    context = [envelope[name] for name in ["agent_id", "session_id", "end_user_id", "variables"]]
    assert context == ["a1", "s1", "eu_1", variables]


def test_another_organisation_sees_nothing(gateway, origin):
    _, key = gateway.create_key("call")

    seen = use_mcp(gateway, LOOKUP, headers={"Authorization": f"Bearer {key}"})

    assert seen["tools"] == []
    assert seen["results"][0]["_meta"]["toolgate/call"]["outcome"] == "unknown_tool"
    assert not origin.received


@pytest.mark.parametrize(("person", "runs"), [("accept", 2), ("decline", 0), ("cancel", 0)])
def test_ask_first_asks_the_person_each_time(gateway, origin, person, runs):
    seen = use_mcp(gateway, REFUND, REFUND, person=person)

    assert seen["asked"] == ["Run refund with id 7?"] * 2
    assert [result["isError"] for result in seen["results"]] == [not runs] * 2
    assert len(origin.received) == runs
    assert "tgc_" not in json.dumps(seen), "the model must not see a token"


@pytest.mark.parametrize(
    ("sdk", "person"), [("current", None), *((old, "accept") for old in OLD_CLIENTS)]
)
def test_ask_first_is_an_error_for_a_client_without_the_round_trip(gateway, origin, sdk, person):
    seen = use_mcp(gateway, REFUND, LOOKUP, sdk=sdk, person=person)

    refused, next_call = seen["results"]
    assert refused["error"]["code"] == (MISSING_CAPABILITY if sdk == "current" else INVALID_REQUEST)
    assert refused["error"]["data"]["code"] == "needs_confirmation"
    assert refused["error"]["data"]["confirmation_prompt"] == "Run refund with id 7?"
    assert "tgc_" not in json.dumps(seen)
    assert not next_call["isError"]
    assert [json.loads(request.body)["tool"] for request in origin.received] == ["lookup_order"]


def test_a_client_that_asks_by_itself_names_the_tool_in_a_header(gateway, origin, sdk):
    [result] = use_mcp(gateway, REFUND, sdk=sdk, headers={"Toolgate-Confirmed": "refund"})[
        "results"
    ]

    assert not result["isError"]
    assert len(origin.received) == 1


def test_javascript_sends_variables_with_an_accent(gateway, origin):
    program = """
        const [url, key] = process.argv.slice(1);
        const headers = {
          Authorization: `Bearer ${key}`,
          "Content-Type": "application/json",
          "Toolgate-Variables": JSON.stringify({ name: "Jos\\u00e9" }),
        };
        const params = { name: "lookup_order", arguments: { id: 7 } };
        const body = JSON.stringify({ jsonrpc: "2.0", id: 1, method: "tools/call", params });
        fetch(url, { method: "POST", headers, body }).then((response) => response.text());
    """
    url = f"http://{gateway.api}/v1/agents/a1/mcp"

    subprocess.run(["node", "-e", program, url, gateway.key], check=True, timeout=120)

    [request] = origin.received
    assert json.loads(request.body)["variables"] == {"name": "José"}


def test_refusals_are_json_rpc_errors(gateway, origin):
    params = {"name": "lookup_order", "arguments": {"id": 7}}
    call = json.dumps({"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": params})
    good = {
        "Authorization": f"Bearer {gateway.key}",
        "Content-Type": "application/json",
        "Accept": "application/json, text/event-stream",
    }
    _, read_only = gateway.create_key("agent")

    for headers, body, expected in [
        ({"Authorization": None}, call, (401, INVALID_REQUEST, "unauthorized")),
        ({"Authorization": f"Bearer {read_only}"}, call, (403, INVALID_REQUEST, "forbidden")),
        ({"Toolgate-Session": "two words"}, call, (422, INVALID_PARAMS, "validation")),
        ({"Toolgate-Variables": "{"}, call, (422, INVALID_PARAMS, "validation")),
        ({}, call[:-1], (400, PARSE_ERROR, "malformed_json")),
    ]:
        with requests.Session() as http:
            http.trust_env = False
            url = f"http://{gateway.api}/v1/agents/a1/mcp"
            response = http.post(url, body, headers=good | headers, timeout=30)
        error = response.json()["error"]
        assert (response.status_code, error["code"], error["data"]["code"]) == expected, headers
    assert not origin.received


def test_the_manuals_snippet_runs(gateway, origin):
    page = Path(__file__).resolve().parents[2] / "docs/mcp.md"
    [snippet] = re.findall(r"^```python\n(.*?)^```", page.read_text(), re.M | re.S)
    env = {"TOOLGATE_URL": f"http://{gateway.api}", "TOOLGATE_KEY": gateway.key}

    printed = subprocess.check_output([sys.executable, "-c", snippet], env=env, timeout=120)

    assert json.loads(printed) == origin.answer


def test_a_notice_is_a_second_text_block(gateway, origin, sdk):
    origin.answer = b"a" * 20_000

    [result] = use_mcp(gateway, LOOKUP, sdk=sdk)["results"]

    answer, notice = (block["text"] for block in result["content"])
    assert answer == "a" * 16384
    assert notice == "The answer was cut at 16384 bytes, and the rest is not shown."
