"""A Gitea of its own, with one user, on a port of loopback."""

import os
import shutil
import subprocess
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import httpx

from harness.servers import free_port

USER = "ann"
_PATIENCE_SECS = 120


@dataclass(frozen=True)
class Gitea:
    url: str
    token: str


@contextmanager
def run_gitea(folder: Path) -> Iterator[Gitea]:
    program = shutil.which("gitea")
    assert program, "gitea is not on PATH: `.ci/run test_importer` installs it"
    port, config = free_port(), folder / "app.ini"
    url = f"http://127.0.0.1:{port}"
    lines = [
        *(f"WORK_PATH = {folder}", "I_AM_BEING_UNSAFE_RUNNING_AS_ROOT = true"),
        *("[server]", "HTTP_ADDR = 127.0.0.1", f"HTTP_PORT = {port}", f"ROOT_URL = {url}/"),
        *("OFFLINE_MODE = true", "DISABLE_SSH = true"),
        *("[database]", "DB_TYPE = sqlite3", f"PATH = {folder}/gitea.db"),
        *("[security]", "INSTALL_LOCK = true"),
        *("[cron.update_checker]", "ENABLED = false"),
        *("[log]", "LEVEL = Error"),
    ]
    config.write_text("\n".join(lines))
    command, env = (
        [program, "--config", str(config)],
        {"HOME": str(folder), "PATH": os.environ["PATH"]},
    )

    def administer(words: str) -> str:
        return subprocess.check_output([*command, *words.split()], env=env, text=True)

    administer("migrate")
    user = f"--username {USER} --email {USER}@forge.test"
    administer(f"admin user create {user} --random-password --must-change-password=false")
    token = administer(f"admin user generate-access-token --username {USER} --scopes all --raw")
    with subprocess.Popen([*command, "web"], env=env) as process:
        try:
            _wait_for(url, process)
            yield Gitea(url, token.split()[-1])
        finally:
            process.kill()


def _wait_for(url: str, process: subprocess.Popen[bytes]) -> None:
    deadline = time.monotonic() + _PATIENCE_SECS
    while True:
        assert process.poll() is None, "Gitea exited while starting"
        assert time.monotonic() < deadline, "Gitea did not start to answer"
        try:
            httpx.get(f"{url}/api/healthz", trust_env=False, timeout=_PATIENCE_SECS)
        except httpx.TransportError:
            time.sleep(0.1)
        else:
            return
