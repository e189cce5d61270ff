"""Whether organisation B is served while organisation A does its worst within the limits.

Each row is one load of A's, on a fresh gateway that may allocate 1 GiB. The scenario fails if B
suffered in any. NEIGHBOURS_ONLY picks rows by name, as in `NEIGHBOURS_ONLY=cancels,sockets`.
"""

import os
from collections.abc import Iterator, Sequence

from contenders import Starter
from report import Table
from rig import BenchError, Rig
from scenarios.neighbours.rows import ROWS
from scenarios.neighbours.trial import run_trial
from scenarios.neighbours.verdict import COLUMNS


def run(_rig: Rig, _starters: Sequence[Starter], seconds: float) -> Iterator[Table]:
    verdicts = {name: run_trial(ROWS[name], seconds / 3) for name in _chosen_rows()}
    yield Table(
        "Neighbours: organisation B's calls during each of A's loads, on two workers and 1 GiB.",
        ["A's load", *COLUMNS],
        [[name, *verdict.cells()] for name, verdict in verdicts.items()],
    )
    faults = [f"{name}: {fault}" for name, each in verdicts.items() for fault in each.faults()]
    if faults:
        raise BenchError("\n  ".join(["some rows failed:", *faults]))


def _chosen_rows() -> list[str]:
    names = os.environ.get("NEIGHBOURS_ONLY", "").replace(",", " ").split()
    for name in names:
        if name not in ROWS:
            raise BenchError(f"unknown row {name!r}; choose from: {', '.join(ROWS)}")
    return names or list(ROWS)
