from contextlib import asynccontextmanager

from pydantic_ai import Agent, ModelResponse, TextPart, ToolCallPart, ToolReturnPart
from pydantic_ai.models.function import FunctionModel

import with_pydantic_ai as recipe


@asynccontextmanager
async def connect(script):
    turns = iter([ToolCallPart(name, args, id_) for id_, name, args in script.calls])

    def model(messages, _):
        for part in messages[-1].parts:
            if isinstance(part, ToolReturnPart):
                script.told.append(part.model_response_str())
        return ModelResponse([next(turns, TextPart("Done."))])

    toolset = recipe.toolgate(script.url, script.key, script.context, script.ask)
    async with Agent(FunctionModel(model), toolsets=[toolset]) as agent:
        yield lambda: agent.run("Hello.")
