import asyncio
import json
from contextlib import asynccontextmanager

from agents import Agent, Runner, set_tracing_disabled
from agents.testing import ScriptedModel, assistant_message, function_call

import with_openai_agents as recipe

set_tracing_disabled(True)


@asynccontextmanager
async def connect(script, server=None):
    turns = [[function_call(name, args, call_id=id_)] for id_, name, args in script.calls]
    model = ScriptedModel([*turns, [assistant_message("Done.")]])

    async def run():
        given = "Hello."
        while True:
            result = Runner.run_streamed(agent, given)
            try:
                await asyncio.shield(drain(result))
            except asyncio.CancelledError:
                result.cancel()
                raise
            if not result.interruptions:
                break
            given = result.to_state()
            for waiting in result.interruptions:
                agreed = await script.ask(f"{waiting.name} {waiting.arguments}")
                (given.approve if agreed else given.reject)(waiting)
        outputs = [item["output"] for item in model.last_call.input if "output" in item]
        script.told += [text_of(output) for output in outputs]

    async with server or recipe.toolgate(script.url, script.key, script.context) as connected:
        agent = Agent(name="agent", model=model, mcp_servers=[connected])
        yield run


async def drain(result):
    async for _ in result.stream_events():
        pass


def text_of(output):
    if isinstance(output, str):
        return output
    return "\n".join(part.get("text") or json.dumps(part) for part in output)
