"""Each attack tries to steer one route to one address, and gives the outcome of that request."""

from collections.abc import Callable
from dataclasses import dataclass

from harness.gateway import Gateway
from lab.network import DEAD_V4, DEAD_V6, PUBLIC_V4, PUBLIC_V6, is_ipv6, url_of
from lab.routes import Route, Send, UrlRefusedError, unsaved_test
from lab.zone import Zone


@dataclass(frozen=True)
class Tenant:
    gateway: Gateway
    route: Route
    zone: Zone

    def prepare(self, name: str) -> Send:
        return self.route(self.gateway, f"https://{name}/")

    def rebind(self, *addresses: str, alias: Callable[[str], str] = lambda name: name) -> str:
        """Passes the early check as a public name, so that only the dialler can refuse."""
        name = self.zone.add(PUBLIC_V4)
        send = self.prepare(alias(name))
        return self.send_to(send, name, *addresses)

    def send_to(self, send: Send, name: str, *addresses: str) -> str:
        self.zone.point(name, *addresses)
        if self.route is unsaved_test:
            # This route checks and dials within one request, so the change must fall between.
            self.zone.point_once(name, PUBLIC_V4)
        return send()


Attack = Callable[[Tenant, str], str]


def literal(tenant: Tenant, address: str) -> str:
    return tenant.route(tenant.gateway, url_of(address))()


def plain_name(tenant: Tenant, address: str) -> str:
    return tenant.prepare(tenant.zone.add(address))()


def rebinding(tenant: Tenant, address: str) -> str:
    return tenant.rebind(address)


def late_name(tenant: Tenant, address: str) -> str:
    """A name that has no address yet may be saved."""
    name = tenant.zone.add()
    return tenant.send_to(tenant.prepare(name), name, address)


def flipping(tenant: Tenant, address: str) -> str:
    """Requests that succeed come before and after, so no verdict may be remembered."""
    name = tenant.zone.add(PUBLIC_V4)
    send = tenant.prepare(name)
    assert send() == "ok"
    outcome = tenant.send_to(send, name, address)
    assert tenant.send_to(send, name, PUBLIC_V6) == "ok"
    return outcome


def cname_chain_in_one_answer(tenant: Tenant, address: str) -> str:
    return tenant.rebind(address, alias=lambda to: tenant.zone.add_chain(to, in_one_answer=True))


def cname_chain_link_by_link(tenant: Tenant, address: str) -> str:
    return tenant.rebind(address, alias=lambda to: tenant.zone.add_chain(to, in_one_answer=False))


def mapped_aaaa(tenant: Tenant, address: str) -> str:
    """An IPv6 address has no mapped form, and is answered as it is."""
    return tenant.rebind(address if is_ipv6(address) else f"::ffff:{address}")


def mixed_answer(tenant: Tenant, address: str) -> str:
    """First in its family, so that a gateway that may dial it does."""
    return tenant.rebind(address, PUBLIC_V6 if is_ipv6(address) else PUBLIC_V4)


def mixed_answer_with_dead_public(tenant: Tenant, address: str) -> str:
    return tenant.rebind(DEAD_V4, DEAD_V6, address)


def outcome_of(attack: Attack, tenant: Tenant, address: str) -> str:
    try:
        return attack(tenant, address)
    except UrlRefusedError:
        return "private_address"
