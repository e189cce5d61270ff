"""PyJWT verifies the assertions of `oauth2_jwt_bearer`, as a token endpoint would."""

from urllib.parse import parse_qsl

import jwt
import pytest
from cryptography.hazmat.primitives.asymmetric import ec, ed25519, rsa
from cryptography.hazmat.primitives.serialization import Encoding, NoEncryption, PrivateFormat

from harness.origin import run_origin

KEYS = {
    "RS256": lambda: rsa.generate_private_key(65537, 2048),
    "ES256": lambda: ec.generate_private_key(ec.SECP256R1()),
    "ES384": lambda: ec.generate_private_key(ec.SECP384R1()),
    "EdDSA": ed25519.Ed25519PrivateKey.generate,
}
ISSUER = "robot@example.test"


@pytest.fixture
def token_endpoint(ca):
    with run_origin(ca) as running:
        running.answer = {"access_token": "issued-token", "expires_in": 3600}
        yield running


@pytest.fixture
def sign_in(gateway, origin, token_endpoint):
    """Makes one call, and gives the form that the token endpoint got."""

    def sign_in(key, key_format=PrivateFormat.PKCS8, **fields):
        auth = {
            "type": "oauth2_jwt_bearer",
            "token_url": f"{token_endpoint.url}/token",
            "issuer": ISSUER,
            "private_key": key.private_bytes(Encoding.PEM, key_format, NoEncryption()).decode(),
        }
        gateway.create_integration("shop", origin.url, auth=auth | fields)
        gateway.create_webhook("find", "/find", integration="shop")
        assert gateway.call("find")["outcome"] == "ok"
        assert origin.received[0].headers["Authorization"] == "Bearer issued-token"
        [request] = token_endpoint.received
        return dict(parse_qsl(request.body.decode(), strict_parsing=True))

    return sign_in


def verified(form, key, algorithm, **expected):
    assert form["grant_type"] == "urn:ietf:params:oauth:grant-type:jwt-bearer"
    options = {"require": ["iat", "exp", "jti", "sub"], "strict_aud": True}
    return jwt.decode(
        form["assertion"], key.public_key(), [algorithm], options, issuer=ISSUER, **expected
    )


@pytest.mark.parametrize("algorithm", KEYS)
def test_the_algorithm_follows_from_the_key(sign_in, token_endpoint, algorithm):
    key = KEYS[algorithm]()
    form = sign_in(key)

    assert set(form) == {"grant_type", "assertion"}
    assert verified(form, key, algorithm, audience=f"{token_endpoint.url}/token")["sub"] == ISSUER


def test_an_assertion_carries_every_setting(sign_in):
    key = KEYS["RS256"]()
    form = sign_in(
        key,
        PrivateFormat.TraditionalOpenSSL,
        subject="ann@example.test",
        audience="https://login.example.test",
        key_id="2024-a",
        scope="orders refunds",
        claims={"tenant": "kůň", "roles": ["a", "b"]},
    )

    claims = verified(form, key, "RS256", audience="https://login.example.test")
    assert claims["sub"] == "ann@example.test"
    assert (claims["tenant"], claims["roles"]) == ("kůň", ["a", "b"])
    assert jwt.get_unverified_header(form["assertion"])["kid"] == "2024-a"
    assert form["scope"] == "orders refunds"
