"""Runs one row: a fresh gateway, B's probes, and A's load beside them."""

import time

from gateway import Gateway, start_gateway
from origin import Origin, start_origin
from rig import BenchError, Rig, open_rig, program
from scenarios.neighbours import healthy
from scenarios.neighbours.client import CONNECTION_ERRORS, new_org
from scenarios.neighbours.neighbour import ORG, Neighbour
from scenarios.neighbours.rows import Row
from scenarios.neighbours.verdict import Verdict
from workload import answer_body

DATA_BYTES = 1 << 30
AFTER_RESTART_SECS = 1


def run_trial(row: Row, seconds: float) -> Verdict:
    with open_rig() as rig:
        origin = start_origin(rig, answer_body())
        gateway = _start(rig, origin, row)
        key = healthy.set_up(gateway, origin)
        a = Neighbour(rig, gateway, new_org(gateway, ORG), seconds)
        verdict = Verdict(a.got)

        with healthy.probing(rig, gateway, key, verdict.samples):
            end = time.monotonic() + seconds
            try:
                row.load(a)
            except (BenchError, *CONNECTION_ERRORS) as error:
                verdict.problems.append(f"A's set-up failed: {error}")
            # What a short load left behind may go on doing harm.
            time.sleep(max(0, end - time.monotonic()))
        verdict.examine(gateway.process)

        if row.then_restart:
            # Killing it treats a gateway that is stuck like one that is not.
            gateway.process.child.kill()
            gateway.process.child.wait()
            try:
                gateway = _start(rig, origin, row)
            except BenchError as error:
                verdict.note_death(f"after a restart, {error}")
            else:
                with healthy.probing(rig, gateway, key, verdict.samples):
                    time.sleep(AFTER_RESTART_SECS)
                verdict.examine(gateway.process)
        return verdict


def _start(rig: Rig, origin: Origin, row: Row) -> Gateway:
    # Every organisation's endpoint is on loopback.
    settings = {"egress.allow_orgs": ["*"], **row.settings}
    limits = [program("prlimit"), f"--data={DATA_BYTES}", "--core=0"]
    return start_gateway(rig, origin, settings, both_cores=True, under=limits)
