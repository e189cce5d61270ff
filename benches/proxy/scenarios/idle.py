"""Memory at rest, with one tool that has been called once."""

import time
from collections.abc import Iterator, Sequence

from contenders import Starter
from origin import start_origin
from report import Table
from rig import Rig
from workload import answer_body

# Long enough for the call log to be written.
REST_SECS = 2


def run(rig: Rig, starters: Sequence[Starter], _seconds: float) -> Iterator[Table]:
    origin = start_origin(rig, answer_body())
    contenders = [start(rig, origin) for start in starters]
    for contender in contenders:
        contender.call()
    time.sleep(REST_SECS)
    yield Table(
        "Idle memory: one worker, after one call.",
        ["", "resident MiB"],
        [[each.process.name, f"{each.process.resident_kib() / 1024:.1f}"] for each in contenders],
    )
