"""Loads contenders in turns.

A machine's speed can drift twofold within seconds. Short turns give every contender the same
mix of fast and slow moments, which runs made one after another do not.
"""

import math
import re
import secrets
import signal
import sys
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

from contenders import Contender
from rig import PATIENCE_SECS, Process, Rig, program
from workload import CONNECTIONS, KEY, call_body

TURN_SECS = 0.2
_FOLDER = Path(__file__).resolve().parent


@dataclass(frozen=True)
class Load:
    target: Process
    # Takes a prefix for call ids, and the seconds after which to stop unasked.
    command: Callable[[str, int], list[str]]


@dataclass(frozen=True)
class Tally:
    calls: int
    # The gRPC client times nothing.
    p50_micros: int = 0
    p99_micros: int = 0


def http_load(
    contender: Contender,
    connections: int = CONNECTIONS,
    body: str | None = None,
    *,
    orgs: int = 0,
    tools_each: int = 0,
    end_users: int = 0,
    path: str = "/v1/calls",
    headers: Sequence[str] = (),
) -> Load:
    """With `orgs`, each call goes to a random tool, and `body` must name the first.

    With `end_users` instead, calls are for each in turn, and `body` must name the first of those.
    """
    return Load(
        contender.process,
        lambda id_prefix, limit_secs: [
            *(program("wrk"), "--threads", "1", "--connections", str(connections)),
            *("--duration", str(limit_secs), "--timeout", str(PATIENCE_SECS)),
            *("--script", str(_FOLDER / "load.lua"), f"http://127.0.0.1:{contender.port}{path}"),
            *(f"--header={header}" for header in headers),
            *(
                "--",
                KEY,
                body or call_body(),
                id_prefix,
                str(orgs),
                str(tools_each),
                str(end_users),
            ),
            *(str(contender.ok_status), *contender.ok_marks),
        ],
    )


def grpc_load(contender: Contender, connections: int, streams_each: int) -> Load:
    return Load(
        contender.process,
        lambda id_prefix, limit_secs: [
            *(sys.executable, "-B", "-S", str(_FOLDER / "grpc_client.py"), KEY, id_prefix),
            *map(str, (contender.port, connections, streams_each, limit_secs)),
        ],
    )


def run_load(rig: Rig, load: Load, seconds: float) -> Tally:
    """One unbroken turn, as latency needs: wrk would count a pause as many slow answers."""
    client = start_load(rig, load, seconds)
    time.sleep(seconds)
    return finish_load(client)


def take_turns(rig: Rig, loads: Sequence[Load], seconds: float) -> list[int]:
    """Gives the number of calls answered under each load, and fails unless all were ok."""
    rounds = max(1, round(seconds / TURN_SECS / len(loads)))
    clients = []
    for load in loads:
        client = start_load(rig, load, seconds)
        client.child.send_signal(signal.SIGSTOP)
        clients.append(client)

    for _ in range(rounds - 1):
        for client in clients:
            _run_one_turn(client)
            client.child.send_signal(signal.SIGSTOP)
    calls = []
    for client in clients:
        # wrk must be running to take SIGINT on its main thread, so its last turn has no pause.
        _run_one_turn(client)
        calls.append(finish_load(client).calls)
    return calls


def start_load(rig: Rig, load: Load, seconds: float) -> Process:
    """Runs until `finish_load`, or else until well after `seconds`."""
    command = load.command(f"call_{secrets.token_hex(4)}", math.ceil(seconds * 2) + PATIENCE_SECS)
    return rig.spawn(f"the load on {load.target.name}", command, rig.load_core)


def finish_load(client: Process) -> Tally:
    client.stop()
    all_ok = r"^tally: ok=([1-9]\d*) bad=0 lost=0(?: p50=(\d+) p99=(\d+))?$"
    tally = re.search(all_ok, client.log.read_text(), re.MULTILINE)
    if tally is None:
        raise client.failure("did not get ok answers only")
    return Tally(*(int(figure) for figure in tally.groups() if figure))


def _run_one_turn(client: Process) -> None:
    client.child.send_signal(signal.SIGCONT)
    time.sleep(TURN_SECS)
