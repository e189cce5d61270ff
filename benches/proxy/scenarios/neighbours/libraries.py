"""Loads of whole files: applying libraries, and importing OpenAPI documents."""

from itertools import cycle, islice

from scenarios.neighbours.client import Request, json_schema, with_json
from scenarios.neighbours.neighbour import Neighbour
from workload import TOOL

TOOLS = 1000
MOST_APPLIES = 200


def usual_tools(a: Neighbour) -> None:
    """Schemas of 2 KB, as the median imported one has."""
    _apply_in_turn(a, [_library(a, note, 20) for note in "xy"])


def largest_tools(a: Neighbour) -> None:
    """Just under 32 MiB in all."""
    _apply_in_turn(a, [_library(a, note, 320) for note in "xy"])


def most_agents(a: Neighbour) -> None:
    """Each apply gives or takes 25,000 tools, which is the most that one may."""
    library = _library(a, "x", 1)
    a.client.require(with_json("PUT", "/v1/library", library), 200)
    agents = {
        f"agent_{n}": [f"tool_{(n + k) % TOOLS}" for k in range(2 + n % 2)] for n in range(10_000)
    }
    _apply_in_turn(a, [{"agents": agents}, {"agents": {}}])


def imports(a: Neighbour) -> None:
    """Every operation leads into one web of schemas, far too large to expand."""

    def link(number: int) -> object:
        return {"$ref": f"#/components/schemas/s{number % 3000}"}

    schemas = {
        f"s{n}": {"properties": {f"p{k}": link(n * 7 + k) for k in range(40)}} for n in range(3000)
    }
    paths = {
        f"/{n}": {"post": {"requestBody": {"content": {"application/json": {"schema": link(n)}}}}}
        for n in range(20_000)
    }
    document = {"openapi": "3.1.0", "paths": paths, "components": {"schemas": schemas}}
    a.keep_asking(with_json("POST", "/v1/import/openapi?integration=api", document), 8)


def _library(a: Neighbour, note: str, properties: int) -> dict[str, object]:
    text = {"type": "string", "description": note * 55}
    fields = {**TOOL, **json_schema(**{f"field_{number}": text for number in range(properties)})}
    url = a.start_hung_endpoint()
    return {"tools": [{**fields, "name": f"tool_{number}", "url": url} for number in range(TOOLS)]}


def _apply_in_turn(a: Neighbour, libraries: list[dict[str, object]]) -> None:
    """Each differs from the last in everything, so every apply writes it all."""
    requests: list[Request] = [
        with_json("PUT", "/v1/library?prune=true", each) for each in libraries
    ]
    a.client.require(requests[-1], 200)
    a.ask_all(islice(cycle(requests), MOST_APPLIES), 1, a.seconds)
