"""A real Prometheus on loopback."""

import json
import re
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass
from http.client import HTTPConnection
from pathlib import Path
from typing import Any, TypeVar
from urllib.parse import urlencode

T = TypeVar("T")

_PATIENCE_SECS = 60


@dataclass(frozen=True)
class Prometheus:
    address: str

    def api(self, path: str, **parameters: str) -> Any:
        return json.loads(fetch(self.address, f"/api/v1/{path}?{urlencode(parameters)}"))["data"]

    def values(self, query: str) -> list[float]:
        return [float(series["value"][1]) for series in self.api("query", query=query)["result"]]

    def wait_for_scrapes(self, targets: int) -> None:
        """Returns once every target was scraped twice more, which is what `rate()` needs."""
        self._wait_for_scrape(targets)
        self._wait_for_scrape(targets)

    def _wait_for_scrape(self, targets: int) -> None:
        fresh = f"timestamp(up) > {time.time()} and up == 1"
        wait_for(fresh, lambda: len(self.values(fresh)) == targets)


@contextmanager
def run_prometheus(folder: Path, config: object) -> Iterator[Prometheus]:
    log = folder / "prometheus.log"
    # JSON is YAML too.
    (folder / "prometheus.yml").write_text(json.dumps(config))
    command = ["prometheus", "--config.file=prometheus.yml", "--storage.tsdb.path=tsdb"]
    with log.open("wb") as stderr:
        process = subprocess.Popen(
            [*command, "--web.listen-address=127.0.0.1:0"], cwd=folder, stderr=stderr
        )

    def logged(pattern: str) -> re.Match[str]:
        return wait_for(pattern, lambda: re.search(pattern, log.read_text()))

    try:
        logged("Server is ready")
        yield Prometheus(logged(r'"Listening on".* address=(\S+)\s')[1])
    finally:
        process.kill()
        process.wait()
        sys.stderr.write(log.read_text())


def fetch(address: str, path: str) -> str:
    with closing(HTTPConnection(address, timeout=_PATIENCE_SECS)) as connection:
        connection.request("GET", path)
        response = connection.getresponse()
        text = response.read().decode()
    assert response.status == 200, f"{path} gave {response.status}: {text}"
    return text


def wait_for(what: str, attempt: Callable[[], T | None]) -> T:
    deadline = time.monotonic() + _PATIENCE_SECS
    while not (result := attempt()):
        if time.monotonic() > deadline:
            raise TimeoutError(f"gave up waiting for: {what}")
        time.sleep(0.05)
    return result
