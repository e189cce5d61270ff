"""One table of calls, sent over HTTP, gRPC and MCP."""

import json
import socket
from dataclasses import dataclass, field

import grpc
import pytest
import requests

from harness.mcp_client import use_mcp

PARAMETERS = {"type": "object", "properties": {"id": {"type": "integer"}, "q": {"type": "string"}}}
CONTEXT = {"agent_id": "a1", "session_id": "s1", "end_user_id": "eu_1"}
VARIABLES = {"caller_number": "+15555550123"}
COMPARED = ["ok", "outcome", "status", "truncated", "error", "maybe_delivered", "replayed"]


@dataclass
class Case:
    outcome: str
    arguments: dict = field(default_factory=dict)
    origin: dict = field(default_factory=dict)
    tool: dict = field(default_factory=dict)
    called: str = "lookup"
    sent: bool = True


CASES = {
    "object": Case("ok", {"id": 7}),
    "large integers": Case("ok", {"id": 2**70 + 1}, {"answer": [2**70 + 3]}),
    "unicode": Case("ok", {"q": 'kůň "\n🐎'}, {"answer": {"a": 'kůň "\n🐎'}}),
    "text": Case("ok", origin={"answer": b"Shipped on Monday."}),
    "empty": Case("ok", origin={"answer": b""}),
    "cut": Case("ok", origin={"answer": "ž".encode() * 100_000}),
    "404": Case("http_error", origin={"status": 404, "answer": {"reason": "no such order"}}),
    "500 without a body": Case("http_error", origin={"status": 500, "answer": b""}),
    "silence": Case("timeout", origin={"silent": True}, tool={"timeout_ms": 1000}),
    "closed port": Case("unreachable", tool={"url": "https://127.0.0.1:{closed}"}, sent=False),
    "wrong type": Case("invalid_arguments", {"id": "7"}, sent=False),
    "undeclared argument": Case("invalid_arguments", {"other": 1}, sent=False),
    "unknown tool": Case("unknown_tool", called="other", sent=False),
    "absent app": Case("app_unavailable", tool={"kind": "app", "url": None}, sent=False),
}


@pytest.fixture
def closed_port():
    with socket.socket() as bound:
        bound.bind(("127.0.0.1", 0))
        yield bound.getsockname()[1]


def over_grpc(rpc, case):
    as_text = {
        "arguments_json": json.dumps(case.arguments),
        "variables_json": json.dumps(VARIABLES),
    }
    response = rpc("Call", tool=case.called, **as_text, **CONTEXT)
    return {name: getattr(response, name) for name in COMPARED} | {
        "status": response.status if response.HasField("status") else None,
        "error": response.error or None,
        "result": json.loads(response.result_json),
        "notice": response.notice or None,
    }


def over_mcp(gateway, case):
    headers = {
        "Toolgate-Session": CONTEXT["session_id"],
        "Toolgate-End-User": CONTEXT["end_user_id"],
        "Toolgate-Variables": json.dumps(VARIABLES),
    }
    [result] = use_mcp(gateway, (case.called, case.arguments), headers=headers)["results"]
    block, *more = result["content"]
    fields = result["_meta"]["toolgate/call"]
    assert result["isError"] is not fields["ok"]
    text = block["text"]
    if not fields["ok"]:
        error, _, text = text.partition("\n")
        assert error == fields["error"]
    try:
        value = json.loads(text or "null")
    except ValueError:
        value = text
    [notice] = [each["text"] for each in more] or [None]
    return {name: fields[name] for name in COMPARED} | {"result": value, "notice": notice}


@pytest.mark.parametrize("case", CASES.values(), ids=CASES)
def test_a_call_has_one_result_and_one_envelope(gateway, rpc, origin, closed_port, case):
    vars(origin).update(case.origin)
    fields = {"url": origin.url, "parameters": PARAMETERS} | case.tool
    fields["url"] = fields["url"] and fields["url"].format(closed=closed_port)
    gateway.give_agent("a1", gateway.create_webhook("lookup", **fields))

    response = gateway.call(case.called, arguments=case.arguments, variables=VARIABLES, **CONTEXT)

    assert response["outcome"] == case.outcome
    expected = {name: response[name] for name in [*COMPARED, "result"]}
    expected["notice"] = response.get("notice")
    assert over_grpc(rpc, case) == expected
    assert over_mcp(gateway, case) == expected
    envelope = {"tool": "lookup", "arguments": case.arguments, "variables": VARIABLES, **CONTEXT}
    received = [json.loads(request.body) for request in origin.received]
    assert [{name: sent[name] for name in envelope} for sent in received] == (
        [envelope] * 3 if case.sent else []
    )


@pytest.mark.parametrize("fault", ["unknown key", "missing scope"])
def test_a_refusal_has_one_message(gateway, rpc, fault):
    key = f"tg_{'0' * 32}" if fault == "unknown key" else gateway.create_key("agent")[1]
    headers = {"authorization": f"Bearer {key}"}

    with requests.Session() as http:
        http.trust_env = False
        by_http, by_mcp = (
            http.post(f"http://{gateway.api}{path}", json={}, headers=headers, timeout=30).json()
            for path in ["/v1/calls", "/v1/agents/a1/mcp"]
        )
    with pytest.raises(grpc.RpcError) as by_grpc:
        rpc("Call", tool="lookup", metadata=headers)

    assert by_http["error"]["message"] == by_mcp["error"]["message"] == by_grpc.value.details()
