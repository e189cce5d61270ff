"""The calls that the profile-guided build learns from. What they miss is optimised for size."""

import secrets
from collections.abc import Callable
from dataclasses import replace
from functools import partial

from contenders import TOOLGATE_OK, Contender
from gateway import start_gateway
from load import Load, grpc_load, http_load, run_load
from mcp_load import STATELESS, WITH_SESSIONS, mcp_load
from origin import Origin, start_origin
from rig import Rig
from scenarios.network import TOKEN
from scenarios.rules import RULES
from workload import CONNECTIONS, answer_body, call_body, records_body

LOAD_SECS = 2
EVERY_DOOR: tuple[Callable[[Contender], Load], ...] = (
    http_load,
    partial(grpc_load, connections=4, streams_each=CONNECTIONS // 4),
    partial(mcp_load, revision=WITH_SESSIONS),
    partial(mcp_load, revision=STATELESS),
)


def train(rig: Rig) -> None:
    small = answer_body()
    http1, http2 = start_origin(rig, small), start_origin(rig, small, http2=True)
    _call(rig, http1, *EVERY_DOOR, http_load, partial(http_load, connections=1), _background_calls)
    _call(rig, http2, *EVERY_DOOR)
    _call(rig, start_origin(rig, small, "keepalive_timeout 0;"), http_load)
    _call(rig, start_origin(rig, records_body(16_384)), http_load, EVERY_DOOR[-1])
    _call(rig, start_origin(rig, records_body(4096), "gzip on; gzip_types *;"), http_load)

    # An existing API, as the importer would describe it.
    auth = {"type": "oauth2_client_credentials", "token_url": start_origin(rig, TOKEN).url}
    auth |= {"client_id": "training", "client_secret": secrets.token_hex()}
    tool = {"request": {"method": "GET"}, "parameters_dialect": "json_schema", "rules": RULES}
    _call(rig, http1, http_load, auth=auth, **tool)


def _call(rig: Rig, origin: Origin, *loads: Callable[[Contender], Load], **tool: object) -> None:
    # So small that it fills, as the default does in a gateway that has run for a while.
    settings = {"limits.replay_max_bytes": 1 << 20}
    gateway = start_gateway(rig, origin, settings, store=secrets.token_hex(4))
    gateway.save_agent(gateway.save_tool(origin.url, "default", **tool))
    contender = Contender(gateway.process, gateway.port, TOOLGATE_OK)
    for load in loads:
        run_load(rig, load(contender), LOAD_SECS)
    # Only a clean exit writes the counts, into the rig's folder.
    gateway.process.stop()


def _background_calls(contender: Contender) -> Load:
    queueing = replace(contender, ok_marks=('"state":"queued"',), ok_status=202)
    return http_load(queueing, 1, call_body(background=True))
