"""What is sent and answered: the same bytes for every contender."""

import json
import secrets
from collections.abc import Mapping

CALL_BYTES = 300
ANSWER_BYTES = 256
CONNECTIONS = 64
SMALL_CALLS = f"{CALL_BYTES} B in, {ANSWER_BYTES} B out"

KEY = f"tg_{secrets.token_hex(16)}"
# The load overwrites this with a unique id of the same length.
CALL_ID_SLOT = "#" * 24
ANSWER_MARK = '"state":"shipped"'

AGENT = "a1"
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


def org_id(number: int) -> str:
    return f"org_{number:04}"


def tool_name(number: int) -> str:
    return f"lookup_order_{number:02}"


def end_user_id(number: int) -> str:
    return f"eu_{number:06}"


def call_body(**fields: object) -> str:
    return _padded({**CALL, **fields}, CALL_BYTES)


def new_call(**fields: object) -> object:
    return json.loads(call_body(call_id=secrets.token_hex(len(CALL_ID_SLOT) // 2), **fields))


def answer_body(**fields: object) -> str:
    order = {
        "order_id": 48213,
        "state": "shipped",
        "items": [{"sku": "A-17", "count": 2}, {"sku": "B-4", "count": 1}],
        "total": 59.9,
        "note": "",
    }
    return _padded({**order, **fields}, ANSWER_BYTES)


def records_body(size: int) -> str:
    """As many orders as fit in exactly `size` bytes."""
    orders: list[object] = []
    page = {"orders": orders, "has_more": True, "note": ""}
    while len(compact(page)) <= size:
        orders.append(_order(len(orders)))
    orders.pop()
    return _padded(page, size)


def _order(number: int) -> object:
    return {
        "order_id": 48213 + number * 37,
        "state": ("shipped", "packed", "returned")[number % 3],
        "placed_at": f"2025-03-{number % 28 + 1:02}T09:{number % 60:02}:00Z",
        "gift": number % 5 == 0,
        "coupon": None if number % 4 else "SPRING10",
        "ship_to": {
            "city": ("Leeds", "Zürich", "Austin", "Osaka")[number % 4],
            "floor": number % 9,
        },
        "items": [
            {"sku": f"A-{number + line}", "title": 'Shelf, oak, 24"', "count": line, "price": 19.95}
            for line in range(1, number % 3 + 2)
        ],
        "total": round(59.9 + number * 3.17, 2),
    }


def compact(document: object) -> str:
    return json.dumps(document, separators=(",", ":"))


def _padded(document: Mapping[str, object], size: int) -> str:
    """Compact JSON of exactly `size` bytes, made up by filling its empty `note`."""
    text = compact(document)
    if len(text) > size:
        raise ValueError(f"the document needs {len(text)} bytes, more than {size}")
    return text.replace('"note":""', f'"note":"{"x" * (size - len(text))}"')
