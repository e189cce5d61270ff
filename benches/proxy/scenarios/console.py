"""How long Chromium takes to show each screen of the console, for an organisation at its limits.

Needs Debian's chromium, and the Playwright that `.ci/run` installs in target/venv.
"""

import json
import sqlite3
import subprocess
import time
from collections.abc import Iterator, Sequence
from contextlib import closing
from pathlib import Path
from statistics import median

from contenders import Starter
from gateway import Gateway, post, receive, start_gateway
from origin import start_origin
from report import Table
from rig import BenchError, Rig
from workload import AGENT, KEY, answer_body, tool_name

TOOLS, INTEGRATIONS, AGENT_TOOLS, LOG_ROWS_EACH, HOURS = 1000, 200, 128, 100, 168
_HOUR_MS = 3_600_000
_ROOT = Path(__file__).resolve().parents[3]
_TOOL = f"/tools/{tool_name(0)}"
SCREENS = [
    *("", "/tools", "/tools?q=order", _TOOL, f"{_TOOL}/try", f"{_TOOL}/edit"),
    *("/new-tool?start=rest", "/integrations", "/integrations/shop0", "/agents"),
    *(f"/agents/{AGENT}", f"/agents/{AGENT}/edit", "/log", "/log?outcome=timeout"),
    *("/log?session_id=none", f"/log?tool={tool_name(0)}", "/jobs", "/orgs", "/keys"),
]


def run(rig: Rig, _starters: Sequence[Starter], _seconds: float) -> Iterator[Table]:
    origin = start_origin(rig, answer_body())
    gateway = start_gateway(rig, origin, both_cores=True)
    for number in range(INTEGRATIONS):
        gateway.save_integration(f"shop{number}", origin.url, None)
    ids = [gateway.save_tool("/", name=tool_name(n), integration="shop0") for n in range(TOOLS)]
    gateway.save_agent(*ids[:AGENT_TOOLS])
    gateway.process.stop()
    _fill_history(gateway, ids)

    # The limit is lifted because no person opens screens this fast.
    gateway = start_gateway(rig, origin, {"limits.api_requests_per_minute": 0}, both_cores=True)
    receive(post(gateway.port, "/v1/stats", None, method="GET"), 200, "timeout")
    script = _ROOT / "benches/proxy/console_browser.py"
    command: list[str | Path] = [
        _ROOT / "target/venv/bin/python",
        script,
        f"127.0.0.1:{gateway.port}",
        KEY,
        *SCREENS,
    ]
    env = {"PYTHONPATH": str(_ROOT / "tests/clients"), "PATH": "/usr/bin:/bin"}
    timed = subprocess.run(command, env=env, capture_output=True, text=True, check=False)
    if timed.returncode != 0:
        raise BenchError(f"the browser failed: {timed.stderr}")
    rows = [
        [f"`/console{screen}`", *(f"{of(times):.0f}" for times in both for of in (median, max))]
        for screen, both in json.loads(timed.stdout).items()
    ]
    caption = f"Milliseconds until a screen is painted, with {TOOLS:,} tools and a full history."
    yield Table(
        caption, ["screen", "by a link: median", "worst", "reloaded: median", "worst"], rows
    )


def _fill_history(gateway: Gateway, tool_ids: Sequence[str]) -> None:
    """Writes the rows itself, since a week cannot be waited for. Every tool is failing."""
    now = int(time.time() * 1000)
    hours = [(now // _HOUR_MS - ago) * _HOUR_MS for ago in range(HOURS)]
    durations = {str(ms): 100 for ms in range(20, 620, 20)}
    tally = json.dumps({"outcomes": {"ok": 2900, "timeout": 100}, "durations": durations})
    failures = json.dumps({"in_window": 3, "last_at": now, "last_error": "It timed out."})
    logged = [
        (tool, int(row % 5 == 0), now * 1000 - row * len(tool_ids) - number, f"c{number}_{row}")
        for number, tool in enumerate(tool_ids)
        for row in range(LOG_ROWS_EACH)
    ]
    with closing(sqlite3.connect(gateway.database)) as store, store:
        store.execute("UPDATE tools SET failures = ?", [failures])
        store.executemany(
            "INSERT INTO org_stats VALUES ('default', ?, ?)", [(hour, tally) for hour in hours]
        )
        by_tool = ((tool, hour, tally) for tool in tool_ids for hour in hours)
        store.executemany("INSERT INTO tool_stats VALUES (?, ?, ?)", by_tool)
        store.executemany(
            "INSERT INTO call_log VALUES (?1, ?3, ?4, 'a1', 's' || ?4, '', ?2, 40, NULL)", logged
        )
        store.executemany(
            "INSERT INTO call_outcomes VALUES (?1, ?2, ?3, ?4, IIF(?2, 'ok', 'timeout'), NULL)",
            logged,
        )
