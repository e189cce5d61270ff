"""Runs Toolgate with any settings, and talks to its API and its metrics."""

import base64
import json
import os
import secrets
import socket
import sqlite3
from collections.abc import Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass
from http.client import HTTPConnection
from pathlib import Path

from origin import Origin
from rig import PATIENCE_SECS, BenchError, Process, Rig, free_port
from workload import AGENT, KEY, TOOL, compact

_RELEASE_BINARY = Path(__file__).resolve().parents[2] / "target/release/toolgate"
_ENV = {
    "TOOL_SECRET_KEY": base64.b64encode(secrets.token_bytes(32)).decode(),
    "TOOLGATE_ADMIN_KEY": KEY,
    # The one setting that is handed on, so that the allocator's options can be compared.
    "_RJEM_MALLOC_CONF": os.environ.get("_RJEM_MALLOC_CONF", ""),
}


@dataclass(frozen=True)
class Gateway:
    process: Process
    port: int
    ops_port: int
    database: Path

    def send(self, path: str, body: object, org: str = "default") -> HTTPConnection:
        return post(self.port, path, body, org)

    def save_org(self, org: str) -> None:
        receive(self.send("/v1/orgs", {"id": org, "name": org}), 201)

    def save_tool(self, url: str, org: str = "default", **fields: object) -> str:
        """Gives its id."""
        saved = receive(self.send("/v1/tools", {**TOOL, "url": url, **fields}, org), 201)
        return str(json.loads(saved)["id"])

    def save_agent(self, *tool_ids: str) -> None:
        path = f"/v1/agents/{AGENT}/tools"
        receive(post(self.port, path, {"tool_ids": tool_ids}, method="PUT"), 200)

    def save_integration(self, name: str, base_url: str, auth: object) -> None:
        integration = {"name": name, "base_url": base_url, "auth": auth}
        receive(self.send("/v1/integrations", integration), 201)

    def save_grant(self, integration: str, end_user_id: str, tokens: object) -> None:
        path = f"/v1/integrations/{integration}/grants/{end_user_id}"
        receive(post(self.port, path, tokens, method="PUT"), 200, '"state":"active"')

    def metric(self, series: str) -> float:
        """Reads a series as /metrics writes it, less `toolgate_`. One not yet shown is 0."""
        connection = HTTPConnection("127.0.0.1", self.ops_port, timeout=PATIENCE_SECS)
        connection.request("GET", "/metrics")
        _, found, rest = receive(connection, 200).partition(f"\ntoolgate_{series} ")
        return float(rest.partition("\n")[0]) if found else 0


def post(
    port: int, path: str, body: object, org: str = "default", *, method: str = "POST"
) -> HTTPConnection:
    """Does not wait for the answer, which `receive` reads."""
    headers = {
        "Authorization": f"Bearer {KEY}",
        "Content-Type": "application/json",
        "Toolgate-Org": org,
    }
    connection = HTTPConnection("127.0.0.1", port, timeout=PATIENCE_SECS)
    connection.request(method, path, compact(body).encode(), headers)
    return connection


def receive(connection: HTTPConnection, status: int, *marks: str) -> str:
    """Gives the answer's body, and fails unless it has this status and holds all `marks`."""
    with closing(connection):
        response = connection.getresponse()
        body = response.read().decode()
    if response.status != status or not all(mark in body for mark in marks):
        raise BenchError(f"expected {status} {marks}, but got {response.status} {body}")
    return body


def copy_store(store: Path, to: Path) -> Path:
    with closing(sqlite3.connect(store)) as source, closing(sqlite3.connect(to)) as copy:
        source.backup(copy)
    return to


def find_binary(binary: Path | None = None) -> Path:
    binary = (binary or Path(os.environ.get("TOOLGATE_BIN", _RELEASE_BINARY))).resolve()
    if not binary.is_file():
        raise BenchError(f"{binary} is missing: run `cargo build --release`, or set TOOLGATE_BIN")
    return binary


def start_gateway(
    rig: Rig,
    origin: Origin,
    settings: Mapping[str, object] | None = None,
    *,
    store: str = "toolgate",
    both_cores: bool = False,
    binary: Path | None = None,
    under: Sequence[str] = (),
) -> Gateway:
    """`settings` go by `section.key`. Starting again with the same `store` keeps its data.

    `under` is a command that replaces itself with the gateway, such as prlimit.
    """
    binary = find_binary(binary)
    # Never asked, but being ours it keeps any lookup on this machine.
    nameserver = rig.cleanup.enter_context(socket.socket(type=socket.SOCK_DGRAM))
    nameserver.bind(("127.0.0.1", 0))
    port, ops_port, database = free_port(), free_port(), rig.folder / f"{store}.db"
    # Keys, schema check, guard, signing, call log, metrics and replay memory keep their defaults.
    settings = {
        "server.listen": f"127.0.0.1:{port}",
        "server.ops_listen": f"127.0.0.1:{ops_port}",
        "server.workers": 2 if both_cores else 1,
        "store.url": f"sqlite://{database}",
        "egress.allow": ["127.0.0.1/32"],
        "egress.ca_files": [str(origin.ca_file)],
        "dns.nameservers": [f"127.0.0.1:{nameserver.getsockname()[1]}"],
        **(settings or {}),
    }
    toml = "".join(f"{key} = {json.dumps(value)}\n" for key, value in settings.items())
    config = rig.write(f"{store}.toml", toml)
    command: list[str | Path] = [*under, binary, "serve", "--config", config]
    process = rig.spawn("Toolgate", command, None if both_cores else rig.contender_core, _ENV)
    process.wait_for_port(port)
    process.wait_for_port(ops_port)
    return Gateway(process, port, ops_port, database)
