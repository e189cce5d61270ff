"""One organisation's latency while another holds its whole in-flight share on a stalled endpoint.

Each turn stalls afresh and ends with answers, so no call meets its timeout or opens the breaker.
"""

import resource
import socket
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager
from statistics import median

from contenders import Starter, toolgate_contender
from gateway import Gateway, receive, start_gateway
from load import run_load
from origin import start_origin
from report import Table
from rig import PATIENCE_SECS, Rig
from workload import CALL, answer_body, call_body

# The default of `limits.org_in_flight`.
SHARE = 1000
CONNECTIONS = 8
CALL_BYTES = 300
ANSWER_BYTES = 256
TURN_SECS = 0.5
NEIGHBOUR = "neighbour"
SETTINGS = {
    "egress.allow_orgs": ["default", NEIGHBOUR],
    "egress.allow_http": True,
    "limits.org_in_flight": SHARE,
}


def run(rig: Rig, _starters: Sequence[Starter], seconds: float) -> Table:
    # Both ends of every stalled call are sockets of this process.
    _, most_files = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (most_files, most_files))
    endpoint = rig.cleanup.enter_context(socket.create_server(("127.0.0.1", 0)))
    endpoint.settimeout(PATIENCE_SECS)
    origin = start_origin(rig, answer_body(ANSWER_BYTES))
    gateway = start_gateway(rig, origin, SETTINGS)
    contender = toolgate_contender(gateway, origin)
    receive(gateway.send("/v1/orgs", {"id": NEIGHBOUR, "name": NEIGHBOUR}), 201)
    gateway.save_tool(f"http://127.0.0.1:{endpoint.getsockname()[1]}", NEIGHBOUR, timeout_ms=30_000)
    body = call_body(CALL_BYTES)
    run_load(rig, contender, body, CONNECTIONS, TURN_SECS)

    alone, beside = [], []
    for _ in range(max(1, round(seconds / TURN_SECS / 2))):
        alone.append(run_load(rig, contender, body, CONNECTIONS, TURN_SECS))
        with _whole_share_stalled(gateway, endpoint):
            beside.append(run_load(rig, contender, body, CONNECTIONS, TURN_SECS))

    rows = []
    for name, turns in (("idle", alone), (f"{SHARE:,} calls stalled", beside)):
        calls = sum(turn.calls for turn in turns)
        micros = median(turn.p50_micros for turn in turns)
        # Comparing each turn with the one just before it cancels the machine's drift.
        pairs = zip(turns, alone, strict=True)
        ratio = median(turn.p50_micros / idle.p50_micros for turn, idle in pairs)
        rows.append([name, f"{calls:,}", f"{micros:,.0f}", f"{ratio:.2f}"])
    return Table(
        f"Isolation: one organisation's calls on {CONNECTIONS} connections; medians over turns.",
        ["the other organisation", "calls, all ok", "median µs", "ratio to the idle turn"],
        rows,
    )


@contextmanager
def _whole_share_stalled(gateway: Gateway, endpoint: socket.socket) -> Iterator[None]:
    call = {**CALL, "call_id": ""}
    with ExitStack() as sockets:
        stalled = []
        for _ in range(SHARE):
            caller = sockets.enter_context(closing(gateway.send("/v1/calls", call, NEIGHBOUR)))
            try:
                upstream = sockets.enter_context(endpoint.accept()[0])
            except TimeoutError:
                raise gateway.process.failure("did not reach the stalled endpoint") from None
            stalled.append((caller, upstream))
        yield
        # The share is still full, and every call in it still alive.
        receive(gateway.send("/v1/calls", call, NEIGHBOUR), 429, "org_in_flight")
        for caller, upstream in stalled:
            upstream.sendall(b"HTTP/1.1 204 No Content\r\nConnection: close\r\n\r\n")
            receive(caller, 200, '"outcome":"ok"')
