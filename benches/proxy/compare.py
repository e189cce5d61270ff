"""CPU and latency under several loads, by their names in the table. The first is the baseline."""

import random
from collections.abc import Callable, Mapping, Sequence
from math import sqrt
from statistics import mean, median, stdev

from load import Load, Tally, run_load, take_turns
from report import Table
from rig import Rig

WARM_UP_SECS_EACH = 0.6
LATENCY_TURN_SECS = 0.25
ROUND_SECS = 6


def measure_cpu(rig: Rig, loads: Sequence[Load], seconds: float) -> tuple[list[int], list[float]]:
    """Calls and µs per call. Each load needs a target of its own, whose whole CPU time it bears."""
    # Fills the pools, so that handshakes are not counted.
    take_turns(rig, loads, WARM_UP_SECS_EACH * len(loads))

    # Read around the whole run, so that work put off to another's turn is still counted.
    before = [load.target.cpu_seconds() for load in loads]
    calls = take_turns(rig, loads, seconds)
    return calls, [
        (load.target.cpu_seconds() - start) * 1e6 / count
        for load, start, count in zip(loads, before, calls, strict=True)
    ]


def compare_cpu(rig: Rig, caption: str, loads: Mapping[str, Load], seconds: float) -> Table:
    calls, micros = measure_cpu(rig, list(loads.values()), seconds)
    return Table(
        caption,
        ["", "calls, all ok", "µs per call", "ratio"],
        [
            [name, f"{count:,}", f"{cost:.1f}", f"{cost / micros[0]:.2f}"]
            for name, count, cost in zip(loads, calls, micros, strict=True)
        ],
    )


def compare_cpu_in_rounds(
    rig: Rig,
    caption: str,
    cases: Mapping[str, Callable[[], Load]],
    seconds: float,
    round_secs: float = ROUND_SECS,
) -> Table:
    """For small differences. Each case starts a target of its own, once in each round."""
    rounds = max(2, round(seconds / round_secs))
    micros: dict[str, list[float]] = {name: [] for name in cases}
    for _ in range(rounds):
        # Each starts afresh and in any order, since a process's memory layout moves its cost too.
        order = random.sample(list(cases), len(cases))
        loads = [cases[name]() for name in order]
        _, costs = measure_cpu(rig, loads, seconds / rounds)
        for name, load, cost in zip(order, loads, costs, strict=True):
            micros[name].append(cost)
            load.target.stop()

    plain, rows = next(iter(micros.values())), []
    for name, own in micros.items():
        ratios = [cost / base for cost, base in zip(own, plain, strict=True)]
        ratio = f"{mean(ratios):.3f} ± {stdev(ratios) / sqrt(rounds):.3f}"
        rows.append([name, f"{mean(own):.1f}", "1" if own is plain else ratio])
    caption += f" Means of {rounds} rounds, ± the standard error."
    return Table(caption, ["", "µs per call", "ratio"], rows)


def compare_latency(rig: Rig, caption: str, loads: Mapping[str, Load], seconds: float) -> Table:
    for load in loads.values():
        run_load(rig, load, WARM_UP_SECS_EACH)
    turns: dict[str, list[Tally]] = {name: [] for name in loads}
    for _ in range(max(1, round(seconds / LATENCY_TURN_SECS / len(loads)))):
        for name, load in loads.items():
            turns[name].append(run_load(rig, load, LATENCY_TURN_SECS))
    return Table(caption, ["", "calls, all ok", "median µs", "ratio"], latency_rows(turns))


def latency_rows(turns: Mapping[str, Sequence[Tally]]) -> list[list[str]]:
    baseline = next(iter(turns.values()))
    rows = []
    for name, own in turns.items():
        calls = sum(turn.calls for turn in own)
        micros = median(turn.p50_micros for turn in own)
        # Comparing each turn with the baseline's of the same round cancels the machine's drift.
        pairs = zip(own, baseline, strict=True)
        ratio = median(turn.p50_micros / base.p50_micros for turn, base in pairs)
        rows.append([name, f"{calls:,}", f"{micros:,.0f}", f"{ratio:.2f}"])
    return rows
