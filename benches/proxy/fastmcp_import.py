"""Prints the tools that FastMCP makes of an OpenAPI document, for the scenario `import`."""

import asyncio
import json
import sys
from pathlib import Path

import httpx2
import yaml
from fastmcp import FastMCP


def main() -> None:
    file = Path(sys.argv[1])
    text = file.read_text()
    document = json.loads(text) if file.suffix == ".json" else yaml.load(text, yaml.CSafeLoader)
    # It is never used, and names no real host.
    client = httpx2.AsyncClient(base_url="http://127.0.0.1:9")
    tools = asyncio.run(FastMCP.from_openapi(document, client).list_tools())
    json.dump(
        {"tools": [{"parameters": tool.parameters} for tool in tools]}, sys.stdout, default=str
    )


if __name__ == "__main__":
    main()
