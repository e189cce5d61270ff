"""A TCP relay that makes an origin on loopback seem far away.

It delays bytes, and holds a new connection's first ones for TCP's handshake too. It has no limit
on bandwidth, no loss and no slow start.
"""

import socket
import threading
import time
from contextlib import suppress
from dataclasses import replace
from queue import SimpleQueue

from origin import Origin
from rig import Rig

ROUND_TRIP_SECS = 0.1


class Relay:
    def __init__(self, rig: Rig, behind: Origin) -> None:
        self._rig, self._behind = rig, behind
        self._listener = rig.cleanup.enter_context(socket.create_server(("127.0.0.1", 0)))
        rig.cleanup.callback(self._listener.shutdown, socket.SHUT_RDWR)
        self.origin = replace(behind, address=f"127.0.0.1:{self._listener.getsockname()[1]}")
        self.connections = 0
        threading.Thread(target=self._accept, daemon=True).start()

    def _accept(self) -> None:
        host, port = self._behind.address.split(":")
        with suppress(OSError):
            while True:
                near, _ = self._listener.accept()
                self.connections += 1
                connected_at = time.monotonic() + ROUND_TRIP_SECS
                far = socket.create_connection((host, int(port)))
                for source, sink in ((near, far), (far, near)):
                    self._rig.cleanup.enter_context(source)
                    source.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
                    _carry(source, sink, connected_at)


def _carry(source: socket.socket, sink: socket.socket, not_before: float) -> None:
    on_the_way: SimpleQueue[tuple[float, bytes]] = SimpleQueue()

    def receive() -> None:
        with suppress(OSError):
            while data := source.recv(1 << 18):
                on_the_way.put((max(time.monotonic(), not_before) + ROUND_TRIP_SECS / 2, data))
        on_the_way.put((0, b""))

    def deliver() -> None:
        with suppress(OSError):
            for due, data in iter(on_the_way.get, (0, b"")):
                time.sleep(max(0, due - time.monotonic()))
                sink.sendall(data)
            sink.shutdown(socket.SHUT_WR)

    for half in (receive, deliver):
        threading.Thread(target=half, daemon=True).start()
