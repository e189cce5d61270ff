from contextlib import asynccontextmanager

from langchain.agents import create_agent
from langchain.agents.middleware import ToolRetryMiddleware
from langchain.messages import AIMessage, ToolMessage
from langchain_core.language_models.fake_chat_models import GenericFakeChatModel

import with_langchain as recipe


@asynccontextmanager
async def connect(script):
    class Model(GenericFakeChatModel):
        def bind_tools(self, tools, **_):
            assert {name for _, name, _ in script.calls} <= {tool.name for tool in tools}
            return self

        def _generate(self, messages, *args, **kwargs):
            if isinstance(messages[-1], ToolMessage):
                script.told.append(messages[-1].text)
            return super()._generate(messages, *args, **kwargs)

    calls = [{"id": id_, "name": name, "args": args} for id_, name, args in script.calls]
    turns = [*(AIMessage("", tool_calls=[call]) for call in calls), AIMessage("Done.")]
    async with recipe.toolgate(script.url, script.key, script.context, script.ask) as gate:
        agent = create_agent(Model(messages=iter(turns)), middleware=[ToolRetryMiddleware(), gate])
        yield lambda: agent.ainvoke({"messages": ["Hello."]})
