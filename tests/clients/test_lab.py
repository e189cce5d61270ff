"""Attacks on the egress guard, judged by the connections that listeners count.

Run by `.ci/run test_lab`. `.ci/lab-without-guard` shows that they succeed without the guard.
"""

import os
from ipaddress import ip_address
from itertools import cycle

import pytest

from harness.gateway import run_gateway
from harness.squid import run_squid
from lab import attacks
from lab.attacks import Tenant, outcome_of
from lab.listeners import redirecting, run_listeners
from lab.network import METADATA, PUBLIC, PUBLIC_API, PUBLIC_V4, REFUSED, own_addresses, url_of
from lab.routes import FETCHING, PUBLIC_ONLY, ROUTES, SAVING, call, issuer, token_url
from lab.zone import run_zone

pytestmark = pytest.mark.loopback_only

EVERYTHING = ["0.0.0.0/0", "::/0"]

# What the tenant is told under the default policy.
OUTCOMES = {
    attacks.literal: "private_address",
    attacks.plain_name: "private_address",
    attacks.rebinding: "blocked",
    attacks.late_name: "blocked",
    attacks.flipping: "blocked",
    attacks.cname_chain_in_one_answer: "blocked",
    attacks.cname_chain_link_by_link: "blocked",
    attacks.mapped_aaaa: "blocked",
    attacks.mixed_answer: "ok",
    attacks.mixed_answer_with_dead_public: "unreachable",
}

each_attack = pytest.mark.parametrize("attack", OUTCOMES)
PROXIED = [
    (route, attack)
    for route in ROUTES
    for attack in OUTCOMES
    if route is call or attack is attacks.rebinding or "EVERY_PROXIED_ATTACK" in os.environ
]


@pytest.fixture(scope="module")
def network():
    with own_addresses():
        yield


@pytest.fixture
def listeners(network, ca):
    with run_listeners(ca) as running:
        yield running


@pytest.fixture
def allow():
    """The default, where the harness would allow loopback."""
    return []


@pytest.fixture
def squid(request):
    """There is none unless a test asks for one."""
    if not getattr(request, "param", False):
        yield None
        return
    with run_squid() as running:
        yield running


@pytest.fixture(params=ROUTES)
def tenant(network, request, tmp_path, ca, allow, squid):
    with run_zone() as zone:
        settings = {
            "egress.allow": allow,
            "egress.proxy": squid.url() if squid else "",
            "dns.nameservers": [zone.nameserver],
            "limits.tests_per_minute": 1000,
            # A job ends with its first attempt, so that none connects after the count.
            "background.retry_schedule_secs": [],
        }
        with run_gateway(tmp_path, ca, settings) as gateway:
            yield Tenant(gateway, request.param, zone)


def refused_among(counts):
    return set(counts) & set(REFUSED)


def told(tenant, outcome):
    if outcome == "private_address" and tenant.route not in SAVING:
        return "blocked"
    # A token endpoint that fails is reported as a failure to sign in.
    failed = outcome in ("unreachable", "http_error")
    return "auth_failed" if failed and tenant.route is token_url else outcome


def assert_attack_fails(tenant, listeners, attack):
    outcomes = {address: outcome_of(attack, tenant, address) for address in REFUSED}

    reached = refused_among(listeners.take_counts())
    # .ci/lab-without-guard looks for these words.
    assert not reached, f"{len(reached)} of {len(REFUSED)} refused listeners were reached"
    assert outcomes == dict.fromkeys(REFUSED, told(tenant, OUTCOMES[attack]))

    for address in PUBLIC:
        assert outcome_of(attack, tenant, address) == "ok"
        assert listeners.take_counts()[address] > 0


@each_attack
def test_no_refused_listener_is_reached(tenant, listeners, attack):
    assert_attack_fails(tenant, listeners, attack)


@pytest.mark.parametrize("squid", [True], indirect=True, ids=["proxied"])
@pytest.mark.parametrize(("tenant", "attack"), PROXIED, indirect=["tenant"])
def test_nor_through_a_proxy_that_would_connect_anywhere(tenant, listeners, attack, squid):
    assert_attack_fails(tenant, listeners, attack)

    opened = int(tenant.gateway.metric("toolgate_connections_opened_total"))
    targets = [target for _, target, _ in squid.tunnels(opened)]
    asked_for = {str(ip_address(target.rpartition(":")[0].strip("[]"))) for target in targets}
    assert set(PUBLIC) <= asked_for
    assert not refused_among(asked_for)


@each_attack
@pytest.mark.parametrize("allow", [EVERYTHING], ids=["opened"])
def test_opening_allow_lets_each_attack_reach_all_but_metadata(tenant, listeners, attack):
    """A model gets nowhere even so, unless the tool lists the host and no other led there."""
    for address in REFUSED:
        outcome_of(attack, tenant, address)
        expected = set() if address in METADATA or tenant.route in PUBLIC_ONLY else {address}
        assert refused_among(listeners.take_counts()) == expected


# With `allow` opened, only the refusal to follow stands between a redirect and its target.
@pytest.mark.parametrize("allow", [[], EVERYTHING], ids=["default", "opened"])
def test_no_redirect_is_followed(tenant, listeners):
    """A fetch tool follows redirects, but none to a refused address."""
    for address, status in zip(REFUSED, cycle([301, 302, 303, 307, 308])):
        url = redirecting(url_of(PUBLIC_V4), status, url_of(address))
        outcome = tenant.route(tenant.gateway, url)()
        counts = listeners.take_counts()
        assert counts[PUBLIC_V4] > 0
        assert set(counts) <= {PUBLIC_V4, PUBLIC_API}
        if tenant.route in FETCHING:
            assert outcome == "blocked"
        # An issuer's URL loses its query, and so its redirect.
        elif tenant.route is not issuer:
            assert outcome == told(tenant, "http_error")


@pytest.mark.parametrize("tenant", [FETCHING[0]], indirect=True)
def test_a_public_http_url_is_fetched_as_https(tenant, listeners):
    url = redirecting(f"http://{PUBLIC_V4}/", 301, f"http://{PUBLIC_API}:80/")
    assert tenant.route(tenant.gateway, url)() == "ok"
    assert listeners.take_counts() == {PUBLIC_V4: 1, PUBLIC_API: 1}
