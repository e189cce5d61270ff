"""CPU time per call beside another build of Toolgate, which TOOLGATE_BASELINE_BIN names."""

import os
import random
from collections.abc import Callable, Iterator, Sequence
from math import sqrt
from pathlib import Path
from statistics import mean, stdev

from compare import measure_cpu
from contenders import Contender, Starter, toolgate_contender
from gateway import start_gateway
from load import Load, grpc_load, http_load
from origin import start_origin
from report import Table
from rig import BenchError, Rig, open_rig
from scenarios.large_answer import ANSWER_BYTES
from workload import CONNECTIONS, answer_body, records_body

ROUND_SECS = 4


def run(_rig: Rig, _starters: Sequence[Starter], seconds: float) -> Iterator[Table]:
    baseline = Path(os.environ.get("TOOLGATE_BASELINE_BIN", ""))
    if not baseline.is_file():
        raise BenchError("set TOOLGATE_BASELINE_BIN to the binary to compare with")
    cases: dict[str, tuple[str, Callable[[Contender], Load]]] = {
        "Small, HTTP": (answer_body(), http_load),
        "Small, gRPC": (answer_body(), lambda gateway: grpc_load(gateway, 1, CONNECTIONS)),
        f"{ANSWER_BYTES:,} B out, HTTP": (records_body(ANSWER_BYTES), http_load),
    }
    rounds = max(2, round(seconds / ROUND_SECS))
    rows = []
    for name, (answer, load) in cases.items():
        pairs = [_one_round(baseline, answer, load) for _ in range(rounds)]
        ratios = [ours / theirs for theirs, ours in pairs]
        micros = [f"{mean(side):.1f}" for side in zip(*pairs, strict=True)]
        rows.append([name, *micros, f"{mean(ratios):.3f} ± {stdev(ratios) / sqrt(rounds):.3f}"])
    caption = f"CPU per call beside the baseline: means of {rounds} rounds, ± the standard error."
    yield Table(caption, ["", "baseline µs", "this build µs", "ratio"], rows)


def _one_round(
    baseline: Path, answer: str, load: Callable[[Contender], Load]
) -> tuple[float, float]:
    """Starts both afresh and in any order, since a process's memory layout moves its cost too."""
    binaries = {"baseline": baseline, "ours": None}
    order = random.sample(list(binaries), len(binaries))
    with open_rig() as rig:
        origin = start_origin(rig, answer)
        gateways = [start_gateway(rig, origin, store=name, binary=binaries[name]) for name in order]
        loads = [load(toolgate_contender(gateway, origin)) for gateway in gateways]
        _, micros = measure_cpu(rig, loads, ROUND_SECS)
    return micros[order.index("baseline")], micros[order.index("ours")]
