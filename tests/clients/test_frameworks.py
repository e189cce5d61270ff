"""Each recipe in examples/frameworks, under its real framework and a scripted model."""

import asyncio
import json
import re
from contextlib import asynccontextmanager, closing, suppress
from functools import partial
from importlib import import_module

import pytest

from frameworks import Script

pytestmark = pytest.mark.loopback_only

FRAMEWORKS = ["openai_agents", "pydantic_ai", "langchain", "livekit", "vercel_ai"]
PARAMETERS = {"type": "object", "properties": {"id": {"type": "integer"}}, "required": ["id"]}
VARIABLES = {"name": "José 李"}
CONTEXT = {
    "toolgate/session_id": "s1",
    "toolgate/end_user_id": "eu_1",
    "toolgate/variables": VARIABLES,
}
FILLER = "One moment, please."
PATIENCE_SECS = 60
OPENED = "toolgate_connections_opened_total"
WARMED = 'toolgate_api_requests_total{route="/v1/agents/{agent_id}/warm",status="202"}'


@pytest.fixture(autouse=True)
def tools(gateway, origin):
    create = partial(gateway.create_webhook, url=origin.url, parameters=PARAMETERS)
    create = partial(create, timeout_ms=30_000)
    gateway.give_agent(
        "a1",
        create("book", delivery="at_most_once", filler=FILLER),
        create("text", repeat_window_secs=60),
        create("refund", ask_first=True, confirm_prompt="Refund order {id}?"),
        create("list_orders", result_max_bytes=200, result_overflow="shrink"),
        create("look_up", delivery="idempotent"),
    )


@pytest.fixture(params=FRAMEWORKS)
def driver(request):
    return import_module(f"frameworks.drive_{request.param}")


def script_for(gateway, *tools, **fields):
    calls = [(f"call_{turn}", tool, {"id": 7}) for turn, tool in enumerate(tools, 1)]
    return Script(f"http://{gateway.api}/v1/agents/a1/mcp", gateway.key, CONTEXT, calls, **fields)


def converse(connecting, meanwhile=None):
    """Runs the agent to its end. `meanwhile` gets the run, and may cancel it."""

    async def main():
        async with connecting as run, asyncio.timeout(PATIENCE_SECS):
            running = asyncio.create_task(run())
            if meanwhile:
                await meanwhile(running)
            await asyncio.wait([running])
            if not running.cancelled():
                running.result()

    asyncio.run(main())


async def until(holds):
    while not holds():
        await asyncio.sleep(0.02)


def envelopes(origin):
    return [json.loads(request.body) for request in origin.received]


def answer_after_a_retry(gateway, origin):
    """The first call keeps its place while it runs, so a second place in flight is its retry."""
    origin.gate.clear()

    async def meanwhile(running):
        await until(lambda: running.done() or gateway.metric("toolgate_calls_in_flight") == 2)
        origin.gate.set()

    return meanwhile


def cancel_once_sent(origin):
    origin.silent = True

    async def meanwhile(running):
        await until(lambda: origin.received)
        running.cancel()
        await until(origin.hung_up.is_set)

    return meanwhile


def test_a_slow_booking_that_is_retried_happens_once(gateway, origin, driver, monkeypatch):
    script = script_for(gateway, "book", timeout_secs=3)
    if hasattr(driver, "recipe"):
        monkeypatch.setattr(driver.recipe, "TIMEOUT_SECS", script.timeout_secs)

    converse(driver.connect(script), answer_after_a_retry(gateway, origin))

    [sent] = envelopes(origin)
    ids = [sent[name] for name in ["call_id", "session_id", "end_user_id", "variables"]]
    assert ids == ["call_1", "s1", "eu_1", VARIABLES]
    assert gateway.metric("toolgate_calls_replayed_total") >= 1
    [told] = script.told
    assert "shipped" in told


def test_a_booking_whose_connection_is_lost_happens_once(gateway, origin, driver):
    script, connections = script_for(gateway, "book", "look_up"), []
    origin.gate.clear()

    async def relay(reader, writer):
        connections.append(writer)
        upstream_reader, upstream = await asyncio.open_connection(*gateway.api.split(":"))
        await asyncio.gather(pipe(reader, upstream), pipe(upstream_reader, writer))

    async def pipe(reader, writer):
        with closing(writer), suppress(ConnectionError):
            while data := await reader.read(65536):
                writer.write(data)

    @asynccontextmanager
    async def through_a_relay():
        async with await asyncio.start_server(relay, "127.0.0.1", 0) as server:
            port = server.sockets[0].getsockname()[1]
            script.url = script.url.replace(gateway.api, f"127.0.0.1:{port}")
            async with driver.connect(script) as run:
                yield run

    async def lose_the_connection(_):
        await until(lambda: origin.received)
        for connection in connections:
            connection.transport.abort()
        origin.gate.set()

    converse(through_a_relay(), lose_the_connection)

    assert [sent["tool"] for sent in envelopes(origin)] == ["book", "look_up"]
    assert ["shipped" in told for told in script.told] == [True, True]


def test_the_tools_are_warmed_once_before_the_model_calls_any(gateway, origin, driver):
    async def wait_for_a_connection(_):
        await until(lambda: gateway.metric(OPENED) == 1)

    converse(driver.connect(script_for(gateway)), wait_for_a_connection)

    assert (gateway.metric(WARMED), origin.received) == (1, [])


def test_a_model_that_asks_again_is_told_so(gateway, origin, driver):
    script = script_for(gateway, "text", "text")

    converse(driver.connect(script))

    assert len(origin.received) == 1
    assert ["shipped" in told for told in script.told] == [True, True]
    assert ["repeats an earlier call" in told for told in script.told] == [False, True]


def test_a_refund_waits_for_a_yes_and_then_runs_once(gateway, origin, driver):
    asked, answers = [], iter([False, True])

    async def ask(prompt):
        assert not origin.received
        asked.append(prompt)
        return next(answers)

    script = script_for(gateway, "refund", "refund", ask=ask)

    converse(driver.connect(script))

    # OpenAI Agents asks by itself, and so has only the call to show.
    asks_by_itself = driver.__name__.endswith("openai_agents")
    assert asked == ['refund {"id":7}' if asks_by_itself else "Refund order 7?"] * 2
    assert [sent["call_id"] for sent in envelopes(origin)] == ["call_2"]
    assert ["shipped" in told for told in script.told] == [False, True]
    assert "tgc_" not in str(script.told)


def test_a_cut_and_a_failure_are_visible_to_the_model(gateway, origin, driver):
    origin.answer = {"orders": [{"id": number} for number in range(100, 130)]}
    script = script_for(gateway, "list_orders", "list_orders")
    script.calls[1][2]["id"] = "seven"

    converse(driver.connect(script))

    shrunk, refused = script.told
    assert "100" in shrunk
    assert re.search(r"shrunk to fit: .*orders.* lost \d+ of 30 items", shrunk)
    assert "must be an integer" in refused


def test_a_cancel_aborts_an_idempotent_call(gateway, origin, driver):
    converse(driver.connect(script_for(gateway, "look_up")), cancel_once_sent(origin))

    assert len(origin.received) == 1
    assert gateway.metric('toolgate_calls_total{kind="webhook",outcome="cancelled"}') == 1


def test_livekit_speaks_the_filler_while_it_waits(gateway, origin):
    script = script_for(gateway, "book")
    origin.gate.clear()

    async def answer_after_the_filler(_):
        await until(lambda: script.said)
        origin.gate.set()

    converse(import_module("frameworks.drive_livekit").connect(script), answer_after_the_filler)

    assert script.said == [FILLER, "Done."]


def test_openai_agents_books_once_with_only_a_session_header(gateway, origin):
    from agents.mcp import MCPServerStreamableHttp

    script = script_for(gateway, "book")
    headers = {"Authorization": f"Bearer {gateway.key}", "Toolgate-Session": "s1"}
    server = MCPServerStreamableHttp({"url": script.url, "headers": headers}, max_retry_attempts=2)
    connecting = import_module("frameworks.drive_openai_agents").connect(script, server)

    converse(connecting, answer_after_a_retry(gateway, origin))

    assert len(origin.received) == 1
    [told] = script.told
    assert "shipped" in told
    assert "repeats an earlier call" in told


def test_livekits_own_client_cancels_too(gateway, origin):
    from livekit.agents.llm import ToolFlag, mcp

    script = script_for(gateway, "look_up")
    headers = {"Authorization": f"Bearer {gateway.key}"}

    @asynccontextmanager
    async def own_client():
        server = mcp.MCPServerHTTP(script.url, headers=headers, client_session_timeout_seconds=35)
        options = {"look_up": {"flags": ToolFlag.CANCELLABLE}}
        yield [mcp.MCPToolset(id="toolgate", mcp_server=server, tool_options=options)]

    connecting = import_module("frameworks.drive_livekit").connect(script, own_client())

    converse(connecting, cancel_once_sent(origin))

    assert gateway.metric('toolgate_calls_total{kind="webhook",outcome="cancelled"}') == 1
