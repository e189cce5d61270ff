"""CPU time per small call, under steady load on warm connections."""

from collections.abc import Sequence

from contenders import Starter
from load import take_turns
from origin import start_origin
from report import Table
from rig import Rig
from workload import answer_body, call_body

CONNECTIONS = 64
CALL_BYTES = 300
ANSWER_BYTES = 256
WARM_UP_SECS_EACH = 0.6


def run(rig: Rig, starters: Sequence[Starter], seconds: float) -> Table:
    origin = start_origin(rig, answer_body(ANSWER_BYTES))
    contenders = [start(rig, origin) for start in starters]
    processes = [contender.process for contender in contenders]
    body = call_body(CALL_BYTES)
    # Fills the pools, so that handshakes are not counted.
    take_turns(rig, contenders, body, CONNECTIONS, WARM_UP_SECS_EACH * len(contenders))

    # Read around the whole run, so that work put off to another's turn is still counted.
    before = [process.cpu_seconds() for process in processes]
    calls = take_turns(rig, contenders, body, CONNECTIONS, seconds)
    micros = [
        (process.cpu_seconds() - start) * 1e6 / count
        for process, start, count in zip(processes, before, calls, strict=True)
    ]

    return Table(
        f"CPU per call: {CONNECTIONS} connections, {CALL_BYTES} B in, {ANSWER_BYTES} B out.",
        ["proxy", "calls, all ok", "µs per call", f"ratio to {processes[0].name}"],
        [
            [process.name, f"{count:,}", f"{cost:.1f}", f"{cost / micros[0]:.2f}"]
            for process, count, cost in zip(processes, calls, micros, strict=True)
        ],
    )
