"""Organisation B: saves its tools, and runs its probes beside whatever A does."""

import json
import signal
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from gateway import Gateway
from origin import Origin
from rig import Rig
from scenarios.neighbours.client import TIMEOUT_SECS, json_schema, new_org

SMALL, LARGE, ONCE = "small", "large", "once"
HEALTH = "/healthz"
_IMPORT_ROOT = Path(__file__).resolve().parents[2]


@dataclass(frozen=True)
class Sample:
    kind: str
    ms: float
    error: str | None


def set_up(gateway: Gateway, origin: Origin) -> str:
    """Gives B's key."""
    client = new_org(gateway, "b")
    client.save_tool(SMALL, origin.url)
    client.save_tool(LARGE, origin.url, **json_schema(lines={"items": {"type": "string"}}))
    client.save_tool(ONCE, origin.url, delivery="at_most_once")
    return client.key


@contextmanager
def probing(rig: Rig, gateway: Gateway, key: str, samples: list[Sample]) -> Iterator[None]:
    """Adds to `samples` as the block ends, after waiting for the probes that are under way."""
    command = [sys.executable, "-B", "-m", "scenarios.neighbours.probes"]
    command += [key, str(gateway.port), str(gateway.ops_port)]
    probes = rig.spawn("B's probes", command, None, {"PYTHONPATH": str(_IMPORT_ROOT)})
    probes.wait_until(lambda: '"job"' in probes.log.read_text(), "did not start")
    yield
    probes.child.send_signal(signal.SIGINT)
    # A job's last poll may begin just before its deadline, and then time out itself.
    if probes.child.wait(TIMEOUT_SECS * 3) != 0:
        raise probes.failure("failed")
    samples.extend(Sample(**json.loads(line)) for line in probes.log.read_text().splitlines())
