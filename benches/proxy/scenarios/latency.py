"""The time that a small call takes when it is the only one."""

from collections.abc import Iterator, Sequence

from compare import compare_latency
from contenders import Starter
from load import http_load
from origin import start_origin
from report import Table
from rig import Rig
from workload import SMALL_CALLS, answer_body


def run(rig: Rig, starters: Sequence[Starter], seconds: float) -> Iterator[Table]:
    origin = start_origin(rig, answer_body())
    contenders = [start(rig, origin) for start in starters]
    loads = {contender.process.name: http_load(contender, 1) for contender in contenders}
    caption = f"Latency: one connection, {SMALL_CALLS}; medians over turns."
    yield compare_latency(rig, caption, loads, seconds)
