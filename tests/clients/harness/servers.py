"""nginx and Node as endpoints, each on a port of loopback."""

import shutil
import socket
import subprocess
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

_NODE_ENDPOINTS = Path(__file__).resolve().parents[1] / "node_endpoints.js"
_PATIENCE_SECS = 30


@contextmanager
def run_nginx(folder: Path, pem: Path, directives: str) -> Iterator[int]:
    """Gives the port. `pem` has the key and the chain, and `directives` go in the server block."""
    program = shutil.which("nginx")
    assert program, "nginx is not on PATH: `.ci/run test_clients` installs it"
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port: int = probe.getsockname()[1]
    kinds = ["client_body", "proxy", "fastcgi", "uwsgi", "scgi"]
    config = folder / f"nginx-{port}.conf"
    config.write_text(f"""
        daemon off; master_process off; pid nginx-{port}.pid; events {{}}
        http {{
            access_log off; {" ".join(f"{kind}_temp_path {folder};" for kind in kinds)}
            server {{
                ssl_certificate {pem}; ssl_certificate_key {pem};
                {directives.replace("LISTEN", f"listen 127.0.0.1:{port} ssl")}
            }}
        }}
    """)
    with _running([program, "-e", "stderr", "-p", folder, "-c", config]) as process:
        deadline = time.monotonic() + _PATIENCE_SECS
        while not _accepts(port):
            assert process.poll() is None, "nginx exited while starting"
            assert time.monotonic() < deadline, "nginx did not start to listen"
            time.sleep(0.02)
        yield port


@contextmanager
def run_node(pem: Path, endpoint: str) -> Iterator[str]:
    """Gives the URL of one of the servers in node_endpoints.js."""
    with _running(["node", _NODE_ENDPOINTS, endpoint, pem]) as process:
        assert process.stdout
        yield f"https://127.0.0.1:{int(process.stdout.readline())}"


@contextmanager
def _running(command: Sequence[str | Path]) -> Iterator[subprocess.Popen[bytes]]:
    with subprocess.Popen(command, stdout=subprocess.PIPE) as process:
        try:
            yield process
        finally:
            process.kill()


def _accepts(port: int) -> bool:
    with socket.socket() as client:
        return client.connect_ex(("127.0.0.1", port)) == 0
