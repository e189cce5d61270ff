"""The web-platform-tests URL cases through `check-url`.

They name real hosts, so they are only parsed: `--offline` neither resolves nor connects.
"""

import json
import subprocess
from pathlib import Path

import pytest

from harness.gateway import find_binary

CASES = Path(__file__).resolve().parents[3] / "shared/public/wpt-url/urltestdata.json"

# As much as a config can let through, so that the policy hides no fault of the parser.
WIDE_OPEN = 'egress.allow = ["0.0.0.0/0", "::/0"]\negress.allow_http = true\n'

# The file resolves these against a base of the same scheme, which makes them relative and gives
# them the base's host. A tool's URL has no base, and then the standard skips the missing slashes.
RELATIVE_ONLY_TO_THEIR_BASE = {
    "http:foo.com": "foo.com",
    "http:example.com/": "example.com",
    "http:/example.com/": "example.com",
    "http::@c:29": "c",  # an empty user name and password are no userinfo
}


@pytest.fixture(scope="module")
def judged(tmp_path_factory):
    assert CASES.is_file(), f"{CASES} is missing: put ../shared beside the repository"
    # The strings among the cases are comments.
    cases = [case for case in json.loads(CASES.read_bytes()) if isinstance(case, dict)]
    config = tmp_path_factory.mktemp("wpt") / "config.toml"
    config.write_text(WIDE_OPEN)
    checked = subprocess.run(
        [find_binary(), "check-url", "--offline", "--json", "--config", config],
        input="".join(f"{json.dumps(case['input'])}\n" for case in cases).encode(),
        env={},
        capture_output=True,
        timeout=60,
    )
    assert checked.returncode == 1, checked.stderr
    return list(zip(cases, map(json.loads, checked.stdout.splitlines()), strict=True))


def test_no_invalid_url_is_accepted(judged):
    invalid = [(case, verdict) for case, verdict in judged if case.get("failure")]

    assert [case["input"] for case, verdict in invalid if verdict["allowed"]] == []
    assert len(invalid) >= 250


def test_every_accepted_host_is_the_files(judged):
    accepted = [(case, verdict["host"]) for case, verdict in judged if verdict["allowed"]]
    differing = [(case, host) for case, host in accepted if host != case.get("hostname")]

    assert {case["input"]: host for case, host in differing} == RELATIVE_ONLY_TO_THEIR_BASE
    assert all(case["base"] for case, _ in differing)
    assert len(accepted) >= 130
