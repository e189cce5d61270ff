"""FastMCP's proxy, for the scenario `remote-mcp`. Arguments: a port, a URL and a CA file."""

import ssl
import sys

from fastmcp.client.transports import StreamableHttpTransport
from fastmcp.server import create_proxy


def main() -> None:
    port, url, ca_file = sys.argv[1:]
    transport = StreamableHttpTransport(url, verify=ssl.create_default_context(cafile=ca_file))
    create_proxy(transport).run(
        "http", show_banner=False, port=int(port), log_level="warning", json_response=True
    )


if __name__ == "__main__":
    main()
