"""A TLS endpoint that takes calls, and answers only when told to."""

import socket
import ssl
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing, contextmanager, suppress
from dataclasses import dataclass
from http.client import HTTPConnection

from contenders import Contender
from gateway import Gateway
from origin import Origin, issue_certificates
from rig import PATIENCE_SECS, Rig
from workload import ANSWER_BYTES, answer_body

LONGEST_TIMEOUT_MS = 30_000
# One at a time, thousands of handshakes can outlast the first call's timeout.
HANDSHAKES_AT_ONCE = 4
_ANSWER = (
    "HTTP/1.1 200 OK\r\nConnection: close\r\nContent-Type: application/json\r\n"
    f"Content-Length: {ANSWER_BYTES}\r\n\r\n{answer_body()}"
).encode()


@dataclass(frozen=True)
class StalledEndpoint:
    origin: Origin
    listener: socket.socket
    tls: ssl.SSLContext

    def add_to(self, gateway: Gateway, org: str) -> None:
        """Saves a new organisation, whose tool calls this endpoint."""
        gateway.save_org(org)
        gateway.save_tool(self.origin.url, org, timeout_ms=LONGEST_TIMEOUT_MS)

    @contextmanager
    def holding(self, contender: Contender, orgs: Sequence[str]) -> Iterator[None]:
        """Holds one call for each of `orgs`. All must end ok, which shows that none gave up."""
        with ExitStack() as sockets:

            def stall(org: str) -> tuple[HTTPConnection, ssl.SSLSocket]:
                caller = sockets.enter_context(closing(contender.send_call(org)))
                return caller, sockets.enter_context(self._take_call())

            try:
                with ThreadPoolExecutor(HANDSHAKES_AT_ONCE) as threads:
                    held = list(threads.map(stall, orgs))
            except OSError as error:
                failure = f"did not reach the stalled endpoint ({error})"
                raise contender.process.failure(failure) from None
            yield
            # A thread may have taken another's call, so all are answered before any is read.
            for _, upstream in held:
                # If the contender has hung up, its answer says why.
                with suppress(OSError):
                    upstream.sendall(_ANSWER)
            for caller, _ in held:
                contender.receive_ok(caller)

    def _take_call(self) -> ssl.SSLSocket:
        tcp, _ = self.listener.accept()
        tcp.settimeout(PATIENCE_SECS)
        tcp.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        upstream = self.tls.wrap_socket(tcp, server_side=True)
        # Once the request arrives, the contender has nothing left to do but wait.
        upstream.recv(4096)
        return upstream


def open_stalled_endpoint(rig: Rig) -> StalledEndpoint:
    ca_file = issue_certificates(rig)
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(rig.folder / "origin.pem", rig.folder / "origin.key")
    listener = rig.cleanup.enter_context(socket.create_server(("127.0.0.1", 0)))
    listener.settimeout(PATIENCE_SECS)
    return StalledEndpoint(Origin(f"127.0.0.1:{listener.getsockname()[1]}", ca_file), listener, tls)
