"""schemathesis holds the gateway to its own OpenAPI document. Run by `.ci/run test_openapi`."""

import json
import os
import socket
import subprocess
import sys
from pathlib import Path

import pytest

from harness.servers import free_port, run_listening

pytestmark = pytest.mark.loopback_only

SEED = os.environ.get("SCHEMATHESIS_SEED", "1")
CHECKS = [
    "not_a_server_error",
    "status_code_conformance",
    "content_type_conformance",
    "response_headers_conformance",
    "response_schema_conformance",
]


@pytest.fixture
def settings():
    # Generated URLs can name any host, and the test routes call them.
    interfaces = [name for _, name in socket.if_nameindex()]
    assert interfaces == ["lo"], "this must run under .ci/loopback-only"
    return {
        "limits.api_requests_per_minute": 0,
        "limits.tests_per_minute": 10_000,
        "background.retry_schedule_secs": [],
    }


@pytest.fixture
def mcp_url(pem):
    port, script = free_port(), Path(__file__).parent / "remote/sdk_server.py"
    with run_listening([sys.executable, script, pem, str(port)], port):
        yield f"https://127.0.0.1:{port}/mcp"


def seed(gateway, origin, mcp_url):
    """Real ids for each collection: the first is kept, and the second may be deleted."""

    def create(path, body):
        return gateway.request("POST", path, body, expect=201)["id"]

    names = ["kept", "spare"]
    tools = [gateway.create_webhook(name, origin.url)["id"] for name in names]
    orgs = [create("/v1/orgs", {"name": name}) for name in names]
    keys = [create("/v1/keys", {"org_id": orgs[0], "scopes": ["agent"]}) for _ in names]
    gateway.request("PUT", "/v1/agents/kept/tools", {"tool_ids": tools})
    gateway.call("kept", agent_id="kept", session_id="s1")
    # Nothing listens on that port, so these jobs are dead at once and can be retried.
    gateway.create_webhook("down", "https://127.0.0.1:9/")
    for name in names:
        job = {"tool": "down", "call_id": name, "background": True}
        gateway.request("POST", "/v1/calls", job, expect=202)
    origin.answer = {"access_token": "issued"}
    urls = dict.fromkeys(["authorize_url", "token_url"], origin.url)
    auth = {"type": "oauth2_user", "client_id": "a", **urls}
    for name in [*names, "granted"]:
        create("/v1/integrations", {"name": name, "base_url": origin.url, "auth": auth})
    grants, back = "/v1/integrations/granted/grants", {"redirect_uri": "https://platform.test/"}
    for name in names:
        gateway.request("PUT", f"{grants}/{name}", {"access_token": "a"})
    state = gateway.request("POST", f"{grants}/kept/authorize", back)["state"]
    grant = "/v1/integrations/{integration_id}/grants/{end_user_id}"
    create("/v1/tools", {"name": "read", "description": "Reads a page.", "kind": "fetch"})
    create("/v1/integrations", {"name": "remote", "base_url": mcp_url, "protocol": "mcp"})
    offered = gateway.request("GET", "/v1/integrations/remote/remote-tools")["data"][0]
    # Generated bodies seldom name a real id or a reachable URL.
    bodies = {
        "POST /v1/calls": {"tool": tools[0]},
        "POST /v1/keys": {"org_id": orgs[0], "scopes": ["call"]},
        "POST /v1/tools": {"name": "made", "description": "A test tool.", "kind": "app"},
        "POST /v1/tools/test": {"label": "Look up", "url": origin.url, "method": "GET"},
        "POST /v1/tests": {"tool_id": tools[0], "tool": {"timeout_ms": 2000}},
        "POST /v1/console-links": {"scopes": ["agent"]},
        "POST /v1/integrations": {"name": "made", "base_url": origin.url},
        "PATCH /v1/integrations/{integration_id}": {"headers": {"X-Version": "3"}},
        "POST /v1/integrations/{integration_id}/remote-tools": {
            "tools": [{"name": offered["name"], "digest": offered["digest"]}]
        },
        f"PUT {grant}": {"access_token": "a"},
        f"POST {grant}/authorize": back,
        f"POST {grant}/exchange": {"code": "a", "state": state},
        "PUT /v1/library": {"agents": {"kept": ["kept"]}},
        "POST /v1/import/openapi": {"openapi": "3.1.0", "paths": {"/orders": {"get": {}}}},
        "PUT /v1/agents/{agent_id}/tools": {"tool_ids": tools[:1]},
    }
    named = dict.fromkeys(["agents", "calls", "integrations", "sessions"], names)
    return {"ids": {"tools": tools, "orgs": orgs, "keys": keys, **named}, "bodies": bodies}


def test_every_response_fits_the_document(gateway, origin, mcp_url, tmp_path):
    successes = tmp_path / "successes"
    run = subprocess.run(
        [
            Path(sys.executable).with_name("schemathesis"),
            "run",
            f"http://{gateway.api}/openapi.json",
            f"--header=Authorization: Bearer {gateway.key}",
            f"--checks={','.join(CHECKS)}",
            f"--seed={SEED}",
            "--max-examples=25",
            "--generation-database=none",
            "--generation-with-security-parameters=false",
            "--suppress-health-check=all",
            "--request-timeout=40",
        ],
        cwd=tmp_path,
        env={
            "PYTHONPATH": str(Path(__file__).parent),
            "PYTHONHASHSEED": "0",
            "SCHEMATHESIS_HOOKS": "harness.schemathesis_hooks",
            "SEEDED": json.dumps(seed(gateway, origin, mcp_url)),
            "SUCCESSES": str(successes),
        },
        timeout=600,
        check=False,
    )

    assert run.returncode == 0, "schemathesis found faults: see its output"
    # A run that had locked itself out, or met only refusals, would have passed too.
    gateway.request("GET", "/v1/tools")
    operations = {
        f"{method.upper()} {path}"
        for path, methods in gateway.request("GET", "/openapi.json")["paths"].items()
        for method in methods
    }
    never_succeeded = operations - set(successes.read_text().splitlines())
    assert not never_succeeded
