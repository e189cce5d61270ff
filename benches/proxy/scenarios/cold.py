"""The cost of a call that must first connect, because the endpoint closes after each answer."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from compare import compare_cpu, compare_latency
from contenders import TOOLGATE_OK, Starter, toolgate_contender
from gateway import start_gateway
from load import Load, http_load
from origin import start_origin
from report import Table
from rig import Rig
from workload import answer_body

CLOSE = "keepalive_timeout 0;"
NO_TICKETS = "ssl_session_tickets off;"
# Each answer says how its connection began: "r" if resumed, else ".", then its place on it.
ANSWER = answer_body(tls="??").replace("??", "$ssl_session_reused$connection_requests")


def run(rig: Rig, _starters: Sequence[Starter], seconds: float) -> Iterator[Table]:
    loads = {
        "warm": _load(rig, "warm", NO_TICKETS, '"tls":".'),
        "cold, session resumed": _load(rig, "resumed", CLOSE, '"tls":"r1"'),
        "cold, full handshake": _load(rig, "full", CLOSE + NO_TICKETS, '"tls":".1"'),
    }
    about = "by connection to the endpoint: one caller, TLS 1.3, a P-256 certificate, no DNS"
    yield compare_latency(rig, f"Latency {about}.", loads, seconds / 2)
    yield compare_cpu(rig, f"CPU per call {about}.", loads, seconds / 2)


def _load(rig: Rig, store: str, directives: str, mark: str) -> Load:
    origin = start_origin(rig, ANSWER, directives)
    contender = toolgate_contender(start_gateway(rig, origin, store=store), origin)
    # The very first connection has no session to resume.
    contender.call()
    return http_load(replace(contender, ok_marks=(*TOOLGATE_OK, mark)), 1)
