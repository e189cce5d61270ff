"""CPU time per small call with two workers, against one.

Two workers must share a core with the load. One worker that may do so too shows what that costs.
"""

from collections.abc import Iterator, Sequence

from compare import compare_cpu
from contenders import Starter, toolgate_contender
from gateway import start_gateway
from load import http_load
from origin import start_origin
from report import Table
from rig import BenchError, Rig
from workload import CONNECTIONS, SMALL_CALLS, answer_body

LEAST_SHARE = 0.25


def run(rig: Rig, _starters: Sequence[Starter], seconds: float) -> Iterator[Table]:
    origin = start_origin(rig, answer_body())
    pinned = start_gateway(rig, origin, store="pinned")
    one = start_gateway(rig, origin, {"server.workers": 1}, store="one", both_cores=True)
    two = start_gateway(rig, origin, {"server.workers": 2}, store="two", both_cores=True)
    gateways = {
        "one worker, on its own core": pinned,
        "one worker, on both cores": one,
        "two workers, on both cores": two,
    }
    loads = {name: http_load(toolgate_contender(each, origin)) for name, each in gateways.items()}
    caption = f"CPU per call by workers: {CONNECTIONS} connections, {SMALL_CALLS}."
    table = compare_cpu(rig, caption, loads, seconds)

    spent = two.process.thread_cpu_seconds("worker-")
    if len(spent) != 2 or min(spent) <= sum(spent) * LEAST_SHARE:
        raise BenchError(f"two workers did not share the load; their CPU seconds: {spent}")
    shares = " and ".join(f"{own / sum(spent):.0%}" for own in spent)
    yield Table(f"{caption} The two workers' shares were {shares}.", table.columns, table.rows)
