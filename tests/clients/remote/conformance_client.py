"""The client that the conformance suite runs: a platform that uses a server through a gateway.

It does only what a platform must: approve tools, call them, and send a person to give consent.
"""

import json
import os
import secrets
import sys
from http.client import HTTPConnection
from urllib.parse import parse_qsl, urlsplit

SCENARIO = os.environ["MCP_CONFORMANCE_SCENARIO"]
CONTEXT = json.loads(os.environ.get("MCP_CONFORMANCE_CONTEXT", "{}"))
NAME = f"s{secrets.token_hex(4)}"
INTEGRATION = f"/v1/integrations/{NAME}"
MOST_CONSENTS = 3
SAMPLES = {"string": "a", "number": 1, "integer": 1, "boolean": True}


class NeedsConsentError(Exception):
    pass


def api(method, path, body=None):
    connection = HTTPConnection(os.environ["TOOLGATE_API"], timeout=60)
    headers = {"Authorization": f"Bearer {os.environ['TOOLGATE_KEY']}"}
    connection.request(method, path, body and json.dumps(body), headers)
    response = connection.getresponse()
    answer = json.loads(response.read())
    if "needs_authorization" in (answer.get("outcome"), response.status == 409 and code(answer)):
        raise NeedsConsentError
    if response.status >= 400:
        sys.exit(f"{method} {path} gave {response.status}: {answer}")
    return answer


def code(refusal):
    return refusal["error"]["code"]


def integrate(url):
    auth = {"type": "oauth2_user", "discover": True}
    auth |= {key: CONTEXT[key] for key in ("client_id", "client_secret") if key in CONTEXT}
    if SCENARIO == "auth/basic-cimd":
        # Nothing fetches it: the suite only compares the text.
        auth["client_id"] = "https://conformance-test.local/client-metadata.json"
    integration = {"name": NAME, "protocol": "mcp", "base_url": url}
    api("POST", "/v1/integrations", integration | {"auth": auth if "auth/" in SCENARIO else None})


def consent():
    back = {"redirect_uri": "http://localhost:3000/callback"}
    url = urlsplit(api("POST", f"{INTEGRATION}/grants/ann/authorize", back)["url"])
    browser = HTTPConnection(url.netloc, timeout=60)
    browser.request("GET", f"{url.path}?{url.query}")
    returned = dict(parse_qsl(urlsplit(browser.getresponse().headers["Location"]).query))
    api("POST", f"{INTEGRATION}/grants/ann/exchange", returned)


def use_tools():
    path = f"{INTEGRATION}/remote-tools?end_user_id=ann"
    offered = [tool for tool in api("GET", path)["data"] if tool["approvable"]]
    read = [{"name": tool["name"], "digest": tool["digest"]} for tool in offered]
    tools = {tool["remote_name"]: tool for tool in api("POST", path, {"tools": read})["data"]}
    calls = CONTEXT.get("toolCalls") or [sample_call(name, tools) for name in tools]
    for call in calls:
        request = {"tool": tools[call["name"]]["name"], "arguments": call["arguments"]}
        print(api("POST", "/v1/calls", request | {"end_user_id": "ann"}))


def sample_call(name, tools):
    if name == "json_schema_echo":
        return {
            "name": name,
            "arguments": {"schema": tools["json_schema_2020_12_tool"]["parameters"]},
        }
    schema = tools[name]["parameters"]
    types = {key: schema["properties"][key].get("type") for key in schema.get("required", [])}
    return {"name": name, "arguments": {key: SAMPLES.get(kind) for key, kind in types.items()}}


def main():
    integrate(sys.argv[-1])
    for _ in range(MOST_CONSENTS):
        try:
            return use_tools()
        except NeedsConsentError:
            consent()
    return use_tools()


main()
