"""Schemas are saved just as Pydantic and zod write them, and then enforced."""

import json

import pytest

from generated_schemas import Order, Part, zod_schemas

# An argument, values that fit it, and values that do not.
ORDER_VALUES = [
    ("quantity", [1, 10], [0, 11, 1.5, "1", None]),
    ("sku", ["ABC-17"], ["abc-17"]),
    ("speed", ["fast"], ["warp"]),
    ("address", [None, {"city": "Brno"}], [{}, {"city": "B"}, "Brno"]),
    ("payment", [{"kind": "cash"}, {"kind": "card", "last4": "4242"}], [{"kind": "card"}]),
    ("point", [[1, 2.5]], [[1, "2"], [1], [1, 2, 3]]),
    ("counts", [{"a": 1}], [{"a": "1"}]),
    ("id", ["3f2b8c1e-5d4a-4b6f-9a7c-0e1d2c3b4a59"], ["3f2b8c1e"]),
    ("at", ["2030-01-31T10:00:00Z"], ["2030-02-31T10:00:00Z", "tomorrow"]),
    ("part", [{"name": "a", "parts": [{"name": "b"}]}], [{"name": "a", "parts": [{}]}]),
    ("undeclared", [], [1]),
]
FORMAT_VALUES = [
    ("email", ["a.b@example.test"], ["a..b@example.test", "a.b"]),
    ("url", ["https://example.test/a?b=1"], ["not a url"]),
    ("ipv4", ["192.0.2.1"], ["192.0.2"]),
    ("ipv6", ["2001:db8::1"], ["2001:db8:::1"]),
    ("date", ["2030-01-31"], ["2030-02-31"]),
    ("time", ["10:15:00"], ["25:15:00"]),
    ("duration", ["P3DT4H", "P2W", "PT1.5S", "P1Y2D"], ["3 days", "P1WT1H", "PT"]),
    ("emoji", ["🙂"], ["1"]),
    ("hostname", ["example.test"], ["-example.test"]),
    ("phone", ["+15555550123"], ["5555550123"]),
    ("base64", ["a2V5"], ["a2V5!"]),
    ("prefixed", ["A-17"], ["B-17"]),
]


@pytest.fixture(params=["pydantic", "draft-2020-12", "draft-7", "draft-4"])
def order_schema(request):
    if request.param == "pydantic":
        return Order.model_json_schema()
    return zod_schemas(request.param)["order"]


def check_enforced(gateway, origin, schema, required, table):
    tool = gateway.create_webhook(
        "order", origin.url, parameters=schema, parameters_dialect="json_schema"
    )
    assert tool["parameters"] == schema
    accepted = []
    for name, fitting, unfitting in table:
        for value in fitting:
            accepted.append(required | {name: value})
            response = gateway.call("order", arguments=accepted[-1])
            assert response["outcome"] == "ok", (name, value, response)
        for value in unfitting:
            response = gateway.call("order", arguments=required | {name: value})
            assert response["outcome"] == "invalid_arguments", (name, value)
            assert name in response["error"]
    assert [json.loads(request.body)["arguments"] for request in origin.received] == accepted


def test_a_model_is_enforced(gateway, origin, order_schema):
    check_enforced(gateway, origin, order_schema, {"quantity": 1}, ORDER_VALUES)

    assert "quantity" in gateway.call("order", arguments={})["error"]


@pytest.mark.parametrize("row", FORMAT_VALUES, ids=lambda row: row[0])
def test_zods_string_formats_are_enforced(gateway, origin, row):
    schema = zod_schemas("draft-2020-12")["formats"]
    schema["properties"] = {row[0]: schema["properties"][row[0]]}

    check_enforced(gateway, origin, schema, {}, [row])


def test_a_model_that_refers_to_itself_is_enforced_and_can_be_mapped(gateway, origin):
    schema = Part.model_json_schema()
    assert set(schema) == {"$defs", "$ref"}
    rows = [("parts", [[{"name": "b", "parts": []}]], [[{}], [{"name": "b", "parts": [7]}]])]
    check_enforced(gateway, origin, schema, {"name": "a"}, rows)

    request = {"method": "GET", "path": {"name": {"argument": "name"}}}
    fields = {"parameters": schema, "parameters_dialect": "json_schema", "request": request}
    gateway.create_webhook("part", origin.url + "/{name}", **fields)
    assert gateway.call("part", arguments={"name": "bolt"})["ok"]
    assert origin.received[-1].path == "/bolt"


def test_leading_lookaheads_are_enforced(gateway, origin):
    code = {"type": ["string", "null"], "pattern": r"^(?=.*[\d)])(?!(a|b))\S{3,}$"}
    schema = {"type": "object", "properties": {"code": code}}

    rows = [("code", ["xy1", "xa)", None], ["xyz", "ay1", "x1"])]
    check_enforced(gateway, origin, schema, {}, rows)


def test_the_basic_dialect_points_to_the_other(gateway, order_schema):
    tool = {"name": "order", "description": "Orders.", "kind": "app", "parameters": order_schema}

    refusal = gateway.request("POST", "/v1/tools", tool, expect=422)

    assert "parameters_dialect" in refusal["error"]["message"]
