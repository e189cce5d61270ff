"""Organisation A: sends load, and tallies whatever comes back, refusals included."""

import re
import socket
import threading
import time
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from dataclasses import dataclass, field
from http.client import HTTPConnection
from itertools import repeat
from typing import TypeVar

from gateway import Gateway
from origin import Origin, start_origin
from rig import Rig
from scenarios.neighbours.client import CONNECTION_ERRORS, TIMEOUT_SECS, Client, Request
from workload import answer_body

ORG = "a"
MOST_REQUESTS = 200_000
_OUTCOME = re.compile(rb'"outcome":"(\w+)"')

Item = TypeVar("Item")


@dataclass(frozen=True)
class Neighbour:
    rig: Rig
    gateway: Gateway
    client: Client
    seconds: float
    got: Counter[str] = field(default_factory=Counter)
    _counting: threading.Lock = field(default_factory=threading.Lock)

    def start_endpoint(self, directives: str = "") -> Origin:
        """A has an nginx of its own, so that B's calls never wait behind A's there."""
        return start_origin(self.rig, answer_body(), f"client_max_body_size 0; {directives}")

    def start_hung_endpoint(self) -> str:
        """Gives the URL of a port that takes connections and never says a word."""
        listener = socket.create_server(("127.0.0.1", 0), backlog=1024)
        return f"https://127.0.0.1:{self.rig.cleanup.enter_context(listener).getsockname()[1]}/"

    def count(self, label: str) -> str:
        with self._counting:
            self.got[label] += 1
        return label

    def ask(self, request: Request, client: Client | None = None) -> str | None:
        """Sends one request on a new connection, and gives its answer's label, if one came."""
        client = client or self.client
        with closing(client.connect()) as connection:
            return self._ask_on(connection, request, client)

    def keep_asking(self, request: Request, connections: int) -> None:
        self.ask_all(repeat(request, MOST_REQUESTS), connections, self.seconds)

    def ask_all(self, requests: Iterable[Request], connections: int, seconds: float) -> None:
        """Shares `requests` among kept connections, until they or the `seconds` run out."""
        self.share(
            requests,
            lambda connection, request: self._ask_on(connection, request, self.client),
            connections,
            seconds,
        )

    def ask_at_once(self, requests: Iterable[tuple[HTTPConnection, Request]]) -> None:
        """Sends every request before it reads any answer, so thousands need only one thread."""
        waiting = []
        for connection, request in requests:
            with self._tallying_loss(connection):
                self.client.send(connection, request)
                waiting.append(connection)
        deadline = time.monotonic() + TIMEOUT_SECS
        for connection in waiting:
            with self._tallying_loss(connection):
                connection.sock.settimeout(max(0.001, deadline - time.monotonic()))
                response = connection.getresponse()
                self.count(_label(response.status, response.read()))

    def share(
        self,
        items: Iterable[Item],
        work: Callable[[HTTPConnection, Item], object],
        threads: int,
        seconds: float,
    ) -> None:
        """Does `work` for each item, on threads that have a connection each."""
        remaining, taking, stop = iter(items), threading.Lock(), threading.Event()
        deadline = time.monotonic() + seconds

        def take_items() -> None:
            with closing(self.client.connect()) as connection:
                while time.monotonic() < deadline and self._gateway_lives() and not stop.is_set():
                    with taking:
                        item = next(remaining, None)
                    if item is None:
                        return
                    work(connection, item)

        with ThreadPoolExecutor(threads) as pool:
            try:
                for thread in [pool.submit(take_items) for _ in range(threads)]:
                    thread.result()
            finally:
                stop.set()

    def _gateway_lives(self) -> bool:
        return self.gateway.process.child.poll() is None

    def _ask_on(self, connection: HTTPConnection, request: Request, client: Client) -> str | None:
        with self._tallying_loss(connection):
            return self.count(_label(*client.ask(connection, request)))
        return None

    @contextmanager
    def _tallying_loss(self, connection: HTTPConnection) -> Iterator[None]:
        try:
            yield
        except CONNECTION_ERRORS as error:
            connection.close()
            self.count("no answer" if isinstance(error, TimeoutError) else "closed")


def _label(status: int, body: bytes) -> str:
    """A 200 alone says little, since failed calls and MCP's refusals have that status too."""
    head = body[:200]
    if outcome := _OUTCOME.search(head):
        return outcome[1].decode()
    return "MCP error" if status == 200 and b'"error":{' in head else str(status)
