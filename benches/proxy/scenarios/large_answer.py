"""CPU time per call for the longest JSON answer that is not cut."""

from collections.abc import Iterator, Sequence

from compare import compare_cpu
from contenders import Starter
from load import http_load
from origin import start_origin
from report import Table
from rig import Rig
from workload import CONNECTIONS, records_body

# The default of `limits.result_max_bytes`.
ANSWER_BYTES = 16_384


def run(rig: Rig, starters: Sequence[Starter], seconds: float) -> Iterator[Table]:
    origin = start_origin(rig, records_body(ANSWER_BYTES))
    contenders = [start(rig, origin) for start in starters]
    loads = {contender.process.name: http_load(contender) for contender in contenders}
    caption = f"CPU per call: {CONNECTIONS} connections, {ANSWER_BYTES:,} B of JSON records out."
    yield compare_cpu(rig, caption, loads, seconds)
