"""Python's `cryptography` verifies `v1a`, by the snippet in docs/signatures.md."""

import base64
import re
from pathlib import Path

import pytest

PAGE = Path(__file__).resolve().parents[2] / "docs/signatures.md"
SCHEME = {"signature_scheme": "standard_webhooks_ed25519"}


@pytest.fixture(scope="module")
def verify():
    [snippet] = re.findall(r"```python\n([^`]*Ed25519PublicKey[^`]*)```", PAGE.read_text())
    names = {}
    exec(snippet, names)
    return names["verify_v1a"]


def deliver(gateway, origin):
    assert gateway.call("ping", variables={"who": "Žofie"})["outcome"] == "ok"
    request = origin.received[-1]
    return {name.lower(): value for name, value in request.headers.items()}, request.body


@pytest.mark.parametrize("request_map", [None, {"method": "GET"}], ids=["envelope", "no body"])
def test_only_the_call_as_sent_verifies(gateway, origin, verify, request_map):
    tool = gateway.create_webhook("ping", origin.url, request=request_map, **SCHEME)
    key, (headers, body) = tool["public_key"], deliver(gateway, origin)
    earlier = str(int(headers["webhook-timestamp"]) - 1)

    assert len(base64.b64decode(key.removeprefix("whpk_"), validate=True)) == 32
    assert re.fullmatch(r"v1a,\S{88}", headers["webhook-signature"])
    assert verify(key, headers, body)
    assert not verify(key, headers, body + b" ")
    assert not verify(key, headers | {"webhook-id": "another"}, body)
    assert not verify(key, headers | {"webhook-timestamp": earlier}, body)
    assert not verify(key, headers | {"webhook-signature": "v1a,?? v1"}, body)
    assert not verify(key, {}, body)
    other = gateway.create_webhook("other", origin.url, **SCHEME)
    assert not verify(other["public_key"], headers, body)


@pytest.mark.parametrize(("overlap_secs", "old_verifies"), [(3600, True), (0, False)])
def test_the_old_key_verifies_only_in_an_overlap(
    gateway, origin, verify, overlap_secs, old_verifies
):
    old = gateway.create_webhook("ping", origin.url, **SCHEME)["public_key"]
    rotated = gateway.request("POST", "/v1/tools/ping/secret", {"overlap_secs": overlap_secs})
    headers, body = deliver(gateway, origin)
    first = headers["webhook-signature"].split(" ")[0]

    assert gateway.request("GET", "/v1/tools/ping")["public_key"] == rotated["public_key"] != old
    assert verify(rotated["public_key"], headers | {"webhook-signature": first}, body)
    assert verify(old, headers, body) == old_verifies


@pytest.mark.parametrize("by_file", [False, True], ids=["patch", "library"])
def test_a_saved_tool_gains_a_key_and_keeps_it(gateway, origin, verify, by_file):
    def change(**fields):
        if by_file:
            [tool] = gateway.request("GET", "/v1/library")["tools"]
            gateway.request("PUT", "/v1/library", {"tools": [tool | fields]})
        else:
            gateway.request("PATCH", "/v1/tools/ping", fields)
        return gateway.request("GET", "/v1/tools/ping")

    made = gateway.create_webhook("ping", origin.url)
    key = change(**SCHEME)["public_key"]
    assert made["public_key"] is None
    assert change(description="Another.")["public_key"] == key
    assert change(signature_scheme="tool")["public_key"] is None
    again = change(**SCHEME)

    assert (again["public_key"], again["secret_hint"]) == (key, made["secret_hint"])
    assert verify(key, *deliver(gateway, origin))
