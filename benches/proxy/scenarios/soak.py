"""Memory through ten minutes of unbroken load, whatever `--seconds` says."""

import time
from collections.abc import Iterator, Sequence

from contenders import Starter, toolgate_contender
from gateway import start_gateway
from load import finish_load, http_load, start_load
from origin import start_origin
from report import Table
from rig import Rig
from workload import CONNECTIONS, SMALL_CALLS, answer_body

MINUTES = 10
MINUTE_SECS = 60


def run(rig: Rig, _starters: Sequence[Starter], _seconds: float) -> Iterator[Table]:
    origin = start_origin(rig, answer_body())
    gateway = start_gateway(rig, origin)
    load = http_load(toolgate_contender(gateway, origin))

    def row(minute: int) -> list[str]:
        calls = gateway.metric('calls_total{kind="webhook",outcome="ok"}')
        return [str(minute), f"{calls:,.0f}", f"{gateway.process.resident_kib() / 1024:.1f}"]

    rows = [row(0)]
    client = start_load(rig, load, MINUTES * MINUTE_SECS)
    for minute in range(1, MINUTES + 1):
        time.sleep(MINUTE_SECS)
        rows.append(row(minute))
    finish_load(client)
    yield Table(
        f"Memory under load: {CONNECTIONS} connections, {SMALL_CALLS}, unique call ids.",
        ["minute", "calls so far, all ok", "resident MiB"],
        rows,
    )
