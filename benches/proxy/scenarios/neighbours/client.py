"""The API as one organisation sees it, through a key of its own."""

import json
from contextlib import closing
from dataclasses import dataclass
from http.client import HTTPConnection, HTTPException

from gateway import Gateway, receive
from rig import BenchError
from workload import TOOL, compact

TIMEOUT_SECS = 10
CONNECTION_ERRORS = (OSError, HTTPException)


@dataclass(frozen=True)
class Request:
    method: str
    path: str
    body: bytes = b""


@dataclass(frozen=True)
class Client:
    port: int
    key: str

    def connect(self) -> HTTPConnection:
        """The connection opens when it is first used, and again after it was closed."""
        return HTTPConnection("127.0.0.1", self.port, timeout=TIMEOUT_SECS)

    def send(self, connection: HTTPConnection, request: Request) -> None:
        headers = {
            "Authorization": f"Bearer {self.key}",
            "Content-Type": "application/json",
            # MCP asks for both.
            "Accept": "application/json, text/event-stream",
        }
        connection.request(request.method, request.path, request.body or None, headers)

    def ask(self, connection: HTTPConnection, request: Request) -> tuple[int, bytes]:
        self.send(connection, request)
        response = connection.getresponse()
        return response.status, response.read()

    def require(self, request: Request, status: int, mark: str = "") -> bytes:
        """For set-up: fails unless the answer has this status and holds `mark`."""
        what = f"{request.method} {request.path}"
        try:
            with closing(self.connect()) as connection:
                got, body = self.ask(connection, request)
        except CONNECTION_ERRORS as error:
            raise BenchError(f"{what} got no answer: {error!r}") from None
        if got != status or mark.encode() not in body:
            raise BenchError(f"{what} should give {status} {mark}, but gave {got} {body[:400]!r}")
        return body

    def save_tool(self, name: str, url: str, **fields: object) -> str:
        """Gives the tool's id."""
        return str(json.loads(self.require(new_tool(name, url, **fields), 201))["id"])


def new_org(gateway: Gateway, org: str) -> Client:
    gateway.save_org(org)
    key = {"org_id": org, "scopes": ["agent:write", "call"], "name": org}
    return Client(gateway.port, json.loads(receive(gateway.send("/v1/keys", key), 201))["key"])


def with_json(method: str, path: str, body: object) -> Request:
    return Request(method, path, compact(body).encode())


def new_tool(name: str, url: str, **fields: object) -> Request:
    return with_json("POST", "/v1/tools", {**TOOL, "name": name, "url": url, **fields})


def call(tool: str, arguments: object, **fields: object) -> Request:
    return with_json("POST", "/v1/calls", {"tool": tool, "arguments": arguments, **fields})


def json_schema(**properties: object) -> dict[str, object]:
    """The fields of a tool that takes these arguments."""
    parameters = {"type": "object", "properties": properties}
    return {"parameters_dialect": "json_schema", "parameters": parameters}
