"""The snippets of docs/signatures.md, taken from the page and run against real calls."""

import hmac
import json
import re
import subprocess
import sys
import time
from pathlib import Path

import pytest

PAGE = Path(__file__).resolve().parents[2] / "docs/signatures.md"
PARAMETERS = {"type": "object", "properties": {"order": {"type": "string"}}}

# For each language: how to run a program, and the lines that call the snippet's `verify`.
RUNNERS = {
    "python": (
        [sys.executable, "-c"],
        """
import json, sys
print(json.dumps(verify(*json.loads(sys.argv[1]), sys.stdin.buffer.read())))
""",
    ),
    "js": (
        ["node", "--input-type=module", "-e"],
        """
import { buffer } from "node:stream/consumers";
console.log(JSON.stringify(verify(...JSON.parse(process.argv[1]), await buffer(process.stdin))));
""",
    ),
}


@pytest.fixture(params=RUNNERS)
def verify(request):
    command, driver = RUNNERS[request.param]
    snippet = re.findall(rf"^```{request.param}\n(.*?)^```", PAGE.read_text(), re.M | re.S)[0]

    def run(secret, header, body):
        arguments = [*command, snippet + driver, json.dumps([secret, header])]
        return json.loads(subprocess.check_output(arguments, input=body, timeout=30))

    return run


@pytest.fixture
def tool(gateway, origin):
    return gateway.create_webhook("lookup_order", origin.url, parameters=PARAMETERS)


@pytest.fixture
def deliver(gateway, origin, tool):
    """Makes a call, and gives the signature and body that the endpoint received."""

    def call():
        response = gateway.call(tool["name"], arguments={"order": 'A-17 "kůň"\n🐎'})
        assert response["outcome"] == "ok", response
        request = origin.received[-1]
        return request.headers["X-Tool-Signature"], request.body

    return call


def test_accepts_our_signature(verify, tool, deliver):
    assert verify(tool["secret"], *deliver())


def test_refuses_a_changed_body(verify, tool, deliver):
    header, body = deliver()

    assert not verify(tool["secret"], header, body.replace(b"A-17", b"A-18"))


def test_tolerates_five_minutes_either_way(verify, tool, deliver):
    _, body = deliver()

    for offset, accepted in [(-310, False), (-280, True), (280, True), (320, False)]:
        t = int(time.time()) + offset
        digest = hmac.digest(tool["secret"].encode(), f"{t}.".encode() + body, "sha256")
        assert verify(tool["secret"], f"t={t},v1={digest.hex()}", body) is accepted, offset


def test_refuses_a_malformed_header(verify, tool, deliver):
    header, body = deliver()
    t, v1 = header.split(",")

    for malformed in [None, "", t, v1, f"t=soon,{v1}", f"{t},v1=é", header[:-1], f"{header}0"]:
        assert not verify(tool["secret"], malformed, body), malformed


@pytest.mark.parametrize("overlap_secs", [0, 3600])
def test_the_old_secret_lasts_only_for_the_overlap(verify, gateway, tool, deliver, overlap_secs):
    path = f"/v1/tools/{tool['id']}/secret"
    rotated = gateway.request("POST", path, {"overlap_secs": overlap_secs})
    header, body = deliver()

    assert verify(rotated["secret"], header, body)
    assert verify(tool["secret"], header, body) is (overlap_secs > 0)
