"""Stripe's library checks the scheme of X-Tool-Signature offline, and shares no code with us."""

import pytest
from stripe import SignatureVerificationError, WebhookSignature

TOLERANCE_SECS = 300
PARAMETERS = {"type": "object", "properties": {"order": {"type": "string"}}}


@pytest.fixture
def secret(gateway, origin):
    return gateway.create_webhook("lookup_order", origin.url, parameters=PARAMETERS)["secret"]


def deliver(gateway, origin, order):
    """Makes a call, and gives the body and signature that the endpoint received."""
    response = gateway.call("lookup_order", arguments={"order": order})
    assert response["outcome"] == "ok", response
    [request] = origin.received
    return request.body.decode(), request.headers["X-Tool-Signature"]


@pytest.mark.parametrize("order", ["A-17", 'Žluťoučký "kůň"\n🐎'], ids=["ascii", "unicode"])
def test_accepts_our_signature(gateway, origin, secret, order):
    body, signature = deliver(gateway, origin, order)

    assert WebhookSignature.verify_header(body, signature, secret, TOLERANCE_SECS)


def test_refuses_a_changed_body(gateway, origin, secret):
    body, signature = deliver(gateway, origin, "A-17")
    changed = body.replace("A-17", "A-18")

    with pytest.raises(SignatureVerificationError, match="No signatures found matching"):
        WebhookSignature.verify_header(changed, signature, secret, TOLERANCE_SECS)


def test_refuses_another_tools_secret(gateway, origin, secret):
    other = gateway.create_webhook("cancel_order", origin.url)["secret"]
    body, signature = deliver(gateway, origin, "A-17")

    assert other != secret
    with pytest.raises(SignatureVerificationError, match="No signatures found matching"):
        WebhookSignature.verify_header(body, signature, other, TOLERANCE_SECS)
