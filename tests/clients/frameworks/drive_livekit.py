import asyncio
import json
from contextlib import asynccontextmanager

from livekit.agents import DEFAULT_API_CONNECT_OPTIONS, Agent, AgentSession, llm

import with_livekit as recipe


class Model(llm.LLM):
    def __init__(self, script):
        super().__init__()
        self.script, self.turns = script, list(script.calls)

    def chat(self, *, chat_ctx, tools=None, **_):
        outputs = [item.output for item in chat_ctx.items if item.type == "function_call_output"]
        self.script.told[:] = outputs
        options = DEFAULT_API_CONNECT_OPTIONS
        return Turn(self, chat_ctx=chat_ctx, tools=tools or [], conn_options=options)


class Turn(llm.LLMStream):
    async def _run(self):
        delta = llm.ChoiceDelta(role="assistant", content="Done.")
        if self._llm.turns:
            id_, name, args = self._llm.turns.pop(0)
            call = llm.FunctionToolCall(call_id=id_, name=name, arguments=json.dumps(args))
            delta = llm.ChoiceDelta(role="assistant", tool_calls=[call])
        self._event_ch.send_nowait(llm.ChatChunk(id="turn", delta=delta))


@asynccontextmanager
async def connect(script, toolgate=None):
    model = Model(script)

    async def run():
        try:
            await asyncio.shield(session.generate_reply(user_input="Hello."))
        except asyncio.CancelledError:
            # The person speaks up, and the model cancels its call with LiveKit's tool for that.
            model.turns = [("undo", "lk_agents_cancel_task", {"call_id": script.calls[0][0]})]
            session.interrupt()
            session.generate_reply(user_input="Never mind.")
            raise

    async with (
        toolgate or recipe.toolgate(script.url, script.key, script.context, script.ask) as tools,
        AgentSession(llm=model, vad=None, turn_handling={"turn_detection": "manual"}) as session,
    ):
        session.on("conversation_item_added", lambda added: note_speech(script, added.item))
        await session.start(Agent(instructions="Help.", tools=tools), record=False)
        yield run


def note_speech(script, item):
    if item.type == "message" and item.role == "assistant":
        script.said.append(item.text_content)
