"""Loads that make the gateway hold large messages and answers."""

import json
import socket
import struct
import time
from contextlib import suppress

from scenarios.neighbours.client import TIMEOUT_SECS, Request, with_json
from scenarios.neighbours.neighbour import Neighbour
from workload import compact

# At 2 MiB each, these are well past the gateway's 1 GiB.
SOCKETS = 600
MESSAGE_BYTES = (2 << 20) - 1024
FINAL, TEXT, CLOSE, MASKED_LONG_LENGTH = 0x80, 0x1, 0x8, 0xFF
UPGRADE = (
    "Connection: Upgrade\r\nUpgrade: websocket\r\nSec-WebSocket-Version: 13\r\n"
    "Sec-WebSocket-Key: AAAAAAAAAAAAAAAAAAAAAA=="
)


def unfinished_messages(a: Neighbour) -> None:
    _hold_sockets(a, TEXT)


def finished_messages(a: Neighbour) -> None:
    """The sockets then idle, and should not keep the buffers that their messages needed."""
    _hold_sockets(a, FINAL | TEXT)


def unread_lists(a: Neighbour) -> None:
    _save_large_tools(a, 100, 65_000)
    connections = []
    for _ in range(120):
        with suppress(OSError):
            connections.append(_get(a, "/v1/tools", f"Authorization: Bearer {a.client.key}"))
    time.sleep(a.seconds)
    for connection in connections:
        a.count(_status(_arrived(connection)))


def mcp_lists(a: Neighbour) -> None:
    tools = {"tool_ids": _save_large_tools(a, 20, 60_000)}
    a.client.require(with_json("PUT", "/v1/agents/agent/tools", tools), 200)
    message = {"jsonrpc": "2.0", "id": 1, "method": "tools/list"}
    request = with_json("POST", "/v1/agents/agent/mcp", message)
    a.client.require(request, 200, "large_19")
    a.keep_asking(request, 100)


def control_bodies(a: Neighbour) -> None:
    """Each of these megabytes is decoded to more than ten."""
    tool = a.client.save_tool("patched", a.start_endpoint().url)
    a.keep_asking(with_json("PATCH", f"/v1/tools/{tool}", {"result_fields": ["a"] * 250_000}), 128)


def _save_large_tools(a: Neighbour, count: int, schema_bytes: int) -> list[str]:
    argument = {"type": "string", "description": "x" * 60}
    each_bytes = len(compact({"p000": argument})) - 1
    properties = {f"p{number:03}": argument for number in range(schema_bytes // each_bytes)}
    schema, url = {"type": "object", "properties": properties}, a.start_endpoint().url
    return [a.client.save_tool(f"large_{tool}", url, parameters=schema) for tool in range(count)]


def _hold_sockets(a: Neighbour, first_byte: int) -> None:
    requests = (Request("POST", f"/v1/sessions/s{number}/app-token") for number in range(SOCKETS))
    tokens = [json.loads(a.client.require(request, 201))["token"] for request in requests]
    message = compact({"type": "tool_result", "call_id": "none", "result": "x" * MESSAGE_BYTES})
    # A mask of zeros leaves the payload as it is.
    frame = struct.pack(">BBQI", first_byte, MASKED_LONG_LENGTH, len(message), 0) + message.encode()
    opened = []

    def open_socket(_: object, token: str) -> None:
        # A gateway that closes the socket or stops reading is within its rights.
        with suppress(OSError):
            connection = _get(a, f"/v1/app?token={token}", UPGRADE)
            if a.count(_status(connection.recv(4096))) == "101":
                opened.append(connection)
                connection.sendall(frame)

    a.share(tokens, open_socket, 8, a.seconds * 3)
    time.sleep(a.seconds / 2)
    for connection in opened:
        arrived = _arrived(connection)
        if arrived == b"":
            a.count("closed")
        elif arrived and arrived[0] == FINAL | CLOSE:
            a.count(f"close {int.from_bytes(arrived[2:4])}")


def _get(a: Neighbour, target: str, headers: str) -> socket.socket:
    """Sends a request on a connection that stays open, and unread, until the row ends."""
    connection = socket.create_connection(("127.0.0.1", a.gateway.port), TIMEOUT_SECS)
    a.rig.cleanup.enter_context(connection)
    connection.sendall(f"GET {target} HTTP/1.1\r\nHost: 127.0.0.1\r\n{headers}\r\n\r\n".encode())
    return connection


def _arrived(connection: socket.socket) -> bytes | None:
    """Peeks without waiting. Gives None if nothing has come, and no bytes if it was closed."""
    connection.setblocking(False)
    try:
        return connection.recv(64, socket.MSG_PEEK)
    except BlockingIOError:
        return None
    except OSError:
        return b""


def _status(answer: bytes | None) -> str:
    if answer is None:
        return "no answer"
    return answer[len("HTTP/1.1 ") :][:3].decode() or "closed"
