"""Starts the binary in a folder of its own, and talks to it."""

import base64
import json
import os
import secrets
import socket
import subprocess
import sys
import time
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass
from http.client import HTTPConnection
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

import trustme

from harness.prometheus import fetch

# Config keys by their dotted names, as in {"limits.org_tools": 5}.
Settings = Mapping[str, object]

_DEBUG_BINARY = Path(__file__).resolve().parents[3] / "target/debug/toolgate"
_PATIENCE_SECS = 30


@dataclass(frozen=True)
class Gateway:
    """`api` and `ops` are `ip:port`; `key` is a platform key with every scope."""

    api: str
    ops: str
    key: str
    pid: int

    def request(self, method: str, path: str, body: object = None, *, expect: int = 200) -> Any:
        status, answer = self.send(method, path, body)
        assert status == expect, f"{method} {path} gave {status}: {answer}"
        return answer

    def send(self, method: str, path: str, body: object = None) -> tuple[int, Any]:
        headers = {"Authorization": f"Bearer {self.key}", "Content-Type": "application/json"}
        payload = None if body is None else json.dumps(body, ensure_ascii=False).encode()
        with closing(HTTPConnection(self.api, timeout=_PATIENCE_SECS)) as connection:
            connection.request(method, path, payload, headers)
            response = connection.getresponse()
            text = response.read().decode()
        return response.status, json.loads(text) if text else None

    def create_webhook(self, name: str, url: str, **fields: object) -> Any:
        tool = {"name": name, "description": "A test tool.", "kind": "webhook", "url": url}
        return self.request("POST", "/v1/tools", tool | fields, expect=201)

    def create_integration(self, name: str, base_url: str, **fields: object) -> Any:
        integration = {"name": name, "base_url": base_url}
        return self.request("POST", "/v1/integrations", integration | fields, expect=201)

    def give_agent(self, agent_id: str, *tools: Any) -> None:
        ids = [tool["id"] for tool in tools]
        self.request("PUT", f"/v1/agents/{agent_id}/tools", {"tool_ids": ids})

    def create_key(self, *scopes: str) -> tuple[str, str]:
        """A new organisation's id, and a key of its own."""
        org = self.request("POST", "/v1/orgs", {"name": "other"}, expect=201)["id"]
        key = self.request("POST", "/v1/keys", {"org_id": org, "scopes": scopes}, expect=201)
        return org, key["key"]

    def call(self, tool: str, **fields: object) -> Any:
        return self.request("POST", "/v1/calls", {"tool": tool, **fields})

    def command(self, *arguments: str | Path, env: Mapping[str, str] | None = None) -> str:
        """Runs one of the commands that talk to a gateway, and gives what it printed."""
        own = {"TOOLGATE_URL": f"http://{self.api}", "TOOLGATE_KEY": self.key}
        return run_command(*arguments, env={**own, **(env or {})})

    def metric(self, series: str) -> float:
        """`series` is the name and the labels, as /metrics writes them."""
        lines = fetch(self.ops, "/metrics").splitlines()
        return float(dict(line.rsplit(" ", 1) for line in lines if line)[series])


def find_binary() -> Path:
    binary = Path(os.environ.get("TOOLGATE_BIN", _DEBUG_BINARY)).resolve()
    if not binary.is_file():
        raise FileNotFoundError(f"{binary} is missing: run `cargo build`, or set TOOLGATE_BIN")
    return binary


def run_command(*arguments: str | Path, env: Mapping[str, str] | None = None) -> str:
    command = [find_binary(), *arguments]
    run = subprocess.run(command, env=env or {}, capture_output=True, text=True, check=False)
    assert run.returncode == 0, f"{arguments} gave {run.returncode}: {run.stderr[-3000:]}"
    return run.stdout


@contextmanager
def run_gateway(
    folder: Path, ca: trustme.CA, settings: Settings, keys: Mapping[str, str] | None = None
) -> Iterator[Gateway]:
    """Runs a gateway that trusts `ca` and may call 127.0.0.1. Only replicas need `keys`."""
    keys = keys or _new_keys()
    log = folder / "toolgate.log"

    with _silent_nameserver() as nameserver, log.open("wb") as stderr:
        config = _write_config(folder, ca, {"dns.nameservers": [nameserver], **settings})
        process = subprocess.Popen(
            [find_binary(), "serve", "--config", config],
            cwd=folder,
            # Nothing is inherited: a developer's TOOLGATE__* would override the config.
            env=keys,
            stderr=stderr,
        )
        try:
            listening = _wait_until_listening(process, log)
            yield Gateway(
                listening["api"], listening["ops"], keys["TOOLGATE_ADMIN_KEY"], process.pid
            )
        finally:
            process.kill()
            process.wait()
            # pytest shows this only for a test that failed.
            sys.stderr.write(log.read_text())


@contextmanager
def run_replicas(folder: Path, ca: trustme.CA, count: int) -> Iterator[list[Gateway]]:
    """Runs gateways that share their keys and a new database in .ci/with-postgres's cluster."""
    cluster, database = os.environ.get("TOOLGATE_TEST_POSTGRES_URL"), f"t{secrets.token_hex(8)}"
    assert cluster, "TOOLGATE_TEST_POSTGRES_URL is not set: run this under .ci/with-postgres"
    create = f"CREATE DATABASE {database}"
    subprocess.run(["psql", "--no-psqlrc", "--quiet", "--command", create, cluster], check=True)
    settings = {"store.url": urlsplit(cluster)._replace(path=f"/{database}").geturl()}
    keys, replicas = _new_keys(), []
    with ExitStack() as running:
        for number in range(count):
            own = folder / f"replica-{number}"
            own.mkdir()
            replicas.append(running.enter_context(run_gateway(own, ca, settings, keys)))
        yield replicas


def _new_keys() -> dict[str, str]:
    return {
        "TOOL_SECRET_KEY": base64.b64encode(secrets.token_bytes(32)).decode(),
        "TOOLGATE_ADMIN_KEY": f"tg_{secrets.token_hex(16)}",
    }


@contextmanager
def _silent_nameserver() -> Iterator[str]:
    """A socket of our own to name in the config, so that no lookup leaves the machine."""
    with socket.socket(type=socket.SOCK_DGRAM) as udp:
        udp.bind(("127.0.0.1", 0))
        yield f"127.0.0.1:{udp.getsockname()[1]}"


def _write_config(folder: Path, ca: trustme.CA, settings: Settings) -> Path:
    ca_file = folder / "ca.pem"
    ca_file.write_bytes(ca.cert_pem.bytes())
    values = {
        "server.listen": "127.0.0.1:0",
        "server.ops_listen": "127.0.0.1:0",
        "egress.allow": ["127.0.0.1/32"],
        "egress.ca_files": [str(ca_file)],
        **settings,
    }
    config = folder / "config.toml"
    # JSON's strings, numbers, booleans and arrays are TOML too.
    config.write_text("".join(f"{key} = {json.dumps(value)}\n" for key, value in values.items()))
    return config


def _wait_until_listening(process: subprocess.Popen[bytes], log: Path) -> Any:
    deadline = time.monotonic() + _PATIENCE_SECS
    while process.poll() is None and time.monotonic() < deadline:
        *whole_lines, _ = log.read_bytes().split(b"\n")
        for line in whole_lines:
            if line.startswith(b"{") and (event := json.loads(line)).get("message") == "listening":
                return event
        time.sleep(0.02)
    raise RuntimeError(f"toolgate did not start:\n{log.read_text()}")
