"""What the hourly statistics add to a call's CPU time, their writes to the store included."""

from collections.abc import Iterator, Sequence
from functools import partial

from compare import compare_cpu_in_rounds
from contenders import TOOLGATE_OK, Contender, Starter
from gateway import copy_store, start_gateway
from load import Load, http_load
from origin import start_origin
from report import Table
from rig import Rig
from workload import SMALL_CALLS, answer_body, call_body, org_id, tool_name

ORGS, TOOLS_EACH = 10, 100
# Each round has to hold writes, which come every few seconds at first.
ROUND_SECS = 15
SETTINGS = {"egress.allow_orgs": ["*"]}


def run(rig: Rig, _starters: Sequence[Starter], seconds: float) -> Iterator[Table]:
    origin = start_origin(rig, answer_body())
    filled = start_gateway(rig, origin, SETTINGS, store="filled")
    for org in range(ORGS):
        filled.save_org(org_id(org))
        for tool in range(TOOLS_EACH):
            filled.save_tool(origin.url, org_id(org), name=tool_name(tool))
    filled.process.stop()

    def start(orgs: int, tools: int, is_on: bool) -> Load:
        store = copy_store(filled.database, rig.folder / f"stats-{is_on}.db")
        gateway = start_gateway(rig, origin, {**SETTINGS, "stats.enabled": is_on}, store=store.stem)
        contender = Contender(gateway.process, gateway.port, TOOLGATE_OK)
        contender.call(org_id(0), tool=tool_name(0))
        return http_load(contender, body=call_body(tool=tool_name(0)), orgs=orgs, tools_each=tools)

    for orgs, tools in [(1, 1), (ORGS, TOOLS_EACH)]:
        cases = {"Off": partial(start, orgs, tools, False), "On": partial(start, orgs, tools, True)}
        caption = (
            f"CPU per call by statistics: {SMALL_CALLS}, tools called at random: {orgs * tools:,}."
        )
        yield compare_cpu_in_rounds(rig, caption, cases, seconds, ROUND_SECS)
