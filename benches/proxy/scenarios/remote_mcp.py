"""CPU time and requests per call to a remote MCP tool, beside a webhook and FastMCP's proxy.

FastMCP is the one that `.ci/run` installs in target/venv.
"""

import ssl
import sys
import time
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from http.client import HTTPConnection, HTTPSConnection
from pathlib import Path

from compare import measure_cpu
from contenders import TOOLGATE_OK, Contender, Starter
from gateway import receive, start_gateway
from load import Load, http_load, run_load
from mcp_origin import STATELESS
from origin import Origin, issue_certificates
from report import Table
from rig import PATIENCE_SECS, BenchError, Rig, free_port
from workload import ANSWER_MARK, CALL, CONNECTIONS, SMALL_CALLS, TOOL, compact

TARGET = 1.5
PATHS = {
    "a webhook": "webhook",
    "MCP 2026-07-28": "stateless",
    "MCP 2025-11-25, a session, JSON": "session",
    "MCP 2025-11-25, a session, an event stream": "events",
}
PEER_CONNECTIONS = 8
_FOLDER = Path(__file__).resolve().parents[1]
_PYTHON = _FOLDER.parents[1] / "target/venv/bin/python"


def run(rig: Rig, _starters: Sequence[Starter], seconds: float) -> Iterator[Table]:
    if not _PYTHON.is_file():
        raise BenchError("this needs `.ci/run lint_python` run once")
    ca_file, port = issue_certificates(rig), free_port()
    command: list[str | Path] = [sys.executable, "-B", _FOLDER / "mcp_origin.py", str(port)]
    rig.spawn("the MCP origin", command, rig.load_core).wait_for_port(port)
    origin = Origin(f"127.0.0.1:{port}", ca_file)

    loads = [_warm_load(rig, origin, path) for path in PATHS.values()]
    requests = [_requests_per_call(rig, origin, load) for load in loads]
    calls, micros = measure_cpu(rig, loads, seconds)
    figures = dict(zip(PATHS, zip(calls, requests, micros, strict=True), strict=True))
    for name, path in list(PATHS.items())[1:3]:
        figures[f"FastMCP's proxy, {name}"] = _measure_peer(rig, origin, path, seconds / 6)
    yield Table(
        f"A remote MCP tool: {CONNECTIONS} connections, {SMALL_CALLS}. The goal is {TARGET}.",
        ["", "calls, all ok", "requests per call", "µs per call", "ratio"],
        [
            [name, f"{count:,}", f"{each:.2f}", f"{cost:,.1f}", f"{cost / micros[0]:.2f}"]
            for name, (count, each, cost) in figures.items()
        ],
    )


def _warm_load(rig: Rig, origin: Origin, path: str) -> Load:
    gateway, url = start_gateway(rig, origin, store=path), f"https://{origin.address}/{path}"
    if path == "webhook":
        gateway.save_tool(url)
    else:
        integration = {"name": "shop", "protocol": "mcp", "base_url": url}
        receive(gateway.send("/v1/integrations", integration), 201)
        # An approved tool has this dialect, which costs more to check than a webhook's default.
        remote = {"kind": "mcp", "integration": "shop", "parameters_dialect": "json_schema"}
        receive(gateway.send("/v1/tools", {**TOOL, **remote, "remote_name": TOOL["name"]}), 201)
    contender = Contender(gateway.process, gateway.port, TOOLGATE_OK)
    contender.call()
    return http_load(contender)


def _requests_per_call(rig: Rig, origin: Origin, load: Load) -> float:
    """The calls that are on their way when the load stops count only as requests."""
    _take_count(origin)
    calls = run_load(rig, load, 3).calls
    time.sleep(0.2)
    return _take_count(origin) / calls


def _take_count(origin: Origin) -> int:
    tls = ssl.create_default_context(cafile=origin.ca_file)
    connection = HTTPSConnection(origin.address, context=tls, timeout=PATIENCE_SECS)
    connection.request("GET", "/count")
    return int(receive(connection, 200))


def _measure_peer(rig: Rig, origin: Origin, path: str, seconds: float) -> tuple[int, float, float]:
    """Its client speaks the server's revision, which is how the proxy chooses its own."""
    port, url = free_port(), f"https://{origin.address}/{path}"
    command: list[str | Path] = [
        _PYTHON,
        _FOLDER / "fastmcp_proxy.py",
        str(port),
        url,
        origin.ca_file,
    ]
    proxy = rig.spawn("FastMCP", command, rig.contender_core, {"FASTMCP_CHECK_FOR_UPDATES": "off"})
    proxy.wait_for_port(port)
    clients = [_PeerClient(port, path == "stateless") for _ in range(PEER_CONNECTIONS)]
    for client in clients:
        client.call_until(0)
    _take_count(origin)
    before, end = proxy.cpu_seconds(), time.monotonic() + seconds
    with ThreadPoolExecutor(len(clients)) as pool:
        calls = sum(pool.map(lambda client: client.call_until(end), clients))
    return calls, _take_count(origin) / calls, (proxy.cpu_seconds() - before) * 1e6 / calls


class _PeerClient:
    def __init__(self, port: int, is_stateless: bool) -> None:
        self._connection = HTTPConnection("127.0.0.1", port, timeout=PATIENCE_SECS)
        revision = STATELESS if is_stateless else "2025-11-25"
        self._headers = {
            "Content-Type": "application/json",
            "Accept": "application/json, text/event-stream",
            "MCP-Protocol-Version": revision,
        }
        self._params: dict[str, object] = {"name": TOOL["name"], "arguments": CALL["arguments"]}
        if is_stateless:
            self._headers |= {"Mcp-Method": "tools/call", "Mcp-Name": str(TOOL["name"])}
            meta = {"protocolVersion": revision, "clientCapabilities": {}}
            self._params["_meta"] = {f"io.modelcontextprotocol/{key}": meta[key] for key in meta}
            return
        client = {"name": "load", "version": "1"}
        hello = {"protocolVersion": revision, "capabilities": {}, "clientInfo": client}
        self._send({"id": 0, "method": "initialize", "params": hello})
        self._send({"method": "notifications/initialized"})

    def call_until(self, end: float) -> int:
        """It calls at least once."""
        calls = 0
        while calls == 0 or time.monotonic() < end:
            calls += 1
            answer = self._send({"id": calls, "method": "tools/call", "params": self._params})
            if ANSWER_MARK not in answer:
                raise BenchError(f"FastMCP's proxy answered {answer[:400]}")
        return calls

    def _send(self, message: dict[str, object]) -> str:
        self._connection.request(
            "POST", "/mcp", compact({"jsonrpc": "2.0", **message}), self._headers
        )
        response = self._connection.getresponse()
        if session := response.headers["Mcp-Session-Id"]:
            self._headers["Mcp-Session-Id"] = session
        return response.read().decode()
