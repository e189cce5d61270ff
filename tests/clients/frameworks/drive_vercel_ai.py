"""Talks to drive_vercel_ai.js, in lines of JSON."""

import asyncio
import json
from contextlib import asynccontextmanager
from pathlib import Path
from subprocess import PIPE


@asynccontextmanager
async def connect(script):
    program = Path(__file__).with_suffix(".js")
    node = await asyncio.create_subprocess_exec("node", program, stdin=PIPE, stdout=PIPE)

    def write(message):
        node.stdin.write(json.dumps(message).encode() + b"\n")

    async def run():
        write([script.url, script.key, script.context, script.calls, script.timeout_secs])
        try:
            while "told" not in (event := json.loads(await node.stdout.readline())):
                write(await script.ask(event["ask"]))
        except asyncio.CancelledError:
            write("cancel")
            raise
        script.told += event["told"]

    try:
        yield run
    finally:
        node.stdin.close()
        assert await node.wait() == 0
