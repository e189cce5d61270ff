"""Background jobs accepted and delivered per second on SQLite, behind a short and a long queue."""

import sqlite3
import time
from collections.abc import Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path

from contenders import Contender, Starter
from gateway import Gateway, receive, start_gateway
from load import http_load, run_load
from origin import Origin, start_origin
from report import Table
from rig import Rig
from workload import CALL, CONNECTIONS, answer_body, call_body

WAITING = (5_000, 500_000)
TURN_SECS = 3
WARM_UP_SECS = 1
SETTINGS = {"background.org_backlog": 1_000_000, "background.retry_schedule_secs": [36_000]}
DELIVERED = 'jobs_ended_total{state="done"}'


@dataclass(frozen=True)
class Turn:
    jobs: float
    delivered_under_load: float
    load_secs: float
    total_secs: float


def run(rig: Rig, _starters: Sequence[Starter], seconds: float) -> Iterator[Table]:
    origin = start_origin(rig, answer_body())
    gateways = {waiting: _start_with_queue(rig, origin, waiting) for waiting in WAITING}
    for waiting, gateway in gateways.items():
        _take_turn(rig, gateway, waiting, WARM_UP_SECS)

    rounds = max(1, round(seconds / TURN_SECS / len(WAITING)))
    turns: dict[int, list[Turn]] = {waiting: [] for waiting in WAITING}
    for _ in range(rounds):
        for waiting, gateway in gateways.items():
            turns[waiting].append(_take_turn(rig, gateway, waiting, seconds / rounds / len(turns)))

    rows, rates = [], []
    for waiting, own in turns.items():
        jobs, load_secs = sum(turn.jobs for turn in own), sum(turn.load_secs for turn in own)
        delivered = sum(turn.delivered_under_load for turn in own)
        rates.append(jobs / sum(turn.total_secs for turn in own))
        figures = (waiting, jobs, jobs / load_secs, delivered / load_secs, rates[-1])
        rows.append([*(f"{figure:,.0f}" for figure in figures), f"{rates[-1] / rates[0]:.2f}"])
    yield Table(
        f"Background jobs on SQLite: {CONNECTIONS} connections, two cores shared with the load. "
        "The overall rate includes the time to deliver what the load left behind.",
        [
            *("jobs waiting", "jobs delivered", "accepted/s under load", "delivered/s under load"),
            *("overall jobs/s", "ratio"),
        ],
        rows,
    )


def _take_turn(rig: Rig, gateway: Gateway, waiting: int, seconds: float) -> Turn:
    """Ends when the queue is as long as it began, so that a growing backlog lowers the rate."""
    contender = Contender(gateway.process, gateway.port, ('"state":"queued"',), ok_status=202)
    body = call_body(background=True)
    before, start = gateway.metric(DELIVERED), time.monotonic()
    accepted = run_load(rig, http_load(contender, body=body), seconds).calls
    under_load, load_secs = gateway.metric(DELIVERED) - before, time.monotonic() - start
    gateway.process.wait_until(
        lambda: (
            gateway.metric(DELIVERED) - before >= accepted
            and gateway.metric("queue_depth") == waiting
        ),
        "did not deliver all that it accepted",
        patience_secs=seconds * 20,
    )
    return Turn(gateway.metric(DELIVERED) - before, under_load, load_secs, time.monotonic() - start)


def _start_with_queue(rig: Rig, origin: Origin, waiting: int) -> Gateway:
    """Queues one job whose first attempt gets a 503, then restarts on copies of it."""
    store = f"waiting-{waiting}"
    gateway = start_gateway(rig, origin, SETTINGS, store=store)
    gateway.save_tool(origin.url)
    gateway.save_tool(f"https://{origin.address}/unavailable", name="unavailable")
    receive(gateway.send("/v1/calls", {**CALL, "tool": "unavailable", "background": True}), 202)
    failed = 'calls_total{kind="webhook",outcome="http_error"}'
    gateway.process.wait_until(lambda: gateway.metric(failed) == 1, "did not attempt the job")
    gateway.process.stop()
    _multiply_job(gateway.database, waiting)

    gateway = start_gateway(rig, origin, SETTINGS, store=store, both_cores=True)
    gateway.process.wait_until(lambda: gateway.metric("queue_depth") == waiting, "lost its queue")
    return gateway


def _multiply_job(database: Path, total: int) -> None:
    # Ids are as random as real ones, so that new jobs land all over the index.
    changed = {"id": "lower(hex(randomblob(length(id) / 2)))", "due_at": "due_at + n"}
    with closing(sqlite3.connect(database)) as db, db:
        db.execute("PRAGMA cache_size = -200000")
        columns = [name for (name,) in db.execute("SELECT name FROM pragma_table_info('calls')")]
        db.execute(
            f"""
            WITH RECURSIVE copies (n) AS (SELECT 2 UNION ALL SELECT n + 1 FROM copies WHERE n < ?)
            INSERT INTO calls SELECT {", ".join(changed.get(name, name) for name in columns)}
            FROM calls, copies WHERE state = 'queued'
            """,
            (total,),
        )
        db.execute("UPDATE backlogs SET jobs = (SELECT count(*) FROM calls)")
