"""The attacker's name server. Every record has a TTL of 0, so that each lookup may differ."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import count, pairwise
from socketserver import BaseRequestHandler, UDPServer

import dns.message
import dns.rrset
from dns.flags import AA, RA
from dns.rdatatype import RdataType

from lab.network import is_ipv6

DOMAIN = "lab.test"


class Zone:
    def __init__(self) -> None:
        self.nameserver = ""
        self._numbers = count()
        self._addresses: dict[str, tuple[str, ...]] = {}
        self._once: dict[tuple[str, RdataType], tuple[str, ...]] = {}
        self._aliases: dict[str, str] = {}
        self._answered_alone: set[str] = set()

    def add(self, *addresses: str) -> str:
        """A new name for `addresses`, which are answered in this order."""
        name = self._new_name()
        self.point(name, *addresses)
        return name

    def point(self, name: str, *addresses: str) -> None:
        self._addresses[name] = addresses

    def point_once(self, name: str, *addresses: str) -> None:
        """Overrides the next answer of each address family."""
        self._once[name, RdataType.A] = self._once[name, RdataType.AAAA] = addresses

    def add_chain(self, target: str, *, in_one_answer: bool) -> str:
        """A new name that is three CNAME records away from `target`."""
        names = [self._new_name() for _ in range(3)]
        self._aliases.update(pairwise([*names, target]))
        if not in_one_answer:
            self._answered_alone.update(names)
        return names[0]

    def records(self, name: str, kind: RdataType) -> Iterator[dns.rrset.RRset]:
        if target := self._aliases.get(name):
            yield dns.rrset.from_text(f"{name}.", 0, "IN", "CNAME", f"{target}.")
            if name not in self._answered_alone:
                yield from self.records(target, kind)
            return
        for address in self._once.pop((name, kind), self._addresses.get(name, ())):
            if kind == (RdataType.AAAA if is_ipv6(address) else RdataType.A):
                yield dns.rrset.from_text(f"{name}.", 0, "IN", kind, address)

    def _new_name(self) -> str:
        return f"host-{next(self._numbers)}.{DOMAIN}"


@contextmanager
def run_zone() -> Iterator[Zone]:
    zone = Zone()

    class Handler(BaseRequestHandler):
        def handle(self) -> None:
            packet, udp = self.request
            response = dns.message.make_response(dns.message.from_wire(packet))
            response.flags |= AA | RA
            question = response.question[0]
            name = question.name.to_text(omit_final_dot=True).lower()
            response.answer.extend(zone.records(name, question.rdtype))
            udp.sendto(response.to_wire(), self.client_address)

    with UDPServer(("127.0.0.1", 0), Handler) as server:
        zone.nameserver = f"127.0.0.1:{server.server_address[1]}"
        threading.Thread(target=server.serve_forever, args=(0.05,), daemon=True).start()
        try:
            yield zone
        finally:
            server.shutdown()
