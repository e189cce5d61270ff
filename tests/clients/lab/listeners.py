"""HTTPS on port 443 of each address, counting TCP connections even if they never send a byte."""

import json
import select
import socket
import ssl
import threading
from collections import Counter
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from http.server import BaseHTTPRequestHandler
from urllib.parse import parse_qsl, urlencode, urlsplit

import trustme

from lab.network import LISTENING, is_ipv6
from lab.replies import reply_to
from lab.zone import DOMAIN


def redirecting(url: str, status: int, location: str) -> str:
    """A URL at which the listener behind `url` redirects."""
    return f"{url}?{urlencode({'status': status, 'location': location})}"


class Listeners:
    def __init__(self, sockets: dict[socket.socket, str], tls: ssl.SSLContext) -> None:
        self._sockets = sockets
        self._tls = tls
        self._counts: Counter[str] = Counter()
        self._lock = threading.Lock()

    def take_counts(self) -> Counter[str]:
        """Connections by address since the last time, with those still in the kernel's queue."""
        with self._lock:
            self._accept_waiting()
            counts, self._counts = self._counts, Counter()
        return counts

    def serve_until(self, stopped: threading.Event) -> None:
        while not stopped.is_set():
            select.select(self._sockets, [], [], 0.05)
            with self._lock:
                self._accept_waiting()

    def _accept_waiting(self) -> None:
        while ready := select.select(self._sockets, [], [], 0)[0]:
            for listener in ready:
                connection, peer = listener.accept()
                self._counts[self._sockets[listener]] += 1
                threading.Thread(target=self._answer, args=(connection, peer), daemon=True).start()

    def _answer(self, connection: socket.socket, peer: tuple[str, int]) -> None:
        with suppress(OSError), self._tls.wrap_socket(connection, server_side=True) as stream:
            _Handler(stream, peer, None)  # type: ignore[arg-type]


class _Handler(BaseHTTPRequestHandler):
    """Closes after one answer, so that no pooled connection spares the gateway a lookup."""

    disable_nagle_algorithm = True

    def do_POST(self) -> None:
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        query = dict(parse_qsl(urlsplit(self.path).query))
        request = json.loads(body) if b'"jsonrpc"' in body else {}
        reply = reply_to(f"https://{self.headers['Host']}", self.path, request)
        self.send_response_only(int(query.get("status", reply.status)))
        if "location" in query:
            self.send_header("Location", query["location"])
        if reply.challenge:
            self.send_header("WWW-Authenticate", reply.challenge)
        answer = json.dumps(reply.body).encode()
        self.send_header("Connection", "close")
        self.send_header("Content-Length", str(len(answer)))
        self.end_headers()
        self.wfile.write(answer)

    def do_GET(self) -> None:
        self.do_POST()


@contextmanager
def run_listeners(ca: trustme.CA) -> Iterator[Listeners]:
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    ca.issue_cert(f"*.{DOMAIN}", *LISTENING).configure_cert(tls)
    with ExitStack() as stack:
        sockets = {stack.enter_context(_listen(address)): address for address in LISTENING}
        listeners, stopped = Listeners(sockets, tls), threading.Event()
        thread = threading.Thread(target=listeners.serve_until, args=(stopped,), daemon=True)
        thread.start()
        stack.callback(thread.join)
        stack.callback(stopped.set)
        yield listeners


def _listen(address: str) -> socket.socket:
    family = socket.AF_INET6 if is_ipv6(address) else socket.AF_INET
    return socket.create_server((address, 443), family=family)
