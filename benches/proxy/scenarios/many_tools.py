"""Start-up time, memory and CPU time per call, as the number of tools grows."""

import tempfile
import time
from collections.abc import Iterator, Sequence
from pathlib import Path

from compare import compare_cpu
from contenders import TOOLGATE_OK, Contender, Starter
from gateway import copy_store, start_gateway
from load import Load, http_load, run_load
from origin import Origin, start_origin
from report import Table
from rig import Rig
from workload import CONNECTIONS, SMALL_CALLS, answer_body, call_body, org_id, tool_name

TOOLS_EACH = 100
SOME, MANY = 10_000, 100_000
# Some five random calls for each tool leave under 1% of them uncalled.
WARM_UP_SECS = 20
SETTINGS = {"egress.allow_orgs": ["*"]}


def run(rig: Rig, _starters: Sequence[Starter], seconds: float) -> Iterator[Table]:
    origin = start_origin(rig, answer_body())
    stores = _fill_stores(rig, origin, (1, SOME, MANY))

    rows, contenders = [], {}
    for tools, store in stores.items():
        start = time.monotonic()
        contenders[tools] = _start(rig, origin, store)
        ready_secs, kib = time.monotonic() - start, contenders[tools].process.resident_kib()
        rows.append([f"{tools:,}", f"{ready_secs:.2f}", f"{kib / 1024:.1f}"])
    contenders.pop(SOME).process.stop()
    yield Table(
        f"Start-up on one core, from SQLite, with up to {TOOLS_EACH} tools per organisation.",
        ["tools", "seconds to the first ok call", "resident MiB"],
        rows,
    )

    twin = _start(rig, origin, copy_store(stores[MANY], rig.folder / "twin.db"))
    loads = {
        "one tool": _load(contenders[1], 1, 1),
        f"{MANY:,} tools, calling one": _load(contenders[MANY], 1, 1),
        f"{MANY:,} tools, calling any at random": _load(twin, MANY // TOOLS_EACH, TOOLS_EACH),
    }
    caption = f"CPU per call by tools: {CONNECTIONS} connections, {SMALL_CALLS}, one endpoint."
    yield compare_cpu(rig, f"{caption} A tool's first call prepares it.", loads, seconds)
    for load in loads.values():
        run_load(rig, load, WARM_UP_SECS)
    yield compare_cpu(rig, "The same, once nearly every tool has been called.", loads, seconds)


def _start(rig: Rig, origin: Origin, store: Path) -> Contender:
    """Ends with a call, because the port opens before the tools are loaded."""
    gateway = start_gateway(rig, origin, SETTINGS, store=store.stem)
    contender = Contender(gateway.process, gateway.port, TOOLGATE_OK)
    contender.call(org_id(0), tool=tool_name(0))
    return contender


def _load(contender: Contender, orgs: int, tools_each: int) -> Load:
    return http_load(contender, body=call_body(tool=tool_name(0)), orgs=orgs, tools_each=tools_each)


def _fill_stores(rig: Rig, origin: Origin, sizes: Sequence[int]) -> dict[int, Path]:
    """Goes through the API: a secret is sealed to its row, so rows cannot be copied."""
    stores = {}
    # In memory, so that no commit waits for a disk.
    with tempfile.TemporaryDirectory(prefix="toolgate-bench-", dir="/dev/shm") as folder:
        filling = Path(folder) / "filling.db"
        fast = {"store.url": f"sqlite://{filling}", "limits.api_requests_per_minute": 0}
        gateway = start_gateway(rig, origin, {**SETTINGS, **fast})
        for saved in range(1, max(sizes) + 1):
            org, tool = divmod(saved - 1, TOOLS_EACH)
            if tool == 0:
                gateway.save_org(org_id(org))
            gateway.save_tool(origin.url, org_id(org), name=tool_name(tool))
            if saved in sizes:
                stores[saved] = copy_store(filling, rig.folder / f"tools-{saved}.db")
        gateway.process.stop()
    return stores
