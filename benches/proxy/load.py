"""Loads contenders in turns.

A machine's speed can drift twofold within seconds. Short turns give every contender the same
mix of fast and slow moments, which runs made one after another do not.
"""

import math
import re
import secrets
import signal
import time
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from contenders import Contender
from rig import PATIENCE_SECS, Process, Rig, program
from workload import KEY

TURN_SECS = 0.2
_SCRIPT = Path(__file__).resolve().with_name("load.lua")


@dataclass(frozen=True)
class Tally:
    calls: int
    p50_micros: int
    p99_micros: int


def run_load(rig: Rig, contender: Contender, body: str, connections: int, seconds: float) -> Tally:
    """One unbroken turn, as latency needs: wrk would count a pause as many slow answers."""
    wrk = _start_wrk(rig, contender, body, connections, math.ceil(seconds) + PATIENCE_SECS)
    time.sleep(seconds)
    return _finish(wrk)


def take_turns(
    rig: Rig, contenders: Sequence[Contender], body: str, connections: int, seconds: float
) -> list[int]:
    """Gives the number of calls that each contender answered, and fails unless all were ok."""
    rounds = max(1, round(seconds / TURN_SECS / len(contenders)))
    # wrk stops by itself after this long, should nothing tell it to.
    limit_secs = math.ceil(seconds * 2) + PATIENCE_SECS
    loads = []
    for contender in contenders:
        wrk = _start_wrk(rig, contender, body, connections, limit_secs)
        wrk.child.send_signal(signal.SIGSTOP)
        loads.append(wrk)

    for _ in range(rounds - 1):
        for wrk in loads:
            _run_one_turn(wrk)
            wrk.child.send_signal(signal.SIGSTOP)
    calls = []
    for wrk in loads:
        # wrk must be running to take SIGINT on its main thread, so its last turn has no pause.
        _run_one_turn(wrk)
        calls.append(_finish(wrk).calls)
    return calls


def _start_wrk(
    rig: Rig, contender: Contender, body: str, connections: int, limit_secs: int
) -> Process:
    command = [
        *(program("wrk"), "--threads", "1", "--connections", str(connections)),
        *("--duration", str(limit_secs), "--timeout", str(PATIENCE_SECS)),
        *("--script", str(_SCRIPT), f"http://127.0.0.1:{contender.port}/v1/calls"),
        *("--", KEY, body, f"call_{secrets.token_hex(4)}"),
        *(str(contender.ok_status), *contender.ok_marks),
    ]
    return rig.spawn(f"the load on {contender.process.name}", command, rig.load_core)


def _run_one_turn(wrk: Process) -> None:
    wrk.child.send_signal(signal.SIGCONT)
    time.sleep(TURN_SECS)


def _finish(wrk: Process) -> Tally:
    wrk.stop()
    all_ok = r"^tally: ok=([1-9]\d*) bad=0 lost=0 p50=(\d+) p99=(\d+)$"
    tally = re.search(all_ok, wrk.log.read_text(), re.MULTILINE)
    if tally is None:
        raise wrk.failure("did not get ok answers only")
    return Tally(*map(int, tally.groups()))
