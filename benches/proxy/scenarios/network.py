"""Round trips to a quiet tool that is far away, beside nginx. Both have eight workers."""

import secrets
import time
from collections.abc import Iterator, Sequence

from contenders import TOOLGATE_OK, Contender, Starter, nginx_contender
from gateway import Gateway, receive, start_gateway
from origin import Origin, start_origin
from relay import ROUND_TRIP_SECS, Relay
from report import Table
from rig import Rig
from workload import AGENT, answer_body, compact

WORKERS = CALLS_IN_A_ROW = 8
LARGE_BYTES = 1 << 20
# About as long as a greeting takes.
AFTER_WARMING_SECS = 1
TOKEN = compact({"access_token": "issued", "token_type": "Bearer", "expires_in": 3600})
# nginx serves no file to a POST, except as the page for that error.
LARGE = "location = /large.json { root .; } if ($request_method = POST) { return 405; }"
LARGE += " error_page 405 =200 /large.json;"


def run(rig: Rig, _starters: Sequence[Starter], seconds: float) -> Iterator[Table]:
    """`seconds` is the length of a pause in the conversation."""
    issuer = start_origin(rig, TOKEN)
    small = {"HTTP/1.1": start_origin(rig, answer_body())}
    small["HTTP/2"] = start_origin(rig, answer_body(), http2=True)
    rig.write("large.json", compact({"state": "shipped", "note": "x" * LARGE_BYTES}))
    large = start_origin(rig, "-", LARGE, http2=True)

    rows = []

    def measure(case: str, relay: Relay, contender: Contender, calls: int = 1) -> None:
        trips = ", ".join(f"{_round_trips(contender):.1f}" for _ in range(calls))
        rows.append([f"{case}: {contender.process.name}", trips, str(relay.connections)])

    for protocol, origin in small.items():
        relay = Relay(rig, origin)
        _, contender = _toolgate(rig, relay.origin)
        measure(f"Eight calls in a row, {protocol}", relay, contender, CALLS_IN_A_ROW)
    relay = Relay(rig, small["HTTP/1.1"])
    measure("Eight calls in a row, HTTP/1.1", relay, _nginx(rig, relay), CALLS_IN_A_ROW)

    for is_warmed in (False, True):
        relay, token_url = Relay(rig, small["HTTP/1.1"]), Relay(rig, issuer).origin.url
        auth = {"type": "oauth2_client_credentials", "token_url": token_url}
        auth |= {"client_id": "bench", "client_secret": secrets.token_hex()}
        gateway, contender = _toolgate(rig, relay.origin, auth=auth)
        if is_warmed:
            receive(gateway.send(f"/v1/agents/{AGENT}/warm", {}), 202)
            time.sleep(AFTER_WARMING_SECS)
        measure(f"First call with a token, {'warmed' if is_warmed else 'cold'}", relay, contender)
    time.sleep(seconds)
    measure(f"The next call, {seconds:.0f} s later", relay, contender)
    relay = Relay(rig, small["HTTP/1.1"])
    measure("First call without a token", relay, _nginx(rig, relay))

    relay = Relay(rig, large)
    measure("1 MiB answer, cold, HTTP/2", relay, _toolgate(rig, relay.origin)[1])
    # nginx speaks only HTTP/1.1 to an endpoint.
    relay = Relay(rig, large)
    measure("1 MiB answer, cold, HTTP/1.1", relay, _nginx(rig, relay))

    caption = f"Time of each call, in round trips of {ROUND_TRIP_SECS * 1000:.0f} ms."
    yield Table(caption, ["", "round trips", "connections to the endpoint"], rows)


def _toolgate(rig: Rig, origin: Origin, **tool: object) -> tuple[Gateway, Contender]:
    settings = {"server.workers": WORKERS, "limits.result_max_bytes": 2 * LARGE_BYTES}
    gateway = start_gateway(rig, origin, settings, store=secrets.token_hex(4))
    gateway.save_agent(gateway.save_tool(origin.url, "default", **tool))
    return gateway, Contender(gateway.process, gateway.port, TOOLGATE_OK)


def _nginx(rig: Rig, relay: Relay) -> Contender:
    return nginx_contender(rig, relay.origin, workers=WORKERS)


def _round_trips(contender: Contender) -> float:
    """Of one call, on a new connection."""
    started = time.monotonic()
    contender.call()
    return (time.monotonic() - started) / ROUND_TRIP_SECS
