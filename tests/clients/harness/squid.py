"""Debian's Squid as the operator's proxy. It admits whatever has the password, but for one port."""

import shutil
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import quote

from harness.servers import free_port, run_listening

PASSWORD = "pr0xy/p@ss"
DENIED_PORT = 9
_PATIENCE_SECS = 30


@dataclass(frozen=True)
class Squid:
    port: int
    log: Path

    def url(self, password: str = PASSWORD) -> str:
        return f"http://gateway:{quote(password, safe='')}@127.0.0.1:{self.port}"

    def tunnels(self, opened: int) -> list[list[str]]:
        """The method, target and status of each CONNECT, once that many have succeeded.

        A tunnel is logged only when it closes.
        """
        deadline = time.monotonic() + _PATIENCE_SECS
        while (log := self.log.read_text()).count(" 200\n") < opened:
            assert time.monotonic() < deadline, f"Squid logged only:\n{log}"
            time.sleep(0.02)
        return [line.split() for line in log.splitlines() if line.startswith("CONNECT ")]


@contextmanager
def run_squid() -> Iterator[Squid]:
    program = shutil.which("squid")
    assert program, "squid is not on PATH: `.ci/run test_clients` installs it"
    port = free_port()
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        # Started by root, Squid goes on as another user.
        folder.chmod(0o777)
        helper, config = folder / "check-password", folder / "squid.conf"
        helper.write_text(
            "#!/bin/sh\nwhile read -r given; do\n"
            f"[ \"$given\" = 'gateway {PASSWORD}' ] && echo OK || echo ERR\ndone\n"
        )
        helper.chmod(0o755)
        config.write_text(f"""
            http_port 127.0.0.1:{port}
            auth_param basic program {helper}
            acl signed_in proxy_auth REQUIRED
            acl denied port {DENIED_PORT}
            http_access deny denied
            http_access allow signed_in
            logformat brief %rm %ru %>Hs
            access_log stdio:{folder}/access.log brief
            cache_log {folder}/cache.log
            cache deny all
            cache_mem 0
            dns_nameservers 127.0.0.1
            visible_hostname squid.test
            pid_filename none
            pinger_enable off
            max_filedescriptors 1024
            mime_table /dev/null
            icon_directory {folder}
            error_directory {folder}
            err_page_stylesheet none
            unlinkd_program {shutil.which("cat")}
            logfile_daemon {shutil.which("cat")}
        """)
        with run_listening([*_as_another_user(), program, "-N", "-f", config], port):
            yield Squid(port, folder / "access.log")


def _as_another_user() -> list[str]:
    """.ci/loopback-only makes any user look like a root who cannot become another."""
    is_only_user = Path("/proc/self/uid_map").read_text().split()[2:] == ["1"]
    return ["unshare", "--map-user=1000", "--map-group=1000"] if is_only_user else []
