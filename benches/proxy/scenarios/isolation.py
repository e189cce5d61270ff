"""One organisation's latency while another holds its whole in-flight share on a stalled endpoint.

Each turn stalls afresh and ends with answers, so no call meets its timeout or opens the breaker.
"""

from collections.abc import Iterator, Sequence

from compare import latency_rows
from contenders import Starter, toolgate_contender
from gateway import receive, start_gateway
from load import http_load, run_load
from origin import start_origin
from report import Table
from rig import Rig
from stall import open_stalled_endpoint
from workload import answer_body

# The default of `limits.org_in_flight`.
SHARE = 1000
CONNECTIONS = 8
TURN_SECS = 0.5
NEIGHBOUR = "neighbour"
SETTINGS = {"egress.allow_orgs": ["default", NEIGHBOUR], "limits.org_in_flight": SHARE}


def run(rig: Rig, _starters: Sequence[Starter], seconds: float) -> Iterator[Table]:
    endpoint = open_stalled_endpoint(rig)
    origin = start_origin(rig, answer_body())
    gateway = start_gateway(rig, origin, SETTINGS)
    contender = toolgate_contender(gateway, origin)
    endpoint.add_to(gateway, NEIGHBOUR)
    load = http_load(contender, CONNECTIONS)
    run_load(rig, load, TURN_SECS)

    alone, beside = [], []
    for _ in range(max(1, round(seconds / TURN_SECS / 2))):
        alone.append(run_load(rig, load, TURN_SECS))
        with endpoint.holding(contender, [NEIGHBOUR] * SHARE):
            beside.append(run_load(rig, load, TURN_SECS))
            # The share is still full.
            receive(contender.send_call(NEIGHBOUR), 429, "org_in_flight")

    yield Table(
        f"Isolation: one organisation's calls on {CONNECTIONS} connections; medians over turns.",
        ["the other organisation", "calls, all ok", "median µs", "ratio to the idle turn"],
        latency_rows({"idle": alone, f"{SHARE:,} calls stalled": beside}),
    )
