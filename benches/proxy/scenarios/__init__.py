"""The measurements, by their names on the command line. Each has a module of its own."""

from collections.abc import Callable, Iterator, Sequence

from contenders import Starter
from report import Table
from rig import Rig
from scenarios import (
    baseline,
    cold,
    console,
    cpu_per_call,
    grants,
    grpc,
    idle,
    importing,
    isolation,
    jobs,
    large_answer,
    latency,
    many_tools,
    mcp,
    neighbours,
    network,
    remote_mcp,
    rules,
    soak,
    stats,
    two_workers,
    waiting,
)

# Takes an empty rig, the contenders to start, and the seconds of load to spend.
Scenario = Callable[[Rig, Sequence[Starter], float], Iterator[Table]]

DEFAULT_SCENARIOS: dict[str, Scenario] = {
    "network": network.run,
    "cpu-per-call": cpu_per_call.run,
    "grpc": grpc.run,
    "mcp": mcp.run,
    "latency": latency.run,
    "large-answer": large_answer.run,
    "waiting": waiting.run,
    "idle": idle.run,
    "many-tools": many_tools.run,
    "grants": grants.run,
    "rules": rules.run,
    "two-workers": two_workers.run,
    "cold": cold.run,
    "jobs": jobs.run,
    "isolation": isolation.run,
}
SCENARIOS: dict[str, Scenario] = {
    **DEFAULT_SCENARIOS,
    "soak": soak.run,
    "baseline": baseline.run,
    "import": importing.run,
    "neighbours": neighbours.run,
    "remote-mcp": remote_mcp.run,
    "console": console.run,
    "stats": stats.run,
}
