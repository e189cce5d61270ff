"""The agent loop over HTTP, with the standard library only."""

import json
import sys
from contextlib import suppress
from typing import Any
from urllib.error import HTTPError, URLError
from urllib.parse import quote
from urllib.request import Request, urlopen

import loop

# Longer than any tool's timeout, so that a slow tool comes back as a result.
TIMEOUT_SECS = 35


def main() -> None:
    options = loop.read_options()
    headers = {"Authorization": f"Bearer {options.key}", "Content-Type": "application/json"}

    def send(path: str, body: loop.Json | None = None) -> Any:
        data = None if body is None else json.dumps(body).encode()
        request = Request(f"http://{options.gateway}{path}", data, headers)
        with urlopen(request, timeout=TIMEOUT_SECS) as response:
            return json.load(response)

    agent = f"/v1/agents/{quote(options.agent, safe='')}"
    # Connects to the tools while the person is still speaking. Calls work without it.
    with suppress(OSError):
        send(f"{agent}/warm", {})
    try:
        tools = send(f"{agent}/tools?format=openai")["tools"]
        loop.run(options, tools, lambda call: send("/v1/calls", call))
    except HTTPError as refusal:
        error = json.load(refusal)["error"]
        sys.exit(f"{error['code']}: {error['message']}")
    except URLError as failure:
        sys.exit(f"Cannot reach {options.gateway}: {failure.reason}")


if __name__ == "__main__":
    main()
