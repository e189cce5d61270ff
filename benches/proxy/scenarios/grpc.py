"""CPU time per small call over gRPC, against the same call over HTTP."""

from collections.abc import Iterator, Sequence

from compare import compare_cpu
from contenders import Starter, toolgate_contender
from gateway import start_gateway
from load import grpc_load, http_load
from origin import start_origin
from report import Table
from rig import Rig
from workload import CONNECTIONS, SMALL_CALLS, answer_body


def run(rig: Rig, _starters: Sequence[Starter], seconds: float) -> Iterator[Table]:
    origin = start_origin(rig, answer_body())
    http, apart, together = (
        toolgate_contender(start_gateway(rig, origin, store=store), origin)
        for store in ("http", "apart", "together")
    )
    loads = {
        f"HTTP, {CONNECTIONS} connections": http_load(http),
        f"gRPC, {CONNECTIONS} connections": grpc_load(apart, CONNECTIONS, 1),
        f"gRPC, {CONNECTIONS} streams on one connection": grpc_load(together, 1, CONNECTIONS),
    }
    yield compare_cpu(rig, f"CPU per call by protocol: {SMALL_CALLS}.", loads, seconds)
