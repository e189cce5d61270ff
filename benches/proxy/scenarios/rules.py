"""CPU time per small call under three simple rules, beside the same call under none."""

from collections.abc import Iterator, Sequence
from itertools import count

from compare import compare_cpu_in_rounds
from contenders import TOOLGATE_OK, Contender, Starter
from gateway import start_gateway
from load import Load, http_load
from origin import start_origin
from report import Table
from rig import Rig
from workload import CONNECTIONS, SMALL_CALLS, answer_body

TARGET = 1.05
# None holds for the benchmark's call, so all three are evaluated to their ends.
RULES = [
    {"when": "arguments.order_id > 100000", "action": "ask"},
    {"when": "has(arguments.detail) && arguments.detail == 'summary'", "action": "deny"},
    {"when": "!variables.caller_number.startsWith('+1')", "action": "deny"},
]


def run(rig: Rig, _starters: Sequence[Starter], seconds: float) -> Iterator[Table]:
    origin, stores = start_origin(rig, answer_body()), count()

    def start(rules: object) -> Load:
        gateway = start_gateway(rig, origin, store=f"rules-{next(stores)}")
        gateway.save_tool(origin.url, rules=rules)
        return http_load(Contender(gateway.process, gateway.port, TOOLGATE_OK))

    caption = (
        f"CPU per call under rules: {CONNECTIONS} connections, {SMALL_CALLS}. "
        f"The target is a ratio of at most {TARGET}."
    )
    cases = {"no rules": lambda: start([]), "three rules": lambda: start(RULES)}
    yield compare_cpu_in_rounds(rig, caption, cases, seconds)
