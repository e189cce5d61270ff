"""Organisation B's steady calls, and the polling of /healthz.

It is a process of its own, so that A's threads cannot hold up its clock. It prints a line of JSON
for each probe until SIGINT. Arguments: B's key, the port, the ops port.
"""

import itertools
import json
import secrets
import signal
import sys
import threading
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from functools import partial
from http.client import HTTPConnection

from scenarios.neighbours.client import CONNECTION_ERRORS, TIMEOUT_SECS, Client, Request, call
from scenarios.neighbours.healthy import HEALTH, LARGE, ONCE, SMALL

# Together these keep B under 100 requests a second, the lowest rate limit that a row sets.
PAUSE_SECS = 0.1
POLL_SECS = 0.025
# This outlasts any row, and ends the probes if nobody is left to stop them.
LONGEST_SECS = 7200
SMALL_ARGUMENTS = {"order_id": 1}
LARGE_ARGUMENTS = {"lines": ["x" * 97] * 700}

Probe = Callable[[Client, HTTPConnection], None]


class WrongAnswerError(Exception):
    pass


def expect(status: int, mark: bytes, answer: tuple[int, bytes]) -> None:
    if answer[0] != status or mark not in answer[1]:
        raise WrongAnswerError(answer[0], answer[1][:300].decode(errors="replace"))


def live_call(tool: str, arguments: object, client: Client, connection: HTTPConnection) -> None:
    request = call(tool, arguments, call_id=secrets.token_hex(12))
    expect(200, b'"outcome":"ok"', client.ask(connection, request))


def job(client: Client, connection: HTTPConnection) -> None:
    call_id, deadline = secrets.token_hex(12), time.monotonic() + TIMEOUT_SECS
    request = call(SMALL, SMALL_ARGUMENTS, call_id=call_id, background=True)
    expect(202, b"", client.ask(connection, request))
    while True:
        time.sleep(POLL_SECS)
        status, body = client.ask(connection, Request("GET", f"/v1/calls/{call_id}"))
        waits = status == 200 and json.loads(body)["state"] in ("queued", "running")
        if not waits or time.monotonic() > deadline:
            return expect(200, b'"state":"done"', (status, body))


def health(client: Client, connection: HTTPConnection) -> None:
    expect(200, b"", client.ask(connection, Request("GET", HEALTH)))


def keep_probing(kind: str, probe: Probe, client: Client, stop: threading.Event) -> None:
    with closing(client.connect()) as kept, closing(client.connect()) as new:
        for connection in itertools.cycle((kept, new)):
            start, error = time.monotonic(), None
            try:
                probe(client, connection)
            except (WrongAnswerError, *CONNECTION_ERRORS) as failure:
                error = repr(failure)
                connection.close()
            sample = {"kind": kind, "ms": (time.monotonic() - start) * 1000, "error": error}
            # One write keeps the threads' lines apart.
            sys.stdout.buffer.write(f"{json.dumps(sample)}\n".encode())
            sys.stdout.buffer.flush()
            new.close()
            if stop.wait(PAUSE_SECS):
                return


def main() -> None:
    key, port, ops_port = sys.argv[1:]
    client, stop = Client(int(port), key), threading.Event()
    probes: list[tuple[str, Probe, Client]] = [
        ("small call", partial(live_call, SMALL, SMALL_ARGUMENTS), client),
        ("70 KB call", partial(live_call, LARGE, LARGE_ARGUMENTS), client),
        ("at_most_once call", partial(live_call, ONCE, SMALL_ARGUMENTS), client),
        ("job", job, client),
        (HEALTH, health, Client(int(ops_port), "")),
    ]
    signal.signal(signal.SIGINT, lambda *_: stop.set())
    signal.alarm(LONGEST_SECS)
    with ThreadPoolExecutor(len(probes)) as pool:
        for thread in [pool.submit(keep_probing, *probe, stop) for probe in probes]:
            thread.result()


if __name__ == "__main__":
    main()
