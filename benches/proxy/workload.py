"""What is sent and answered: the same bytes for every contender."""

import json
import secrets
from collections.abc import Mapping

KEY = f"tg_{secrets.token_hex(16)}"
# load.lua overwrites this with a unique id of the same length.
CALL_ID_SLOT = "#" * 24
ANSWER_MARK = '"state":"shipped"'

TOOL = {
    "name": "lookup_order",
    "description": "Finds an order by its number.",
    "kind": "webhook",
    "parameters": {
        "type": "object",
        "properties": {
            "order_id": {"type": "integer"},
            "detail": {"type": "string", "enum": ["summary", "full"]},
            "note": {"type": "string"},
        },
        "required": ["order_id"],
    },
}
CALL = {
    "tool": TOOL["name"],
    "call_id": CALL_ID_SLOT,
    "session_id": "session_5f1c9a7e",
    "end_user_id": "eu_83b2d6",
    "arguments": {"order_id": 48213, "detail": "full", "note": ""},
    "variables": {"caller_number": "+15555550123"},
}


def call_body(size: int, **fields: object) -> str:
    return _padded({**CALL, **fields}, size)


def answer_body(size: int) -> str:
    order = {
        "order_id": 48213,
        "state": "shipped",
        "items": [{"sku": "A-17", "count": 2}, {"sku": "B-4", "count": 1}],
        "total": 59.9,
        "note": "",
    }
    return _padded(order, size)


def _padded(document: Mapping[str, object], size: int) -> str:
    """Compact JSON of exactly `size` bytes, made up by filling its empty `note`."""
    text = json.dumps(document, separators=(",", ":"))
    if len(text) > size:
        raise ValueError(f"the document needs {len(text)} bytes, more than {size}")
    return text.replace('"note":""', f'"note":"{"x" * (size - len(text))}"')
