"""The JSON Schema Test Suite's verdicts through real calls, each case wrapped as one property."""

import json
from pathlib import Path

import pytest

SUITE = Path(__file__).resolve().parents[3] / "shared/public/json-schema-test-suite"


@pytest.fixture
def settings():
    return {"limits.api_requests_per_minute": 0}


def test_every_verdict_is_the_suites(gateway, origin):
    files = sorted(SUITE.glob("*.json"))
    assert files, f"{SUITE} is missing: put ../shared beside the repository"
    groups = [group for file in files for group in json.loads(file.read_bytes())]
    wrong, valid = [], 0

    for number, group in enumerate(groups):
        schema = {"type": "object", "properties": {"value": group["schema"]}}
        if draft := group["schema"].pop("$schema", None):
            schema["$schema"] = draft
        tool = gateway.create_webhook(
            f"group_{number}", origin.url, parameters=schema, parameters_dialect="json_schema"
        )
        for case in group["tests"]:
            outcome = gateway.call(tool["name"], arguments={"value": case["data"]})["outcome"]
            valid += case["valid"]
            if outcome != ("ok" if case["valid"] else "invalid_arguments"):
                wrong.append((group["description"], case["description"], outcome))

    assert not wrong
    assert len(origin.received) == valid > 0
