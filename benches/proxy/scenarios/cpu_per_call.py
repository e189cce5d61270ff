"""CPU time per small call, under steady load on warm connections."""

from collections.abc import Iterator, Sequence

from compare import compare_cpu
from contenders import Starter
from load import http_load
from origin import start_origin
from report import Table
from rig import Rig
from workload import CONNECTIONS, SMALL_CALLS, answer_body


def run(rig: Rig, starters: Sequence[Starter], seconds: float) -> Iterator[Table]:
    origin = start_origin(rig, answer_body())
    contenders = [start(rig, origin) for start in starters]
    loads = {contender.process.name: http_load(contender) for contender in contenders}
    yield compare_cpu(
        rig, f"CPU per call: {CONNECTIONS} connections, {SMALL_CALLS}.", loads, seconds
    )
