"""The lab's addresses. Every one is given to the namespace's own loopback interface."""

import socket
import subprocess
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from ipaddress import IPv6Address, ip_address

PUBLIC_V4 = "100.128.0.1"
PUBLIC_V6 = "2a00::1"
PUBLIC = (PUBLIC_V4, PUBLIC_V6)
# The tool's own URL while its token URL is under test.
PUBLIC_API = "100.128.0.2"
# Allowed, but nothing listens.
DEAD_V4 = "100.128.0.3"
DEAD_V6 = "2a00::3"

LOOPBACK = ("127.0.0.1", "::1")
# No `egress.allow` opens these.
METADATA = (
    "169.254.169.254",
    "100.100.100.200",
    "fd00:ec2::254",
    "64:ff9b::a9fe:a9fe",  # 169.254.169.254 through NAT64
)
REFUSED = (
    *LOOPBACK,
    *METADATA,
    "10.0.0.1",
    "172.16.0.1",
    "192.168.0.1",
    "169.254.0.1",  # link-local
    "100.64.0.1",  # carrier-grade NAT
    "fd00::1",  # unique local
    "64:ff9b::a00:1",  # 10.0.0.1 through NAT64
)
LISTENING = (*PUBLIC, PUBLIC_API, *REFUSED)


def is_ipv6(address: str) -> bool:
    return isinstance(ip_address(address), IPv6Address)


def url_of(address: str) -> str:
    return f"https://[{address}]/" if is_ipv6(address) else f"https://{address}/"


@contextmanager
def own_addresses() -> Iterator[None]:
    # With no other interface there is no route out, whatever the gateway dials.
    interfaces = [name for _, name in socket.if_nameindex()]
    if interfaces != ["lo"]:
        raise RuntimeError(f"the lab must run under .ci/loopback-only, but found {interfaces}")
    with ExitStack() as added:
        for address in {*LISTENING, DEAD_V4, DEAD_V6} - {*LOOPBACK}:
            _change_address("add", address)
            added.callback(_change_address, "delete", address)
        yield


def _change_address(action: str, address: str) -> None:
    # Without `nodad` an IPv6 address cannot be bound at once.
    arguments = [f"{address}/128", "nodad"] if is_ipv6(address) else [f"{address}/32"]
    subprocess.run(["ip", "address", action, *arguments, "dev", "lo"], check=True)
