"""The Standard Webhooks project's own library verifies our calls."""

import json

import pytest
from standardwebhooks import Webhook, WebhookVerificationError

PARAMETERS = {"type": "object", "properties": {"order": {"type": "string"}}}


def create(gateway, origin, **fields):
    fields = {"parameters": PARAMETERS, "signature_scheme": "standard_webhooks"} | fields
    return gateway.create_webhook("lookup_order", origin.url, **fields)


def deliver(gateway, origin, order="A-17"):
    """Makes a call, and gives the body and headers that the endpoint received."""
    response = gateway.call("lookup_order", arguments={"order": order})
    assert response["outcome"] == "ok", response
    request = origin.received[-1]
    return request.body, {name.lower(): value for name, value in request.headers.items()}


def verifies(secret, body, headers):
    try:
        Webhook(secret).verify(body, headers)
    except WebhookVerificationError:
        return False
    return True


@pytest.mark.parametrize("order", ["A-17", 'Žluťoučký "kůň"\n🐎'], ids=["ascii", "unicode"])
def test_accepts_the_envelope(gateway, origin, order):
    secret = create(gateway, origin)["secret"]
    body, headers = deliver(gateway, origin, order)

    assert Webhook(secret).verify(body, headers)["arguments"] == {"order": order}
    assert headers["webhook-id"] == headers["idempotency-key"]
    assert "x-tool-signature" in headers


def test_accepts_a_mapped_request(gateway, origin):
    secret = create(gateway, origin, request={"method": "PUT"})["secret"]
    body, headers = deliver(gateway, origin)

    assert Webhook(secret).verify(body, headers) == json.loads(body) == {"order": "A-17"}


def test_refuses_a_changed_body_id_or_timestamp(gateway, origin):
    secret = create(gateway, origin)["secret"]
    body, headers = deliver(gateway, origin)
    earlier = str(int(headers["webhook-timestamp"]) - 1)

    assert verifies(secret, body, headers)
    assert not verifies(secret, body.replace(b"A-17", b"A-18"), headers)
    assert not verifies(secret, body, headers | {"webhook-id": "another"})
    assert not verifies(secret, body, headers | {"webhook-timestamp": earlier})


@pytest.mark.parametrize(("overlap_secs", "old_verifies"), [(3600, True), (0, False)])
def test_the_old_secret_verifies_only_in_an_overlap(gateway, origin, overlap_secs, old_verifies):
    tool = create(gateway, origin)
    path = f"/v1/tools/{tool['id']}/secret"
    new = gateway.request("POST", path, {"overlap_secs": overlap_secs})["secret"]
    body, headers = deliver(gateway, origin)
    first = headers["webhook-signature"].split(" ")[0]

    assert verifies(new, body, headers)
    assert verifies(new, body, headers | {"webhook-signature": first})
    assert verifies(tool["secret"], body, headers) == old_verifies


def test_the_default_scheme_sends_none_of_the_headers(gateway, origin):
    create(gateway, origin, signature_scheme="tool")
    _, headers = deliver(gateway, origin)

    assert not [name for name in headers if name.startswith("webhook-")]
