"""Calls whose arguments or answers cost far more time than their size suggests."""

import gzip
import random
import time
from contextlib import ExitStack, closing, suppress

from scenarios.neighbours.client import CONNECTION_ERRORS, call, json_schema
from scenarios.neighbours.neighbour import Neighbour

# Enough that several calls wait on every worker and on every thread for heavy work.
CONNECTIONS = 16
TOOL = "costly"
EMPTY_OBJECTS: list[object] = [{}] * 15_000


def all_of(a: Neighbour) -> None:
    """Hangs up on 100 costly checks, whose work should then be dropped."""
    schema = {"allOf": [{"items": {"minimum": 0}}] * 900}
    a.client.save_tool(TOOL, a.start_endpoint().url, **json_schema(value=schema))
    request = call(TOOL, {"value": [0] * 10_000})
    a.ask(request)
    with ExitStack() as connections:
        for _ in range(100):
            with suppress(*CONNECTION_ERRORS):
                a.client.send(connections.enter_context(closing(a.client.connect())), request)
                a.count("hung up")
        # A call that is abandoned before it was read would cost nothing.
        time.sleep(0.5)


def dependent_required(a: Neighbour) -> None:
    keys: dict[str, list[str]] = {f"{number:x}": [] for number in range(6000)}
    _keep_checking(a, {"items": {"dependentRequired": keys}}, EMPTY_OBJECTS)


def one_of(a: Neighbour) -> None:
    # The last choice lets each item pass, so that the check goes on to the next.
    _keep_checking(a, {"items": {"oneOf": [False] * 9000 + [True]}}, EMPTY_OBJECTS)


def slow_pattern(a: Neighbour) -> None:
    text = "".join(random.Random(0).choices("ab", k=200_000))
    _keep_checking(a, {"pattern": "[ab]*a[ab]{3000}c"}, text, timeout_ms=1000)


def small_values(a: Neighbour) -> None:
    """No call is costly or large by itself, but there are always 300 of them."""
    _keep_checking(a, {"items": {"type": "integer", "minimum": 0}}, [0] * 30_000, connections=300)


def empty_deflate_blocks(a: Neighbour) -> None:
    zlib_header, last_block_and_checksum = bytes.fromhex("789c"), bytes.fromhex("0300 00000001")
    blocks = bytes.fromhex("02 08 20 80 00") * 400_000
    _keep_fetching(a, "deflate", zlib_header + blocks + last_block_and_checksum)


def empty_gzip_members(a: Neighbour) -> None:
    _keep_fetching(a, "gzip", gzip.compress(b"") * 100_000)


def placeholders(a: Neighbour) -> None:
    _keep_mapping(a, "/" + "{v}" * 600, path={"v": {"argument": "value"}})


def mapped_names(a: Neighbour) -> None:
    _keep_mapping(a, "", body={f"name{number}": {"argument": "value"} for number in range(200)})


def _keep_checking(
    a: Neighbour, schema: object, value: object, connections: int = CONNECTIONS, **fields: object
) -> None:
    a.client.save_tool(TOOL, a.start_endpoint().url, **json_schema(value=schema), **fields)
    a.keep_asking(call(TOOL, {"value": value}), connections)


def _keep_fetching(a: Neighbour, encoding: str, answer: bytes) -> None:
    (a.rig.folder / "encoded").write_bytes(answer)
    endpoint = a.start_endpoint(
        f"location /encoded {{ root {a.rig.folder}; add_header Content-Encoding {encoding}; }}"
    )
    # nginx serves a file to GET only.
    a.client.save_tool(TOOL, f"https://{endpoint.address}/encoded", request={"method": "GET"})
    a.keep_asking(call(TOOL, {"order_id": 1}), CONNECTIONS)


def _keep_mapping(a: Neighbour, url_end: str, **places: object) -> None:
    url, request = a.start_endpoint().url + url_end, {"method": "POST", **places}
    a.client.save_tool(TOOL, url, request=request, **json_schema(value={"type": "integer"}))
    # The mapped argument comes last, so that a search for it must unescape every other key.
    arguments = {f"\n{number}": 0 for number in range(80_000)} | {"value": 1}
    a.keep_asking(call(TOOL, arguments), CONNECTIONS)
