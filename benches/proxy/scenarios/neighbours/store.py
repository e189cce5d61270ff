"""Loads on the store, and on the queue of background jobs that it holds."""

from itertools import repeat, takewhile

from scenarios.neighbours.client import Client, Request, call, new_org, with_json
from scenarios.neighbours.neighbour import ORG, Neighbour
from stall import LONGEST_TIMEOUT_MS
from workload import KEY

# Loads that end with their count need this only to bound a gateway that crawls.
LONGEST_SECS = 300
CANCELS, CANCELS_AT_ONCE = 60_000, 5000


def cancels(a: Neighbour) -> None:
    """They come in waves, since a few at a time never build up a queue at the store."""
    connections = [a.client.connect() for _ in range(CANCELS_AT_ONCE)]
    for connection in connections:
        a.rig.cleanup.callback(connection.close)

    def send_wave(_: object, first: int) -> None:
        numbers = range(first, first + CANCELS_AT_ONCE)
        requests = (Request("POST", f"/v1/calls/unsent_{number}/cancel") for number in numbers)
        a.ask_at_once(zip(connections, requests, strict=True))

    a.share(range(0, CANCELS, CANCELS_AT_ONCE), send_wave, 1, a.seconds * 2)


def hung_jobs(a: Neighbour) -> None:
    """Four organisations at `org_concurrency` are enough to take all of `concurrency`."""
    url, job = a.start_hung_endpoint(), call("hung", {"order_id": 1}, background=True)
    for client in [a.client, *(new_org(a.gateway, f"{ORG}{number}") for number in (2, 3, 4))]:
        client.save_tool("hung", url, timeout_ms=LONGEST_TIMEOUT_MS)
        client.require(job, 202)
        for _ in range(100):
            a.ask(job, client)


def large_jobs(a: Neighbour) -> None:
    a.client.save_tool("hung", a.start_hung_endpoint(), timeout_ms=LONGEST_TIMEOUT_MS)
    job = call("hung", {"order_id": 1, "note": "x" * ((1 << 20) - 200)}, background=True)
    a.client.require(job, 202)
    a.ask_all(repeat(job, 300), 32, LONGEST_SECS)


def agents(a: Neighbour) -> None:
    url = a.start_endpoint().url
    tools = {"tool_ids": [a.client.save_tool(f"tool_{number}", url) for number in range(20)]}
    a.client.require(with_json("PUT", "/v1/agents/agent_0/tools", tools), 200)
    numbers = takewhile(lambda _: "409" not in a.got, range(1, 12_000))
    requests = (with_json("PUT", f"/v1/agents/agent_{number}/tools", tools) for number in numbers)
    a.ask_all(requests, 8, LONGEST_SECS)
    a.ask(Request("GET", "/v1/agents/agent_0/tools"))
    # Only the platform's key may delete an organisation.
    a.ask(Request("DELETE", f"/v1/orgs/{ORG}"), Client(a.gateway.port, KEY))
