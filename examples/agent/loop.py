"""An agent loop, whichever protocol carries its calls. Messages are in OpenAI's chat format."""

import argparse
import json
import os
import uuid
from collections.abc import Callable
from typing import Any

Json = dict[str, Any]
# Takes the fields of a call, and gives its result, both named as over HTTP.
CallTool = Callable[[Json], Json]


def read_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(epilog="The API key is read from TOOLGATE_KEY.")
    parser.add_argument("tool", help="the tool that the stand-in model calls")
    parser.add_argument("arguments", help="its arguments, as JSON")
    parser.add_argument("--gateway", default="127.0.0.1:8080", help="host:port, without TLS")
    parser.add_argument("--agent", default="demo")
    parser.add_argument("--session", default="demo")
    options = parser.parse_args()
    options.key = os.environ.get("TOOLGATE_KEY") or parser.error("TOOLGATE_KEY is not set")
    return options


def run(options: argparse.Namespace, tools: list[Json], call_tool: CallTool) -> None:
    print("Tools:", ", ".join(tool["function"]["name"] for tool in tools))
    messages: list[Json] = [{"role": "user", "content": "Can you help me?"}]
    while True:
        turn = stand_in_model(options, messages, tools)
        messages.append(turn)
        if not turn.get("tool_calls"):
            print("Agent:", turn["content"])
            return
        for tool_call in turn["tool_calls"]:
            call = {
                "tool": tool_call["function"]["name"],
                "arguments": tool_call["function"]["arguments"],
                "call_id": tool_call["id"],
                "agent_id": options.agent,
                "session_id": options.session,
            }
            content = answer(call, call_tool)
            messages.append({"role": "tool", "tool_call_id": tool_call["id"], "content": content})


def answer(call: Json, call_tool: CallTool) -> str:
    """What the model is told. It never sees the confirmation token or the result's variables."""
    response = call_tool(call)
    if response["outcome"] == "needs_confirmation":
        if input(f"{response['confirmation_prompt']} [y/N] ").strip().lower() != "y":
            return json.dumps({"error": "The person said no."})
        response = call_tool(call | {"confirmation_token": response["confirmation_token"]})
    told = response["result"]
    if not response["ok"]:
        told = {"error": response["error"], "result": told}
    headers = [f"{name}: {value}" for name, value in response.get("headers", {}).items()]
    lines = [json.dumps(told, ensure_ascii=False), response.get("notice"), *headers]
    return "\n".join(line for line in lines if line)


def stand_in_model(options: argparse.Namespace, messages: list[Json], tools: list[Json]) -> Json:
    """No model runs here: this makes one fixed tool call, then repeats its answer.

    To use a real one, pass it `messages` and `tools`, and return its message.
    """
    if messages[-1]["role"] == "tool":
        return {"role": "assistant", "content": messages[-1]["content"]}
    function = {"name": options.tool, "arguments": options.arguments}
    tool_call = {"id": f"call_{uuid.uuid4().hex}", "type": "function", "function": function}
    return {"role": "assistant", "content": None, "tool_calls": [tool_call]}
