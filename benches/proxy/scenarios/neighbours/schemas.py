"""Saves of schemas whose patterns take much time or memory to compile."""

import time
from collections.abc import Callable

from scenarios.neighbours.client import call, json_schema, new_tool
from scenarios.neighbours.neighbour import Neighbour

# The default of `limits.org_tools`.
MOST_TOOLS = 100
MILD_PATTERNS = 12
# This keeps refused saves from using up `api_requests_per_minute`, which the later steps need.
PAUSE_SECS = 0.02
MILD_SECS = 60


def case_folding(a: Neighbour) -> None:
    def schema(tool: int) -> dict[str, object]:
        return json_schema(value={"pattern": "(?i)" + r"\p{Any}" * 300 + str(tool)})

    _keep_saving(a, schema, a.seconds)


def large_patterns(a: Neighbour) -> None:
    # If these are accepted, it takes some thirty slow saves to reach the memory limit.
    _keep_saving(a, lambda tool: _letter_patterns(tool, 64), a.seconds * 3)


def _keep_saving(a: Neighbour, heavy: Callable[[int], dict[str, object]], seconds: float) -> None:
    """Tries `heavy` schemas throughout, then fills up on milder ones that a limit may let by."""
    url = a.start_endpoint().url
    # One goes first, since it must be accepted and the heavy ones may leave no room.
    a.client.save_tool("mild_0", url, **_letter_patterns(0, MILD_PATTERNS))
    accepted = [0]

    def save_heavy(_: object, tool: int) -> None:
        a.ask(new_tool(f"heavy_{tool}", url, **heavy(tool)))
        time.sleep(PAUSE_SECS)

    def save_mild(_: object, tool: int) -> None:
        if a.ask(new_tool(f"mild_{tool}", url, **_letter_patterns(tool, MILD_PATTERNS))) == "201":
            accepted.append(tool)

    a.share(range(MOST_TOOLS, 5000), save_heavy, 1, seconds)
    a.share(range(1, MOST_TOOLS), save_mild, 1, MILD_SECS)
    a.ask_all((call(f"mild_{tool}", _matching(tool)) for tool in accepted), 2, MILD_SECS)


def _letter_patterns(tool: int, count: int) -> dict[str, object]:
    """No two patterns are alike, so that the gateway cannot share their compiled forms."""
    return json_schema(**{f"p{n}": {"pattern": rf"\p{{L}}{{10}}{tool}_{n}"} for n in range(count)})


def _matching(tool: int) -> dict[str, str]:
    return {f"p{n}": f"{'é' * 10}{tool}_{n}" for n in range(MILD_PATTERNS)}
