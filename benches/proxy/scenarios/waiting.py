"""Memory per call that waits on a stalled endpoint, each on its own two connections."""

from collections.abc import Iterator, Sequence

from contenders import TOOLGATE_OK, Contender, Starter, nginx_contender
from gateway import start_gateway
from nginx import SOCKETS
from report import Table
from rig import Rig
from stall import open_stalled_endpoint
from workload import org_id

CALLS = 5_000
ORGS = 10


def run(rig: Rig, _starters: Sequence[Starter], _seconds: float) -> Iterator[Table]:
    endpoint = open_stalled_endpoint(rig)
    orgs = [org_id(number) for number in range(ORGS)]
    gateway = start_gateway(rig, endpoint.origin, {"egress.allow_orgs": orgs})
    for org in orgs:
        endpoint.add_to(gateway, org)
    nginx = nginx_contender(rig, endpoint.origin, sockets=2 * CALLS + SOCKETS)

    rows, costs = [], []
    for contender in (nginx, Contender(gateway.process, gateway.port, TOOLGATE_OK)):
        # What only a first call needs is no cost per call.
        with endpoint.holding(contender, orgs):
            pass
        before = contender.process.resident_kib()
        with endpoint.holding(contender, orgs * (CALLS // ORGS)):
            during = contender.process.resident_kib()
        costs.append((during - before) / CALLS)
        figures = (f"{figure:.1f}" for figure in (before / 1024, during / 1024, costs[-1]))
        rows.append([contender.process.name, *figures, f"{costs[-1] / costs[0]:.2f}"])
    yield Table(
        f"Resident memory with {CALLS:,} calls of {ORGS} organisations waiting on a TLS endpoint.",
        ["", "MiB before", "MiB while waiting", "KiB per call", "ratio"],
        rows,
    )
