"""Agents, the log and dead jobs in the console."""

import ast
import json
import subprocess

import pytest
from playwright.sync_api import expect

pytestmark = pytest.mark.loopback_only


@pytest.fixture
def settings():
    return {"background.retry_schedule_secs": []}


def until_shown(console, screen, text):
    """For what the gateway writes in the background."""
    for _ in range(300):
        console.open(screen)
        if console.page.get_by_text(text).count():
            return
    raise AssertionError(f"{screen} never showed {text}")


def test_an_agent_gets_tools_and_code_that_reaches_them(console, gateway, origin):
    first, second = (gateway.create_webhook(name, origin.url) for name in ["first", "second"])
    agent = "desk'$(id)\"/1"
    console.open("/new-agent")
    console.fill({"Agent's id": agent})
    for action in ["Add first", "Add second", "Move up second", "Save"]:
        console.press(action)
    console.expect_title(agent)
    listed = gateway.request("GET", "/v1/agents")["data"]
    assert listed == [{"id": agent, "tool_ids": [second["id"], first["id"]]}]

    for framework in ["OpenAI Agents", "pydantic-ai", "LangChain", "LiveKit Agents"]:
        console.press(framework)
        code = console.code(f"Connect {framework}").inner_text()
        compile(code, framework, "exec", ast.PyCF_ALLOW_TOP_LEVEL_AWAIT)
        assert "toolgate(url, key, context" in code
    console.press("Vercel AI SDK")
    console.unfold("with_vercel_ai.ts")
    expect(console.code("with_vercel_ai.ts")).to_contain_text("export async function toolgate")
    console.press("Any MCP client")
    url = json.loads(console.code("MCP settings").inner_text())["mcpServers"]["toolgate"]["url"]
    assert url == f"{console.url}/v1/agents/desk'%24(id)%22%2F1/mcp"
    console.press("curl")
    command = ["sh", "-c", console.code("A call").inner_text()]
    run = subprocess.run(
        command, env={"TOOLGATE_KEY": gateway.key}, capture_output=True, check=True
    )
    assert json.loads(run.stdout)["ok"]
    assert json.loads(origin.received[0].body)["agent_id"] == agent

    console.follow("Edit")
    console.press("Remove first")
    gateway.request("DELETE", "/v1/tools/first", expect=204)
    console.press("Save")
    console.expect_text("Somebody else changed this")
    console.press("Save")
    console.expect_text("Connect it")
    console.press("Delete")
    console.expect_text("It loses its 1 tool")
    console.press("Delete")
    console.expect_text("No agents yet")


def test_the_log_is_filtered_by_tool_session_and_outcome(console, gateway, origin):
    for name in ["first", "second"]:
        gateway.create_webhook(name, origin.url)
    gateway.call("first", session_id="s1")
    gateway.call("second", session_id="s1")
    origin.status = 500
    gateway.call("second", session_id="s2")
    until_shown(console, "/log", "HTTP 500")

    rows = console.page.locator("tbody tr")
    console.follow("s1")
    expect(rows).to_contain_text(["second", "first"])
    console.fill({"Session": "", "Tool": "Second "})
    expect(rows).to_contain_text(["http_error", "ok"])
    console.fill({"Outcome": "http_error"})
    expect(rows).to_have_count(1)
    console.fill({"Session": "not an id"})
    expect(console.fault_beside(console.field("Session"))).to_contain_text("visible ASCII")


def test_a_dead_job_is_retried_and_looked_up(console, gateway, origin):
    gateway.create_webhook("send_receipt", origin.url)
    origin.status = 500
    job = {"tool": "send_receipt", "background": True, "call_id": "c/1", "session_id": "s&1"}
    gateway.request("POST", "/v1/calls", job, expect=202)
    until_shown(console, "/jobs", "send_receipt")

    origin.status = 200
    console.press("Retry")
    console.expect_text("No dead jobs")
    until_shown(console, "/log?outcome=ok", "HTTP 200")
    console.open("/jobs")
    console.fill({"Call's id": "c/1", "Session's id": "s&1"})
    console.press("Look up")
    expect(console.code("Its result")).to_contain_text("shipped")
    assert len(origin.received) == 2
