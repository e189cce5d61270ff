"""CPU time per small call over MCP, against the same call over HTTP."""

import secrets
from collections.abc import Iterator, Sequence

from compare import compare_cpu_in_rounds
from contenders import Contender, Starter, toolgate_contender
from gateway import start_gateway
from load import http_load
from mcp_load import STATELESS, WITH_SESSIONS, mcp_load
from origin import start_origin
from report import Table
from rig import Rig
from workload import CONNECTIONS, SMALL_CALLS, answer_body


def run(rig: Rig, _starters: Sequence[Starter], seconds: float) -> Iterator[Table]:
    origin = start_origin(rig, answer_body())

    def start() -> Contender:
        return toolgate_contender(start_gateway(rig, origin, store=secrets.token_hex(4)), origin)

    cases = {
        "HTTP": lambda: http_load(start()),
        f"MCP {WITH_SESSIONS}": lambda: mcp_load(start(), WITH_SESSIONS),
        f"MCP {STATELESS}": lambda: mcp_load(start(), STATELESS),
    }
    caption = f"CPU per call by door: {CONNECTIONS} connections, {SMALL_CALLS}."
    yield compare_cpu_in_rounds(rig, caption, cases, seconds)
