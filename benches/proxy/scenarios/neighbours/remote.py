"""Loads of costly pages, and of MCP servers whose answers never get to the point."""

from itertools import cycle, islice

from scenarios.neighbours.client import call, with_json
from scenarios.neighbours.neighbour import MOST_REQUESTS, Neighbour
from workload import compact

CONNECTIONS = 16
PAGE_BYTES = 2 << 20


def pages(a: Neighbour) -> None:
    """Each is as long as the gateway reads, and costly to convert in its own way."""
    open_tags = "".join(f"<b id={number}>" for number in range(900))
    starts_and_fillings = [
        ("", "<div>"),
        ("<div>" * 1000, "<p></p>"),
        ("<b ", "".join(f"a{number} " for number in range(300_000))),
        (f"<p>{open_tags}", "<p>x"),
        (f"<p><a href=ftp://{''.join(map(chr, range(0x4E00, 0x51DE)))}/>", "<p>x"),
        ("<table>", "<i>a</i>b"),
        ("<select>", "<option selected>a"),
        (f"<base href=/{'a' * 4000}/>", "<a href=b>c</a>"),
        ("<blockquote>" * 500 + "<pre>", "x\n"),
        ("<b><i>" * 20, "*_[`<br>"),
        ("<ol>", "<li>a"),
        ("<p>", "<b>a</b>"),
    ]
    for number, (start, filling) in enumerate(starts_and_fillings):
        a.rig.write(f"{number}.html", (start + filling * (PAGE_BYTES // len(filling) + 1)))
    origin = a.start_endpoint(
        f"location ~ html$ {{ root {a.rig.folder}; default_type text/html; }}"
    )
    rules = {"allow_hosts": ["127.0.0.1"], "robots": False}
    tool = {"name": "read", "description": "Reads a page.", "kind": "fetch", "fetch": rules}
    a.client.require(with_json("POST", "/v1/tools", tool), 201)
    urls = [f"https://{origin.address}/{number}.html" for number in range(len(starts_and_fillings))]
    requests = [call("read", {"url": url}) for url in urls]
    a.ask_all(islice(cycle(requests), MOST_REQUESTS), CONNECTIONS, a.seconds)


def event_streams(a: Neighbour) -> None:
    """Every call gets more of the shortest events than the gateway reads."""
    a.rig.write("events", "data:1\n\n" * (PAGE_BYTES // 7))
    stream = f"root {a.rig.folder}; default_type text/event-stream; error_page 405 =200 /events;"
    _integrate(a, f"location = /events {{ {stream} }}", "/events")
    tool = {"name": "stream", "description": "Streams.", "kind": "mcp", "remote_name": "a"}
    a.client.require(with_json("POST", "/v1/tools", {**tool, "integration": "server"}), 201)
    a.keep_asking(call("stream", {}), 4 * CONNECTIONS)


def _integrate(a: Neighbour, location: str, path: str) -> None:
    """nginx cannot echo an id, so it settles the revision with an error, which needs none."""
    error = {"code": -32022, "message": "", "data": {"supported": ["2026-07-28"]}}
    refusal = compact({"jsonrpc": "2.0", "id": None, "error": error})
    discover = f"if ($http_mcp_method = server/discover) {{ return 400 '{refusal}'; }}"
    url = f"https://{a.start_endpoint(discover + location).address}{path}"
    integration = {"name": "server", "protocol": "mcp", "base_url": url}
    a.client.require(with_json("POST", "/v1/integrations", integration), 201)
