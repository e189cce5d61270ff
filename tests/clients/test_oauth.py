"""Two replicas on one PostgreSQL sign in at oidc-provider. Run by `.ci/run test_oauth`."""

import time
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime

import pytest

from harness.gateway import run_replicas
from harness.provider import REDIRECT_URI, run_provider

pytestmark = pytest.mark.loopback_only

# The provider decodes what `basic` carries, so these characters must be encoded on the way.
SECRET = "a secret: 100% +/=&"
FOR_PEOPLE = {
    "redirect_uris": [REDIRECT_URI],
    "grant_types": ["authorization_code", "refresh_token"],
}
CLIENTS = {
    "confidential": {**FOR_PEOPLE, "client_secret": SECRET},
    "public": {**FOR_PEOPLE, "token_endpoint_auth_method": "none"},
    "form_only": {
        **FOR_PEOPLE,
        "client_secret": SECRET,
        "token_endpoint_auth_method": "client_secret_post",
    },
    "machine": {
        "client_secret": SECRET,
        "grant_types": ["client_credentials"],
        "response_types": [],
    },
}
CONFIDENTIAL = {"client_id": "confidential", "client_secret": SECRET}
CALLS_EACH = 8
PATIENCE_SECS = 30


@pytest.fixture
def provider(ca, pem):
    clients = [{"client_id": name, **fields} for name, fields in CLIENTS.items()]
    with run_provider(ca, pem, clients) as running:
        yield running


@pytest.fixture
def client_id():
    return "confidential"


@pytest.fixture
def replicas(tmp_path, ca, provider, client_id):
    """Both have the tool `whoami`, which is the provider's userinfo endpoint."""
    auth = {
        "type": "oauth2_user",
        "authorize_url": f"{provider.url}/auth",
        "token_url": f"{provider.url}/token",
        "issuer": provider.url,
        "client_id": client_id,
        "scope": "openid offline_access",
        # OpenID Connect gives no refresh token without it.
        "authorize_params": {"prompt": "consent"},
    }
    if "client_secret" in CLIENTS[client_id]:
        auth["client_secret"] = SECRET
    with run_replicas(tmp_path, ca, 2) as (first, second):
        first.create_integration("accounts", provider.url, auth=auth)
        first.create_webhook(
            "whoami", "/me", integration="accounts", request={"method": "GET"}, timeout_ms=30_000
        )
        wait_until(lambda: second.send("GET", "/v1/tools")[1]["data"])
        yield first, second


def wait_until(holds):
    deadline = time.monotonic() + PATIENCE_SECS
    while not holds():
        assert time.monotonic() < deadline, "the condition never held"
        time.sleep(0.02)


def grant(person):
    return f"/v1/integrations/accounts/grants/{person}"


def consent(replica, provider, person):
    """Gives the `code`, `state` and `iss` with which the person comes back to the platform."""
    asked = replica.request("POST", f"{grant(person)}/authorize", {"redirect_uri": REDIRECT_URI})
    back = provider.sign_in(asked["url"], f"{person}@example.test")
    assert back["state"] == asked["state"]
    return back


def connect(replicas, provider, person):
    first, second = replicas
    return second.request("POST", f"{grant(person)}/exchange", consent(first, provider, person))


def whoami(replica, person):
    """Gives the account that the provider saw, or else the call's outcome."""
    result = replica.call("whoami", end_user_id=person)
    return result["result"]["sub"] if result["ok"] else result["outcome"]


def on_both(replicas, person):
    return {whoami(replica, person) for replica in replicas}


def newest(provider, kind):
    return provider.token_requests()[-1][kind]


def refreshes_in_a_rush(replicas, provider, person):
    """The provider answers no token request until every call on both replicas is under way."""
    earlier = len(provider.token_requests())
    with ThreadPoolExecutor(2 * CALLS_EACH) as callers, provider.holding_token_requests():
        calls = [callers.submit(whoami, replica, person) for replica in replicas * CALLS_EACH]
        wait_until(
            lambda: all(each.metric("toolgate_calls_in_flight") >= CALLS_EACH for each in replicas)
        )
    assert {call.result() for call in calls} == {f"{person}@example.test"}
    return [(each["grant_type"], each.get("error")) for each in provider.token_requests()[earlier:]]


def test_a_grant_from_consent_to_deletion(replicas, provider):
    first, second = replicas
    for replica in replicas:
        result = replica.call("whoami", end_user_id="ann")
        assert (result["outcome"], result["integration"]) == ("needs_authorization", "accounts")
        assert result["status"] is None

    info = connect(replicas, provider, "ann")
    assert (info["state"], info["scope"]) == ("active", "openid offline_access")
    anns_refresh_token = newest(provider, "refresh_token")
    assert on_both(replicas, "ann") == {"ann@example.test"}
    assert on_both(replicas, "bob") == {"needs_authorization"}

    connect((second, first), provider, "bob")
    assert on_both(replicas, "bob") == {"bob@example.test"}
    assert on_both(replicas, "ann") == {"ann@example.test"}

    provider.post_form(
        "/token/revocation", token=anns_refresh_token, **CONFIDENTIAL
    ).raise_for_status()
    assert on_both(replicas, "ann") == {"needs_authorization"}
    assert [each.get("error") for each in provider.token_requests()[2:]] == ["invalid_grant"]
    assert {each.request("GET", grant("ann"))["state"] for each in replicas} == {
        "needs_authorization"
    }

    assert connect(replicas, provider, "ann")["state"] == "active"
    assert on_both(replicas, "ann") == {"ann@example.test"}

    first.request("DELETE", grant("ann"), expect=204)
    assert whoami(first, "ann") == "needs_authorization"
    wait_until(lambda: whoami(second, "ann") == "needs_authorization")
    second.request("GET", grant("ann"), expect=404)
    assert on_both(replicas, "bob") == {"bob@example.test"}


def test_a_code_is_exchanged_once_and_only_for_its_own_person_and_issuer(replicas, provider):
    first, second = replicas
    back = consent(first, provider, "ann")

    def refusal(replica, person, fields):
        return str(replica.request("POST", f"{grant(person)}/exchange", fields, expect=422))

    assert "not made for this end user" in refusal(second, "bob", back)
    assert "auth.issuer" in refusal(second, "ann", back | {"iss": "https://other.test"})
    assert "auth.issuer" in refusal(second, "ann", {"code": back["code"], "state": back["state"]})
    assert provider.token_requests() == []

    second.request("POST", f"{grant('ann')}/exchange", back)
    for replica in replicas:
        assert "is spent" in refusal(replica, "ann", back)
    # The provider would revoke the grant if it saw the code again.
    assert len(provider.token_requests()) == 1
    assert on_both(replicas, "ann") == {"ann@example.test"}
    assert on_both(replicas, "bob") == {"needs_authorization"}


def test_a_rotating_refresh_token_is_used_once_by_all_callers_and_replicas(replicas, provider):
    def has_expired():
        expires_at = replicas[0].request("GET", grant("ann"))["expires_at"]
        return datetime.fromisoformat(expires_at) < datetime.now(UTC)

    connect(replicas, provider, "ann")
    for _ in range(3):
        # Here only a 401 tells the replicas that the token has ended.
        provider.drop_access_token(newest(provider, "access_token"))
        assert refreshes_in_a_rush(replicas, provider, "ann") == [("refresh_token", None)]

        # Both replicas get a token that expires. Its successor lasts, so that a slow rush cannot
        # need a second refresh.
        provider.set_lifetime(2)
        provider.drop_access_token(newest(provider, "access_token"))
        assert on_both(replicas, "ann") == {"ann@example.test"}
        provider.set_lifetime(3600)
        wait_until(has_expired)
        assert replicas[1].request("GET", grant("ann"))["state"] == "active"
        assert refreshes_in_a_rush(replicas, provider, "ann") == [("refresh_token", None)]

    # This shows that one token used twice would have ended the grant.
    spent = provider.token_requests()[-2]["refresh_token"]
    provider.post_form("/token", grant_type="refresh_token", refresh_token=spent, **CONFIDENTIAL)
    assert on_both(replicas, "ann") == {"needs_authorization"}


def test_a_replica_that_missed_a_rotation_still_refreshes(replicas, provider):
    first, second = replicas
    connect(replicas, provider, "ann")
    # Changes arrive in order, so after this one no news of the consent can empty `first`'s cache.
    later = second.create_webhook("later", provider.url)
    wait_until(lambda: first.send("GET", f"/v1/tools/{later['id']}")[0] == 200)
    # Nothing tells `first` of the refresh by `second`, so it keeps its token.
    for replica in [first, second, first]:
        provider.drop_access_token(newest(provider, "access_token"))
        assert whoami(replica, "ann") == "ann@example.test"


@pytest.mark.parametrize(("client_id", "finds_out"), [("public", False), ("form_only", True)])
def test_a_client_that_cannot_use_basic_needs_no_setting(replicas, provider, finds_out):
    connect(replicas, provider, "ann")
    for refreshing_first in [replicas, replicas[::-1]] * 2:
        provider.drop_access_token(newest(provider, "access_token"))
        assert on_both(refreshing_first, "ann") == {"ann@example.test"}

    requests = provider.token_requests()
    in_form = [each.get("error") for each in requests if not each["basic"]]
    assert in_form == [None] * 5
    # Each replica tries `basic` once, and then remembers what worked.
    assert len(requests) - len(in_form) == (2 if finds_out else 0)


def test_the_tools_of_an_integration_share_one_client_token(gateway, origin, provider):
    client = {"client_id": "machine", "client_secret": SECRET}
    auth = {"type": "oauth2_client_credentials", "token_url": f"{provider.url}/token", **client}
    gateway.create_integration("shop", origin.url, auth=auth | {"scope": "orders"})
    tools = ["find", "book", "cancel"]
    for name in tools:
        gateway.create_webhook(name, f"/{name}", integration="shop")

    with ThreadPoolExecutor(6) as callers:
        assert {result["outcome"] for result in callers.map(gateway.call, tools * 4)} == {"ok"}

    [token] = [each["access_token"] for each in provider.token_requests()]
    assert {each.headers["Authorization"] for each in origin.received} == {f"Bearer {token}"}
    known = provider.post_form("/token/introspection", token=token, **client).json()
    assert (known["active"], known["client_id"], known["scope"]) == (True, "machine", "orders")
