"""Loaded by schemathesis: steers some requests to real ids, and records which got a 2xx."""

import json
import os
import zlib
from pathlib import Path
from typing import Any

import schemathesis
from schemathesis import Case, HookContext, Response

_SEEDED = json.loads(os.environ["SEEDED"])
_SUCCESSES = Path(os.environ["SUCCESSES"])
_succeeded: set[str] = set()


@schemathesis.hook
def before_call(context: HookContext, case: Case[Any], kwargs: dict[str, object]) -> None:
    # Decided by the case's content, so that a replay is steered the same way.
    content = (case.path_parameters, case.query, case.headers, case.body)
    # Until an operation has succeeded once, all its cases are steered.
    draw = zlib.crc32(ascii(content).encode()) if case.operation.label in _succeeded else 0
    steer = draw % 2 == 0
    if steer:
        case.headers.pop("Toolgate-Org", None)
        case.query.pop("session_id", None)
    if draw % 8 == 0 and case.media_type and case.operation.label in _SEEDED["bodies"]:
        case.body = _SEEDED["bodies"][case.operation.label]
    # Pruning would delete what is kept.
    case.query.pop("prune", None)
    if steer and "/import/" in case.path:
        case.query = {"integration": "made"}

    for name, value in case.path_parameters.items():
        kept, spare = _SEEDED["ids"][case.path.split("/")[2]]
        # Suspending `default`, or deleting what is kept, would blind the rest of the run.
        protected = value == kept or (value == "default" and case.method != "GET")
        if steer or protected:
            case.path_parameters[name] = spare if case.method == "DELETE" else kept
    # Grants have an integration of their own, since a generated patch could end them.
    if steer and "/grants" in case.path:
        case.path_parameters["integration_id"] = "granted"
    if steer and "/remote-tools" in case.path:
        case.path_parameters["integration_id"] = "remote"


@schemathesis.hook
def after_call(context: HookContext, case: Case[Any], response: Response) -> None:
    if 200 <= response.status_code < 300:
        _succeeded.add(case.operation.label)
        with _SUCCESSES.open("a") as successes:
            print(case.operation.label, file=successes)
