"""Every server scenario of the official MCP conformance suite, against the table in docs/mcp.md."""

import json
import re
import subprocess
from fnmatch import fnmatch
from pathlib import Path

import pytest

from harness.origin import run_origin
from harness.servers import free_port, run_proxy

pytestmark = pytest.mark.loopback_only

SUITE = Path(__file__).parent / "node_modules/.bin/conformance"
MANUAL = Path(__file__).resolve().parents[2] / "docs/mcp.md"
# The suite looks its tools up by these names.
ASKING = ["elicitation", "request_state", "tampered_state", "capabilities"]
TEXT = {"type": "string"}
FULL_SCHEMA = {
    "$schema": "https://json-schema.org/draft/2020-12/schema",
    "type": "object",
    "$defs": {"address": {"$anchor": "addressDef", "type": "object"}},
    "properties": {"address": {"$ref": "#/$defs/address"}, "phone": TEXT, "email": TEXT},
    "allOf": [{"anyOf": [{"required": ["phone"]}, {"required": ["email"]}]}],
    "if": {"required": ["address"]},
    "then": {"required": ["phone"]},
    "else": {"required": ["email"]},
    "additionalProperties": False,
}


@pytest.fixture
def port():
    return free_port()


@pytest.fixture
def settings(port):
    return {"server.allowed_origins": [f"http://127.0.0.1:{port}"]}


@pytest.fixture
def url(gateway, origin, ca, port, tmp_path):
    create = gateway.create_webhook
    asking = ["test_missing_capability", *(f"test_input_required_result_{end}" for end in ASKING)]
    schema = {"parameters": FULL_SCHEMA, "parameters_dialect": "json_schema"}
    with run_origin(ca) as failing, run_proxy(tmp_path, port, gateway.api, gateway.key):
        failing.status = 500
        gateway.give_agent(
            "a1",
            create("test_simple_text", origin.url),
            create("test_error_handling", failing.url),
            create("json_schema_2020_12_tool", origin.url, **schema),
            *(create(name, origin.url, ask_first=True) for name in asking),
        )
        yield f"http://127.0.0.1:{port}/v1/agents/a1/mcp"


def run_suite(url, revision, folder):
    """Gives each check as `scenario:check`, with its status."""
    command = [SUITE, "server", "--url", url, "--suite", "all", "--output-dir", folder]
    only = ["--spec-version", revision] if revision != "any" else []
    subprocess.run([*command, *only], check=False, timeout=600)
    for report in folder.glob("*/checks.json"):
        scenario = re.fullmatch(r"server-(.+)-\d{4}-\d\d-\d\dT.*", report.parent.name)[1]
        for check in json.loads(report.read_text()):
            yield f"{scenario}:{check['id']}", check["status"]


def documented_exceptions():
    section = MANUAL.read_text().split("## Conformance")[1].split("\n## ")[0]
    first_cells = re.findall(r"^\| (`.*?) \|", section, re.M)
    names = [name for cell in first_cells for name in re.findall("`(.+?)`", cell)]
    return [name if ":" in name else f"{name}:*" for name in names]


def test_only_what_the_manual_lists_fails(url, tmp_path):
    failed = set()
    # Only a run without a revision includes the extensions.
    for revision in ["2025-06-18", "2025-11-25", "2026-07-28", "any"]:
        checks = list(run_suite(url, revision, tmp_path / revision))
        assert ("tools-call-simple-text:tools-call-simple-text", "SUCCESS") in checks
        failed |= {check for check, status in checks if status in ("FAILURE", "WARNING")}

    listed = documented_exceptions()
    unlisted = {check for check in failed if not any(fnmatch(check, name) for name in listed)}
    outdated = {name for name in listed if not any(fnmatch(check, name) for check in failed)}
    assert (unlisted, outdated) == (set(), set())
