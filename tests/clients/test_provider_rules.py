"""Every export keeps its provider's rules in docs/schemas.md, and calls made from it work."""

import json
import re
from typing import Annotated

import pytest
from jsonschema import Draft202012Validator
from pydantic import Field, TypeAdapter

from generated_schemas import Card, Cash, Order, Part, zod_schemas
from harness.mcp_client import use_mcp

ONE = ["items", "additionalProperties", "contains", "not", "if", "then", "else", "propertyNames"]
LISTS = ["allOf", "anyOf", "oneOf", "prefixItems"]
MAPS = ["properties", "patternProperties", "dependentSchemas", "$defs"]
DRAFT_7 = {"$schema": "http://json-schema.org/draft-07/schema#"}
ORDER = {"quantity": 1, "point": [1, 2], "part": {"name": "a", "parts": [{"name": "b"}]}}
CASH = {"kind": "cash", "amount": 5}


def cases():
    """A schema, arguments that fit it, and arguments that do not."""
    tagged = TypeAdapter(Annotated[Card | Cash, Field(discriminator="kind")])
    yield Order.model_json_schema(), ORDER, {"quantity": 1, "point": [1]}
    yield Part.model_json_schema(), ORDER["part"], {"name": "a", "parts": [{}]}
    yield tagged.json_schema(), {"kind": "card", "last4": "4242"}, {"kind": "card"}
    for target in ["draft-2020-12", "draft-7", "draft-4"]:
        zod = zod_schemas(target)
        yield zod["order"], ORDER, {"quantity": 1, "point": [1, 2, 3]}
        yield zod["either"], {"kind": "card", "last4": "1", "holder[name]": "A"}, {"kind": "cash"}
        yield zod["both"], CASH | {"id": 7}, CASH | {"id": 7, "amount": 0}
        leaf = {"$name": "b", "children": []}
        yield zod["tree"], {"$name": "a", "children": [leaf]}, {"$name": "a", "children": [{}]}
        yield zod["formats"], {"duration": "P1D", "emoji": "🙂"}, {"hostname": "-a"}
    either = {"anyOf": [{"required": ["id"]}, {"required": ["email"]}], "not": {"required": ["x"]}}
    yield {"type": "object", "properties": {"id": {}}, **either}, {"email": "a"}, {}
    properties = {
        "filter[a]": {
            "type": ["array", "null"],
            "items": [{"$ref": "#leaf"}],
            "additionalItems": False,
        },
        "again": {"$ref": "#/properties/filter%5Ba%5D", "maxItems": 0},
        "flag": {"enum": [True, None]},
        "map": {"patternProperties": {r"^\p{L}$": {}}, "additionalProperties": False},
        "pair": {"dependencies": {"a": ["b"], "c": {"required": ["d"]}}, "prefixItems": 7},
    }
    definitions = {"a/b c": {"$id": "#leaf", "type": "integer"}}
    schema = {"type": "object", "properties": properties, "definitions": definitions, **DRAFT_7}
    yield schema, {"filter[a]": [1], "again": [2], "map": {"ž": 1}}, {"filter[a]": [1, 2]}


def subschemas(schema):
    if isinstance(schema, dict):
        yield schema
        inner = [schema.get(keyword) for keyword in ONE]
        inner += [each for keyword in LISTS for each in schema.get(keyword, [])]
        inner += [each for keyword in MAPS for each in schema.get(keyword, {}).values()]
        for each in inner:
            yield from subschemas(each)


def check_common(schema):
    # Without formats, since the patterns are JavaScript's.
    Draft202012Validator.check_schema(schema, format_checker=None)
    assert schema["type"] == "object"
    assert isinstance(schema["properties"], dict)
    assert not {"allOf", "anyOf", "oneOf", "enum", "const", "not", "$ref"} & set(schema)
    targets = ["#", *(f"#/$defs/{name}" for name in schema.get("$defs", {}))]
    for each in subschemas(schema):
        assert each.get("$ref", "#") in targets
        assert not {"definitions", "dependencies", "additionalItems", "$id"} & set(each)


def check_openai(schema):
    for each in subschemas(schema):
        if "array" in each.get("type", ""):
            assert isinstance(each["items"], dict)
        for pattern in [each.get("pattern", ""), *each.get("patternProperties", {})]:
            re.compile(pattern)
            assert not re.search(r"\(\?<?[=!]", pattern)


def check_anthropic(schema):
    assert all(re.fullmatch(r"[a-zA-Z0-9_.-]{1,64}", name) for name in schema["properties"])


def check_gemini(schema):
    check_openai(schema)
    assert all(re.fullmatch(r"[a-zA-Z_]\w{0,63}", name, re.ASCII) for name in schema["properties"])
    for each in subschemas(schema):
        assert "$ref" not in each or set(each) <= {"$ref", "description", "default"}
        assert all(type(value) in (str, int, float) for value in each.get("enum", []))
        assert set(each.get("required", [])) <= set(each.get("properties", {}))
    for name, definition in schema.get("$defs", {}).items():
        required = [definition["properties"][key] for key in definition.get("required", [])]
        assert f'"#/$defs/{name}"' not in json.dumps(required)


def exports(gateway, provider):
    if provider == "mcp":
        return [tool["inputSchema"] for tool in use_mcp(gateway)["tools"]]
    tools = gateway.request("GET", f"/v1/agents/a1/tools?format={provider}")["tools"]
    if provider == "gemini":
        return [tool["parametersJsonSchema"] for tool in tools[0]["functionDeclarations"]]
    return [tool.get("input_schema") or tool.get("function", tool)["parameters"] for tool in tools]


def as_exported(arguments, schema):
    """Under the names that a model would read in `schema`."""

    def letters(name):
        return re.sub(r"[\W_]", "", name)

    names = {letters(name): name for name in schema["properties"]}
    return {names[letters(name)]: value for name, value in arguments.items()}


RULES = {
    "openai": [check_openai],
    "openai_responses": [check_openai],
    "anthropic": [check_anthropic],
    "gemini": [check_gemini],
    "mcp": [check_openai, check_anthropic],
}


@pytest.mark.parametrize("provider", RULES)
def test_an_export_keeps_the_rules_and_its_calls_work(gateway, origin, provider):
    rows = list(cases())
    tools = [
        gateway.create_webhook(
            f"t{number}", origin.url, parameters=saved, parameters_dialect="json_schema"
        )
        for number, (saved, _, _) in enumerate(rows)
    ]
    gateway.give_agent("a1", *tools)

    for tool, schema, (_, fitting, unfitting) in zip(
        tools, exports(gateway, provider), rows, strict=True
    ):
        for check in [check_common, *RULES[provider]]:
            check(schema)
        # Python's validator cannot read the patterns that only Anthropic is sent.
        if r"\\p{" not in json.dumps(schema) or provider != "anthropic":
            Draft202012Validator(schema).validate(as_exported(fitting, schema))
        result = gateway.call(tool["name"], arguments=as_exported(fitting, schema))
        assert result["ok"], (schema, result)
        assert json.loads(origin.received[-1].body)["arguments"] == fitting
        result = gateway.call(tool["name"], arguments=as_exported(unfitting, schema))
        assert result["outcome"] == "invalid_arguments", schema


def test_a_merged_union_keeps_what_the_model_needs(gateway, origin):
    saved = zod_schemas("draft-2020-12")["either"]
    fields = {"parameters": saved, "parameters_dialect": "json_schema"}
    gateway.give_agent("a1", gateway.create_webhook("pay", origin.url, **fields))

    [schema] = exports(gateway, "anthropic")

    assert schema["required"] == ["kind"]
    assert [branch["const"] for branch in schema["properties"]["kind"]["anyOf"]] == ["card", "cash"]
    assert schema["description"] == "Give one of these sets of arguments: last4; or amount."
