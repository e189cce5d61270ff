"""The measurements, by their names on the command line. Each has a module of its own."""

from collections.abc import Callable, Sequence

from contenders import Starter
from report import Table
from rig import Rig
from scenarios import cpu_per_call, isolation, jobs

# Takes an empty rig, the contenders to start, and the seconds of load to spend.
Scenario = Callable[[Rig, Sequence[Starter], float], Table]

SCENARIOS: dict[str, Scenario] = {
    "cpu-per-call": cpu_per_call.run,
    "jobs": jobs.run,
    "isolation": isolation.run,
}
