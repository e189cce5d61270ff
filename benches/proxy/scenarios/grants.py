"""CPU time per call with a cached grant, and start-up time and memory with many stored grants.

TOOLGATE_BENCH_GRANTS sets how many are stored, for a quick run. The million take 1 GB of disk.
"""

import os
import random
import secrets
import sqlite3
import tempfile
import time
from collections.abc import Iterator, Sequence
from contextlib import closing
from functools import partial
from pathlib import Path
from statistics import median

from compare import WARM_UP_SECS_EACH, compare_cpu_in_rounds
from contenders import TOOLGATE_OK, Contender, Starter, toolgate_contender
from gateway import copy_store, start_gateway
from load import Load, http_load, run_load
from origin import Origin, start_origin
from report import Table
from rig import BenchError, Rig
from scenarios.idle import REST_SECS
from workload import CONNECTIONS, SMALL_CALLS, answer_body, call_body, end_user_id

FEW, STORED = 10, 1_000_000
# Their tokens fit in the default of `limits.org_grant_cache_bytes`.
CALLED = 10_000
ACCESS_TOKEN_CHARS, REFRESH_TOKEN_CHARS = 400, 64
TARGET = 1.1
INTEGRATION = "shop"


def run(rig: Rig, _starters: Sequence[Starter], seconds: float) -> Iterator[Table]:
    stored = os.environ.get("TOOLGATE_BENCH_GRANTS", str(STORED))
    if not stored.isdecimal() or int(stored) < FEW * STORED // CALLED:
        raise BenchError(f"TOOLGATE_BENCH_GRANTS must be {FEW * STORED // CALLED} or more")
    called = min(CALLED, int(stored) * CALLED // STORED)
    origin = start_origin(rig, answer_body())
    few, all_called = _fill_stores(rig, origin, called)
    yield _compare_calls(rig, origin, all_called, called, seconds)
    yield _compare_starts(rig, origin, few, int(stored), seconds)


def _compare_calls(rig: Rig, origin: Origin, store: Path, called: int, seconds: float) -> Table:
    warm = partial(_warm_load, rig, origin)
    cases = {
        "no integration or auth": partial(warm, None, called),
        "a cached grant, one end user": partial(warm, store, 1),
        f"a cached grant, {called:,} end users in turn": partial(warm, store, called),
    }
    caption = (
        f"CPU per call with a grant: {CONNECTIONS} connections, {SMALL_CALLS}, "
        f"{ACCESS_TOKEN_CHARS} B tokens. The target is a ratio of at most {TARGET}."
    )
    return compare_cpu_in_rounds(rig, caption, cases, seconds)


def _warm_load(rig: Rig, origin: Origin, store: Path | None, end_users: int) -> Load:
    """Starts a gateway on a copy of `store`, or else with a plain tool, and fills its cache."""
    name = f"calls-{secrets.token_hex(4)}"
    if store:
        contender = _start(rig, origin, copy_store(store, rig.folder / f"{name}.db"))
    else:
        contender = toolgate_contender(start_gateway(rig, origin, store=name), origin)
    load = http_load(contender, body=call_body(end_user_id=end_user_id(0)), end_users=end_users)
    # Every run begins with the first end user, so a single one must get through them all.
    seconds = WARM_UP_SECS_EACH
    while run_load(rig, load, seconds).calls < end_users + CONNECTIONS:
        seconds *= 2
    return load


def _compare_starts(rig: Rig, origin: Origin, few: Path, stored: int, seconds: float) -> Table:
    stores = {FEW: few, stored: _multiply(copy_store(few, rig.folder / "many.db"), stored)}
    # Otherwise the kernel would still be writing the new rows out during the first starts.
    os.sync()
    starts = max(3, round(seconds / REST_SECS))
    samples: dict[int, list[tuple[float, float]]] = {count: [] for count in stores}
    for _ in range(starts):
        for count in random.sample(list(stores), len(stores)):
            samples[count].append(_one_start(rig, origin, stores[count]))

    base_millis, base_mib = map(median, zip(*samples[FEW], strict=True))
    rows = []
    for count, own in samples.items():
        millis, mib = map(median, zip(*own, strict=True))
        times = [f"{millis:.1f}", f"{min(own)[0]:.1f} to {max(own)[0]:.1f}"]
        memory = [f"{mib:.1f}", f"{mib / base_mib:.2f}"]
        rows.append([f"{count:,}", *times, f"{millis / base_millis:.2f}", *memory])
    caption = (
        f"Start-up on one core, from SQLite, and idle memory: medians of {starts} starts. "
        f"The target is ratios of at most {TARGET}."
    )
    columns = [
        "stored grants",
        "ms to the first ok call",
        "range",
        "ratio",
        "resident MiB",
        "ratio",
    ]
    return Table(caption, columns, rows)


def _one_start(rig: Rig, origin: Origin, store: Path) -> tuple[float, float]:
    """Gives the milliseconds until a stored grant has served a call, and the MiB at rest."""
    start = time.monotonic()
    process = _start(rig, origin, store).process
    millis = (time.monotonic() - start) * 1000
    time.sleep(REST_SECS)
    mib = process.resident_kib() / 1024
    process.stop()
    return millis, mib


def _start(rig: Rig, origin: Origin, store: Path) -> Contender:
    """Ends with a call, which is ok only if a grant that the API stored is found and opened."""
    gateway = start_gateway(rig, origin, store=store.stem)
    contender = Contender(gateway.process, gateway.port, TOOLGATE_OK)
    contender.call(end_user_id=end_user_id(0))
    return contender


def _fill_stores(rig: Rig, origin: Origin, called: int) -> tuple[Path, Path]:
    """Gives a store with `FEW` grants and one with `called`, all saved through the API."""
    base_url, _, path = origin.url.rpartition("/")
    auth = {
        "type": "oauth2_user",
        "client_id": "bench",
        # No token expires during a run, so neither is ever asked.
        "authorize_url": f"{base_url}/unavailable",
        "token_url": f"{base_url}/unavailable",
    }
    few, all_called = rig.folder / "few.db", rig.folder / "called.db"
    # In memory, so that no commit waits for a disk.
    with tempfile.TemporaryDirectory(prefix="toolgate-bench-", dir="/dev/shm") as folder:
        filling = Path(folder) / "filling.db"
        fast = {"store.url": f"sqlite://{filling}", "limits.api_requests_per_minute": 0}
        gateway = start_gateway(rig, origin, fast)
        gateway.save_integration(INTEGRATION, base_url, auth)
        gateway.save_tool(f"/{path}", integration=INTEGRATION)
        for number in range(called):
            tokens = {
                "access_token": secrets.token_urlsafe(ACCESS_TOKEN_CHARS * 3 // 4),
                "refresh_token": secrets.token_urlsafe(REFRESH_TOKEN_CHARS * 3 // 4),
                "expires_in": 86_400,
            }
            gateway.save_grant(INTEGRATION, end_user_id(number), tokens)
            if number + 1 == FEW:
                copy_store(filling, few)
        copy_store(filling, all_called)
        gateway.process.stop()
    return few, all_called


def _multiply(store: Path, stored: int) -> Path:
    """Tokens are sealed to their row, so the copies have the right size but cannot serve a call."""
    copies = """
        WITH RECURSIVE numbers (n) AS (
            SELECT :few UNION ALL SELECT n + 1 FROM numbers WHERE n + 1 < :stored
        )
        INSERT INTO grants (
            id, grant_set, end_user_id, sealed_tokens, stamp,
            can_refresh, scope, issued_at, expires_at, refresher, heartbeat
        )
        SELECT printf('%s/eu_%06d', grant_set, n), grant_set, printf('eu_%06d', n), sealed_tokens,
            random(), can_refresh, scope, issued_at, expires_at, refresher, heartbeat
        FROM (SELECT * FROM grants LIMIT 1), numbers
    """
    with closing(sqlite3.connect(store)) as db, db:
        # A write-ahead log would hold a second copy of every row.
        [journal] = db.execute("PRAGMA journal_mode").fetchone()
        db.execute("PRAGMA journal_mode = OFF")
        db.execute(copies, {"few": FEW, "stored": stored})
        db.execute("UPDATE grant_sets SET grants = (SELECT count(*) FROM grants)")
        db.commit()
        db.execute(f"PRAGMA journal_mode = {journal}")
        if db.execute("SELECT grants FROM grant_sets").fetchall() != [(stored,)]:
            raise BenchError(f"the store does not have one set of {stored} grants")
    return store
