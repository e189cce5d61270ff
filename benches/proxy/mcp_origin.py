"""A webhook and three MCP servers that give the same answer, for the scenario `remote-mcp`.

nginx cannot echo a request's id. The path says which is meant, and /count gives the requests since
it was last asked. Arguments: the port.
"""

import asyncio
import re
import ssl
import sys
from typing import cast

from workload import TOOL, answer_body, compact

STATELESS = "2026-07-28"
_ID = re.compile(rb'"id":\s*("[^"]*"|\d+)')
_METHOD = re.compile(rb'"method":\s*"([^"]+)"')
_LENGTH = re.compile(rb"content-length: (\d+)", re.IGNORECASE)
_ANSWER = answer_body()
_COMPLETE = {"resultType": "complete", "ttlMs": 60_000, "cacheScope": "private"}
_TOOL = {"name": TOOL["name"], "inputSchema": TOOL["parameters"]}
_SERVER = {"capabilities": {"tools": {}}, "serverInfo": {"name": "origin", "version": "1"}}
_RESULTS = {
    b"server/discover": compact({**_COMPLETE, **_SERVER, "supportedVersions": [STATELESS]}),
    b"initialize": compact({**_SERVER, "protocolVersion": "2025-11-25"}),
    b"tools/list": compact({**_COMPLETE, "tools": [_TOOL]}),
    # Servers give structured content a second time as text, as MCP advises.
    b"tools/call": compact(
        {"resultType": "complete", "content": [{"type": "text", "text": _ANSWER}]}
    )[:-1]
    + f',"structuredContent":{_ANSWER}}}',
}


class Connection(asyncio.Protocol):
    requests = 0

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self._transport, self._unread = cast(asyncio.WriteTransport, transport), b""

    def data_received(self, data: bytes) -> None:
        self._unread += data
        head, has_ended, rest = self._unread.partition(b"\r\n\r\n")
        length = int(found[1]) if (found := _LENGTH.search(head)) else 0
        if has_ended and len(rest) >= length:
            self._unread = rest[length:]
            self._transport.write(_respond(head.split(b" ")[1], rest[:length]))


def _respond(path: bytes, body: bytes) -> bytes:
    if path == b"/count":
        count, Connection.requests = Connection.requests, 0
        return _whole("200 OK", str(count))
    Connection.requests += 1
    if path == b"/webhook":
        return _whole("200 OK", _ANSWER)
    request_id, method = _ID.search(body), _METHOD.search(body)
    if not request_id or not method:
        return _whole("202 Accepted" if body else "405 Method Not Allowed", "")
    if (method[1] == b"server/discover" and path != b"/stateless") or method[1] not in _RESULTS:
        return _whole("400 Bad Request", "")
    message = f'{{"jsonrpc":"2.0","id":{request_id[1].decode()},"result":{_RESULTS[method[1]]}}}'
    session = "" if path == b"/stateless" else f"mcp-session-id: {'5' * 32}\r\n"
    if path != b"/events":
        return _whole("200 OK", message, session)
    event = f"event: message\ndata: {message}\n\n"
    headers = f"content-type: text/event-stream\r\ntransfer-encoding: chunked\r\n{session}"
    return f"HTTP/1.1 200 OK\r\n{headers}\r\n{len(event):x}\r\n{event}\r\n0\r\n\r\n".encode()


def _whole(status: str, body: str, headers: str = "") -> bytes:
    headers += f"content-type: application/json\r\ncontent-length: {len(body)}\r\n"
    return f"HTTP/1.1 {status}\r\n{headers}\r\n{body}".encode()


async def _serve(port: int) -> None:
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain("origin.pem", "origin.key")
    loop = asyncio.get_running_loop()
    await (await loop.create_server(Connection, "127.0.0.1", port, ssl=tls)).serve_forever()


if __name__ == "__main__":
    asyncio.run(_serve(int(sys.argv[1])))
