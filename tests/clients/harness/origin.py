"""An HTTPS endpoint on loopback that records what it is sent."""

import json
import ssl
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from email.message import Message
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import trustme


@dataclass(frozen=True)
class Received:
    method: str
    path: str
    headers: Message
    body: bytes


@dataclass
class Origin:
    """Gives every request `status` and `answer`: bytes as they are, anything else as JSON.

    An `answer` that is a function is first given the request. An answer waits for `gate`.
    A `silent` origin gives none, and sets `hung_up` once it is left.
    """

    url: str = ""
    status: int = 200
    silent: bool = False
    answer: object = field(default_factory=lambda: {"state": "shipped"})
    received: list[Received] = field(default_factory=list)
    gate: threading.Event = field(default_factory=threading.Event)
    hung_up: threading.Event = field(default_factory=threading.Event)


@contextmanager
def run_origin(ca: trustme.CA) -> Iterator[Origin]:
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    ca.issue_cert("127.0.0.1", "shop.localhost").configure_cert(tls)
    origin = Origin()
    origin.gate.set()
    with ThreadingHTTPServer(("127.0.0.1", 0), _handler_for(origin)) as server:
        # Handshakes happen on each connection's thread, so a silent peer blocks no other.
        server.socket = tls.wrap_socket(
            server.socket, server_side=True, do_handshake_on_connect=False
        )
        origin.url = f"https://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=(0.05,), daemon=True).start()
        try:
            yield origin
        finally:
            origin.gate.set()
            server.shutdown()


def _handler_for(origin: Origin) -> type[BaseHTTPRequestHandler]:
    class Handler(BaseHTTPRequestHandler):
        protocol_version = "HTTP/1.1"
        # Otherwise each answer's body waits 40 ms for its head to be acknowledged.
        disable_nagle_algorithm = True

        def record_and_answer(self) -> None:
            body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
            received = Received(self.command, self.path, self.headers, body)
            origin.received.append(received)
            if origin.silent:
                self.close_connection = True
                with suppress(OSError):
                    self.rfile.read()
                origin.hung_up.set()
                return
            origin.gate.wait()
            answer = origin.answer(received) if callable(origin.answer) else origin.answer
            if not isinstance(answer, bytes):
                answer = json.dumps(answer).encode()
            self.send_response(origin.status)
            self.send_header("Content-Type", "application/json")
            self.send_header("Content-Length", str(len(answer)))
            self.end_headers()
            self.wfile.write(answer)

        do_GET = do_POST = do_PUT = do_PATCH = do_DELETE = record_and_answer  # noqa: N815

    return Handler
