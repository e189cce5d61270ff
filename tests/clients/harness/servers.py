"""nginx, Node and others as endpoints or proxies, each on a port of loopback."""

import shutil
import socket
import subprocess
import time
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path

_NODE_ENDPOINTS = Path(__file__).resolve().parents[1] / "node_endpoints.js"
_PATIENCE_SECS = 30


@contextmanager
def run_nginx(folder: Path, pem: Path, directives: str) -> Iterator[int]:
    """Gives the port. `pem` has the key and the chain, and `directives` go in the server block."""
    port = free_port()
    directives = directives.replace("LISTEN", f"listen 127.0.0.1:{port} ssl")
    with _nginx(folder, port, f"ssl_certificate {pem}; ssl_certificate_key {pem}; {directives}"):
        yield port


def run_proxy(folder: Path, port: int, upstream: str, key: str) -> AbstractContextManager[None]:
    """Adds a key to each request, for a client that cannot send one."""
    directives = f"""
        listen 127.0.0.1:{port};
        location / {{
            proxy_pass http://{upstream};
            proxy_http_version 1.1;
            proxy_set_header Host $http_host;
            proxy_set_header Authorization "Bearer {key}";
        }}
    """
    return _nginx(folder, port, directives)


def free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return int(probe.getsockname()[1])


@contextmanager
def _nginx(folder: Path, port: int, directives: str) -> Iterator[None]:
    program = shutil.which("nginx")
    assert program, "nginx is not on PATH: `.ci/run test_clients` installs it"
    kinds = ["client_body", "proxy", "fastcgi", "uwsgi", "scgi"]
    config = folder / f"nginx-{port}.conf"
    config.write_text(f"""
        daemon off; master_process off; pid nginx-{port}.pid; events {{}}
        http {{
            access_log off; {" ".join(f"{kind}_temp_path {folder};" for kind in kinds)}
            server {{ {directives} }}
        }}
    """)
    with run_listening([program, "-e", "stderr", "-p", folder, "-c", config], port):
        yield


@contextmanager
def run_listening(command: Sequence[str | Path], port: int) -> Iterator[None]:
    """Runs a server, from when it listens on `port`."""
    with _running(command) as process:
        deadline = time.monotonic() + _PATIENCE_SECS
        while not _accepts(port):
            assert process.poll() is None, f"{command} exited while starting"
            assert time.monotonic() < deadline, f"{command} did not start to listen"
            time.sleep(0.02)
        yield


def run_node(pem: Path, endpoint: str) -> AbstractContextManager[str]:
    """Gives the URL of one of the servers in node_endpoints.js."""
    return run_node_script(_NODE_ENDPOINTS, endpoint, pem)


@contextmanager
def run_node_script(script: Path, *arguments: str | Path) -> Iterator[str]:
    """Gives the URL of a script's HTTPS server. The first line that it prints is the port."""
    with _running(["node", script, *arguments]) as process:
        assert process.stdout
        port = process.stdout.readline()
        assert port, f"{script.name} exited while starting"
        yield f"https://127.0.0.1:{int(port)}"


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
