"""Each export must be a value of the provider's own request type, with nothing left over."""

import json

import pytest
from anthropic.types import ToolParam
from google.genai.types import GenerateContentConfig
from openai.types.chat import ChatCompletionFunctionToolParam
from openai.types.responses import FunctionToolParam
from pydantic import BaseModel, ConfigDict, TypeAdapter


class Address(BaseModel):
    city: str


class Order(BaseModel):
    model_config = ConfigDict(extra="forbid")
    address: Address | None = None


BASIC = {"type": "object", "properties": {"id": {"type": "integer"}}, "required": ["id"]}
DRAFT = {"$schema": "https://json-schema.org/draft/2020-12/schema"}
# By name: the fields to save, and the schema that a provider should be given.
TOOLS = {
    "a_basic": ({"parameters": BASIC, "filler": "One moment.", "ask_first": True}, BASIC),
    "b_bare": ({}, {"type": "object", "properties": {}}),
    "c_nested": (
        {"parameters": DRAFT | Order.model_json_schema(), "parameters_dialect": "json_schema"},
        Order.model_json_schema(),
    ),
}


def validated(tool_type, tools):
    # Validation drops the keys that a TypedDict does not declare.
    assert TypeAdapter(list[tool_type]).validate_python(tools, strict=True) == tools
    return tools


def read_openai(tools):
    functions = [tool["function"] for tool in validated(ChatCompletionFunctionToolParam, tools)]
    return [(each["name"], each["description"], each["parameters"]) for each in functions]


def read_openai_responses(tools):
    assert all(tool["strict"] is False for tool in validated(FunctionToolParam, tools))
    return [(tool["name"], tool["description"], tool["parameters"]) for tool in tools]


def read_anthropic(tools):
    tools = validated(ToolParam, tools)
    return [(tool["name"], tool["description"], tool["input_schema"]) for tool in tools]


def read_gemini(tools):
    config = GenerateContentConfig(tools=tools)
    assert config.model_dump(by_alias=True, exclude_none=True) == {"tools": tools}
    assert all(tool.function_declarations for tool in config.tools)
    functions = [each for tool in config.tools for each in tool.function_declarations]
    assert all(each.parameters is None for each in functions)
    return [(each.name, each.description, each.parameters_json_schema) for each in functions]


READERS = {
    "openai": read_openai,
    "openai_responses": read_openai_responses,
    "anthropic": read_anthropic,
    "gemini": read_gemini,
}


@pytest.mark.parametrize("provider", READERS)
def test_an_export_fits_the_providers_type(gateway, origin, rpc, provider):
    saved = [gateway.create_webhook(name, origin.url, **TOOLS[name][0]) for name in TOOLS]
    gateway.give_agent("a1", *saved)
    declared = [(name, "A test tool.", schema) for name, (_, schema) in TOOLS.items()]

    for agent_id, expected in [("a1", declared), ("without_tools", [])]:
        tools = gateway.request("GET", f"/v1/agents/{agent_id}/tools?format={provider}")["tools"]

        assert READERS[provider](tools) == expected
        over_grpc = rpc("ListAgentTools", agent_id=agent_id, format=provider)
        assert json.loads(over_grpc.tools_json) == tools
