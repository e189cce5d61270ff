"""The small call, as an MCP client of either revision sends it."""

import json
from dataclasses import replace

from contenders import Contender
from load import Load, http_load
from workload import AGENT, ANSWER_MARK, CALL_ID_SLOT, CONNECTIONS, call_body, compact

WITH_SESSIONS, STATELESS = "2025-11-25", "2026-07-28"
_PREFIX = "io.modelcontextprotocol/"


def mcp_load(contender: Contender, revision: str, connections: int = CONNECTIONS) -> Load:
    call = json.loads(call_body())
    context = ("call_id", "session_id", "end_user_id", "variables")
    meta = {f"toolgate/{name}": call[name] for name in context}
    headers = ["Accept: application/json, text/event-stream", f"MCP-Protocol-Version: {revision}"]
    if revision == STATELESS:
        meta[f"{_PREFIX}protocolVersion"] = revision
        meta[f"{_PREFIX}clientInfo"] = {"name": "runtime", "version": "1.0"}
        meta[f"{_PREFIX}clientCapabilities"] = {"elicitation": {"form": {}}}
        headers += ["Mcp-Method: tools/call", f"Mcp-Name: {call['tool']}"]
    else:
        headers += [f"Mcp-Session-Id: mcp_{'0' * 32}"]
    params = {"name": call["tool"], "arguments": call["arguments"], "_meta": meta}
    message = {"jsonrpc": "2.0", "id": CALL_ID_SLOT, "method": "tools/call", "params": params}
    # The answer comes inside a string.
    marks = (
        mark.replace('"', '\\"') if mark == ANSWER_MARK else mark for mark in contender.ok_marks
    )
    return http_load(
        replace(contender, ok_marks=tuple(marks)),
        connections,
        compact(message),
        path=f"/v1/agents/{AGENT}/mcp",
        headers=headers,
    )
