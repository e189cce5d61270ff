"""A scratch folder and pinned processes, all gone when the scenario ends."""

import os
import re
import resource
import shutil
import signal
import socket
import subprocess
import tempfile
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

PATIENCE_SECS = 15


class BenchError(Exception):
    """The run cannot give a figure worth trusting."""


@dataclass(frozen=True)
class Process:
    name: str
    child: subprocess.Popen[bytes]
    log: Path

    def cpu_seconds(self) -> float:
        """User and kernel time of all threads, ended ones included, which schedstat omits."""
        return _cpu_seconds(Path(f"/proc/{self.child.pid}"))

    def thread_cpu_seconds(self, name_prefix: str) -> list[float]:
        threads = Path(f"/proc/{self.child.pid}/task").iterdir()
        seconds = []
        for thread in threads:
            # A thread that was started for one job may end at any moment.
            with suppress(FileNotFoundError, ProcessLookupError):
                if (thread / "comm").read_text().startswith(name_prefix):
                    seconds.append(_cpu_seconds(thread))
        return seconds

    def resident_kib(self) -> int:
        memory = Path(f"/proc/{self.child.pid}/smaps_rollup").read_text()
        return int(re.findall(r"^Rss: +(\d+) kB$", memory, re.MULTILINE)[0])

    def peak_resident_kib(self) -> int | None:
        """Gives None once the process has ended."""
        if self.child.poll() is not None:
            return None
        status = Path(f"/proc/{self.child.pid}/status").read_text()
        peak = re.search(r"^VmHWM:\s+(\d+) kB$", status, re.MULTILINE)
        return int(peak[1]) if peak else None

    def wait_for_port(self, port: int) -> None:
        def listens() -> bool:
            with socket.socket() as probe:
                return probe.connect_ex(("127.0.0.1", port)) == 0

        # Start-up is timed through this, and can take less than the usual pause.
        self.wait_until(listens, "did not start", pause_secs=0.0005)

    def wait_until(
        self,
        holds: Callable[[], bool],
        otherwise: str,
        patience_secs: float = PATIENCE_SECS,
        pause_secs: float = 0.02,
    ) -> None:
        deadline = time.monotonic() + patience_secs
        while self.child.poll() is None and time.monotonic() < deadline:
            if holds():
                return
            time.sleep(pause_secs)
        raise self.failure(otherwise)

    def stop(self) -> None:
        self.child.send_signal(signal.SIGINT)
        try:
            self.child.wait(PATIENCE_SECS)
        except subprocess.TimeoutExpired:
            raise self.failure("did not stop") from None

    def failure(self, what: str) -> BenchError:
        return BenchError(f"{self.name} {what}:\n{self.log.read_text()[-2000:]}")


def _cpu_seconds(task: Path) -> float:
    user, kernel = (task / "stat").read_text().rpartition(")")[2].split()[11:13]
    return (int(user) + int(kernel)) / os.sysconf("SC_CLK_TCK")


@dataclass(frozen=True)
class Rig:
    """Contenders take turns on one core; the load and the origin share the other."""

    folder: Path
    contender_core: int
    load_core: int
    cleanup: ExitStack

    def write(self, name: str, text: str) -> Path:
        path = self.folder / name
        path.write_text(text)
        return path

    def spawn(
        self,
        name: str,
        command: Sequence[str | Path],
        core: int | None,
        env: Mapping[str, str] | None = None,
    ) -> Process:
        """Starts `command` with `env` alone, so that no setting of the caller's skews a run.

        With no `core`, it may use both.
        """
        cores = f"{self.load_core},{self.contender_core}" if core is None else str(core)
        descriptor, log = tempfile.mkstemp(".log", dir=self.folder)
        with os.fdopen(descriptor, "wb") as output:
            child = subprocess.Popen(
                [program("taskset"), "--cpu-list", cores, *command],
                cwd=self.folder,
                env=env or {},
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=output,
            )
        self.cleanup.callback(child.wait)
        self.cleanup.callback(child.kill)
        return Process(name, child, Path(log))


@contextmanager
def open_rig(*, is_timed: bool = True) -> Iterator[Rig]:
    cores = sorted(os.sched_getaffinity(0))
    if is_timed and len(cores) < 2:
        raise BenchError("two cores are needed: one for the contenders, one for the load")
    # A stalled call takes two sockets here and two in the contender, which inherits the limit.
    _, most_files = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (most_files, most_files))
    with tempfile.TemporaryDirectory(prefix="toolgate-bench-") as folder, ExitStack() as cleanup:
        yield Rig(Path(folder), contender_core=cores[-1], load_core=cores[0], cleanup=cleanup)


def program(name: str) -> str:
    # Debian puts servers in /usr/sbin, which only root has on PATH.
    path = shutil.which(name) or shutil.which(name, path="/usr/sbin")
    if path is None:
        raise BenchError(f"{name} is not installed")
    return path


def free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return int(listener.getsockname()[1])
