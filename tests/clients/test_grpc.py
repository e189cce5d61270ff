"""grpcio through generated stubs, and grpcurl through reflection alone."""

import json
import shutil
import subprocess

import grpc
import pytest
from grpc import StatusCode
from grpc_health.v1 import health_pb2, health_pb2_grpc

from harness.grpc_client import connect_grpc

PARAMETERS = {"type": "object", "properties": {"id": {"type": "integer"}}}
SERVICE = "toolgate.v1.Gateway"


@pytest.fixture(autouse=True)
def tools(gateway, origin):
    lookup = gateway.create_webhook("lookup_order", origin.url, parameters=PARAMETERS)
    refund = gateway.create_webhook(
        "refund", origin.url, parameters=PARAMETERS, ask_first=True, filler="One moment."
    )
    gateway.give_agent("a1", lookup, refund)


@pytest.fixture
def grpcurl(gateway):
    program = shutil.which("grpcurl")
    assert program, "grpcurl is not on PATH: `.ci/run test_clients` installs it"

    def run(*words, data=None, key=None):
        flags = ["-plaintext"]
        flags += ["-d", json.dumps(data)] if data else []
        flags += ["-rpc-header", f"authorization: Bearer {key}"] if key else []
        command = [program, *flags, gateway.api, *words]
        return subprocess.run(command, env={}, capture_output=True, text=True, timeout=30)

    return run


def test_lists_an_agents_tools_as_http_does(gateway, rpc):
    listed = rpc("ListAgentTools", agent_id="a1")

    over_http = gateway.request("GET", "/v1/agents/a1/tools")["data"]
    for tool, expected in zip(listed.tools, over_http, strict=True):
        for name in ["id", "name", "description", "kind", "parameters_dialect", "timeout_ms"]:
            assert getattr(tool, name) == expected[name], name
        assert json.loads(tool.parameters_json) == PARAMETERS
    hints = [(tool.ask_first, tool.filler) for tool in listed.tools]
    assert hints == [(False, ""), (True, "One moment.")]
    assert listed.tools_json == ""


def test_numbers_keep_their_digits(rpc, origin):
    origin.answer = b'{"price":0.10000000000000000000001}'
    arguments = '{"id":123456789012345678901234567890}'

    response = rpc("Call", tool="lookup_order", arguments_json=arguments)

    assert response.result_json.encode() == origin.answer
    assert arguments.encode() in origin.received[0].body


def test_a_deadline_shortens_the_call_and_the_timeout_is_a_result(rpc, origin):
    origin.silent = True

    # The gateway answers just before the deadline, which a busy machine can miss.
    for _ in range(5):
        try:
            response = rpc("Call", tool="lookup_order", deadline_secs=1)
            break
        except grpc.RpcError as error:
            if error.code() != StatusCode.DEADLINE_EXCEEDED:
                raise
    else:
        pytest.fail("no answer came before the deadline")

    assert (response.outcome, response.maybe_delivered) == ("timeout", True)


def test_a_confirmation_token_runs_one_call(rpc, origin):
    def refund(arguments, token=""):
        return rpc("Call", tool="refund", arguments_json=arguments, confirmation_token=token)

    token = refund('{"id":7}').confirmation_token
    assert not origin.received

    outcomes = [refund(sent, token).outcome for sent in ['{"id":8}', '{"id":7}', '{"id":7}']]

    assert outcomes == ["needs_confirmation", "ok", "needs_confirmation"]
    assert len(origin.received) == 1


def test_metadata_chooses_the_organisation(gateway, rpc):
    org, key = gateway.create_key("call")

    for metadata in [
        {"authorization": f"Bearer {key}"},
        {"authorization": f"Bearer {gateway.key}", "toolgate-org": org},
    ]:
        assert not rpc("ListAgentTools", agent_id="a1", metadata=metadata).tools
        assert rpc("Call", tool="lookup_order", metadata=metadata).outcome == "unknown_tool"


def test_refusals_are_statuses(gateway, rpc, origin):
    read_only = {"authorization": f"Bearer {gateway.create_key('agent')[1]}"}
    call = {"tool": "lookup_order"}
    unauthorized = (StatusCode.UNAUTHENTICATED, "unauthorized")
    invalid = (StatusCode.INVALID_ARGUMENT, "validation")
    too_large = (StatusCode.RESOURCE_EXHAUSTED, "too_large")

    for method, request, expected in [
        ("Call", call | {"metadata": {}}, unauthorized),
        ("ListAgentTools", {"agent_id": "a1", "metadata": {}}, unauthorized),
        ("Call", call | {"metadata": read_only}, (StatusCode.PERMISSION_DENIED, "forbidden")),
        ("Call", call | {"session_id": "two words"}, invalid),
        ("Call", call | {"variables_json": "{"}, invalid),
        ("Call", call | {"arguments_json": " " * 3_000_000}, too_large),
        ("ListAgentTools", {}, invalid),
        ("ListAgentTools", {"agent_id": "a1", "format": "other"}, invalid),
    ]:
        with pytest.raises(grpc.RpcError) as refused:
            rpc(method, **request)
        code = dict(refused.value.trailing_metadata()).get("toolgate-code")
        assert (refused.value.code(), code) == expected, (method, list(request))
    assert not origin.received


def test_health_needs_no_key(rpc):
    check = health_pb2_grpc.HealthStub(rpc.channel).Check

    for service in ["", SERVICE]:
        response = check(health_pb2.HealthCheckRequest(service=service), timeout=30)
        assert response.status == health_pb2.HealthCheckResponse.SERVING
    with pytest.raises(grpc.RpcError) as refused:
        check(health_pb2.HealthCheckRequest(service="other"), timeout=30)
    assert refused.value.code() == StatusCode.NOT_FOUND


def test_grpcurl_discovers_the_services_without_a_key(grpcurl):
    assert {SERVICE, "grpc.health.v1.Health"} <= set(grpcurl("list").stdout.split())
    assert "arguments_json" in grpcurl("describe", "toolgate.v1.CallRequest").stdout
    assert json.loads(grpcurl("grpc.health.v1.Health/Check").stdout) == {"status": "SERVING"}


def test_grpcurl_calls_only_with_a_key(grpcurl, gateway, origin):
    data = {"tool": "lookup_order", "arguments_json": '{"id":7}'}

    refused = grpcurl(f"{SERVICE}/Call", data=data)
    answered = grpcurl(f"{SERVICE}/Call", data=data, key=gateway.key)

    assert "Unauthenticated" in refused.stderr
    assert json.loads(json.loads(answered.stdout)["resultJson"]) == origin.answer
    assert len(origin.received) == 1


@pytest.mark.parametrize("compression", [grpc.Compression.Gzip, grpc.Compression.Deflate])
def test_a_client_with_compression_on(gateway, origin, compression):
    variables = {"text": "Long enough to be worth compressing. " * 50}
    with connect_grpc(gateway, compression) as rpc:
        assert rpc("Call", tool="lookup_order", variables_json=json.dumps(variables)).ok
        with pytest.raises(grpc.RpcError) as unknown:
            health_pb2_grpc.HealthStub(rpc.channel).Check(
                health_pb2.HealthCheckRequest(service="a" * 1000)
            )

    assert unknown.value.code() == StatusCode.NOT_FOUND
    assert json.loads(origin.received[0].body)["variables"] == variables
