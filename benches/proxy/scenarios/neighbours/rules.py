"""Loads of rules that spend all their steps, of the largest rules, and of counted calls."""

from itertools import cycle, islice

from scenarios.neighbours.client import call, new_tool
from scenarios.neighbours.neighbour import MOST_REQUESTS, Neighbour

MOST_RULES, MOST_LIMITS, MOST_TOOLS = 32, 10, 1000
CONNECTIONS = 32
TAKES = {
    "parameters_dialect": "json_schema",
    "parameters": {"type": "object", "properties": {"a": {}}, "required": ["a"]},
}


def costly_calls(a: Neighbour) -> None:
    """Each spends a call's steps in its own way. The slowest known is the second pattern."""
    conditions_and_items = [
        ("arguments.a.exists(x, arguments.a.exists(y, x == y && false))", {"k": {"k": [[]]}}),
        ("arguments.a.exists(x, x.matches('[ab]*a[ab]{200}!'))", "aabab" * 20),
        (r"arguments.a.exists(x, x.matches(r'(\pL|a)+[!?]'))", "aabab" * 20),
        ("arguments.a.exists(x, x * x / 7 % 1e-300 == 0.123)", 10**180 // 7),
        (f"size([arguments.a]{'.map(x, x + x)' * 20}) < 0", "é"),
    ]
    url, requests = a.start_endpoint().url, []
    for number, (when, item) in enumerate(conditions_and_items):
        rules = [{"when": when, "action": "deny"}] * MOST_RULES
        a.client.save_tool(f"tool_{number}", url, rules=rules, **TAKES)
        requests += [call(f"tool_{number}", {"a": [item] * count}) for count in (30, 5000)]
    a.ask_all(islice(cycle(requests), MOST_REQUESTS), CONNECTIONS, a.seconds)


def costly_saves(a: Neighbour) -> None:
    """Each tool is called too, so that its compiled rules are held."""
    url, ones = a.start_endpoint().url, ",".join(["-1"] * 620)
    when = f"tool.matches('\\\\p{{L}}{{4}}!') || arguments.a in {'[' * 28}{ones}{']' * 28}"
    rules = [{"when": when, "action": "deny"}] * MOST_RULES
    a.client.save_tool("first", url, rules=rules, **TAKES)

    def save_and_call(_: object, tool: int) -> None:
        a.ask(new_tool(f"tool_{tool}", url, rules=rules, **TAKES))
        a.ask(call(f"tool_{tool}", {"a": 0}))

    a.share(range(MOST_TOOLS - 1), save_and_call, 4, a.seconds * 3)


def counted_calls(a: Neighbour) -> None:
    limits = [{"calls": 1, "per_secs": 3600 + n, "by": "session"} for n in range(MOST_LIMITS)]
    a.client.save_tool("counted", a.start_endpoint().url, rate_limits=limits)
    calls = (call("counted", {"order_id": 1}, session_id=f"s{n}") for n in range(MOST_REQUESTS))
    a.ask_all(calls, 8 * CONNECTIONS, a.seconds)
