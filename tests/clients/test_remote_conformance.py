"""Every client scenario of the official MCP conformance suite, against docs/remote-mcp.md."""

import json
import os
import re
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

pytestmark = pytest.mark.loopback_only

SUITE = Path(__file__).parent / "node_modules/.bin/conformance"
CLIENT = Path(__file__).parent / "remote/conformance_client.py"
MANUAL = Path(__file__).resolve().parents[2] / "docs/remote-mcp.md"
REVISIONS = ["2025-03-26", "2025-06-18", "2025-11-25", "2026-07-28"]


@pytest.fixture
def settings():
    """The suite's servers speak plain HTTP."""
    return {"egress.allow": ["127.0.0.1/32", "::1/128"], "egress.allow_http": True}


def scenarios_of(revision):
    listing = subprocess.run([SUITE, "list"], capture_output=True, text=True, check=True).stdout
    section = listing.split("Client scenarios")[1].split("\n\n")[0]
    return [name for name, tags in re.findall(r"- (\S+) \[(.*)\]", section) if revision in tags]


def documented_exceptions():
    section = MANUAL.read_text().split("## Conformance")[1].split("\n## ")[0]
    return set(re.findall(r"^\| `(.+?)` \|", section, re.M))


@pytest.mark.parametrize("revision", REVISIONS)
def test_only_what_the_manual_lists_fails(gateway, tmp_path, revision):
    env = {**os.environ, "TOOLGATE_API": gateway.api, "TOOLGATE_KEY": gateway.key}

    def fails(scenario):
        folder = tmp_path / scenario.replace("/", "-")
        command = [SUITE, "client", "--command", f"{sys.executable} {CLIENT}"]
        command += ["--scenario", scenario, "--spec-version", revision, "--output-dir", folder]
        run = subprocess.run(command, env=env, capture_output=True, text=True, check=False)
        (report,) = folder.glob("**/checks.json")
        checks = json.loads(report.read_text())
        faults = [check for check in checks if check["status"] in ("FAILURE", "WARNING")]
        passed = any(check["status"] == "SUCCESS" for check in checks)
        if faults or run.returncode or not passed:
            print(scenario, faults, run.stderr[-1500:])
            return True
        return False

    scenarios = scenarios_of(revision)
    assert scenarios
    with ThreadPoolExecutor(2) as pool:
        verdicts = list(pool.map(fails, scenarios))
    failed = {
        scenario for scenario, has_failed in zip(scenarios, verdicts, strict=True) if has_failed
    }
    assert failed == documented_exceptions() & set(scenarios)
