"""The endpoint of the tool `lookup_order`. It verifies the signature before it parses the body."""

import argparse
import hmac
import json
import os
import re
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

TOLERANCE_SECS = 300
MAX_BODY_BYTES = 2 * 1024 * 1024
ORDERS = {7: {"state": "shipped", "arrives": "Friday"}}


def verify(secret: str, header: str, body: bytes) -> bool:
    fields = [field.partition("=") for field in header.split(",")]
    t = next((value for name, _, value in fields if name == "t"), "")
    if not re.fullmatch(r"[0-9]{1,12}", t) or abs(time.time() - int(t)) > TOLERANCE_SECS:
        return False
    expected = hmac.digest(secret.encode(), f"{t}.".encode() + body, "sha256").hex()
    # There are two `v1` values while a secret is being rotated.
    return any(
        name == "v1" and value.isascii() and hmac.compare_digest(value, expected)
        for name, _, value in fields
    )


class Handler(BaseHTTPRequestHandler):
    timeout = 10

    def do_POST(self) -> None:
        status, answer = self.look_up_order()
        body = json.dumps(answer).encode()
        self.send_response(status)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def look_up_order(self) -> tuple[int, object]:
        length = self.headers.get("Content-Length", "")
        if not re.fullmatch(r"[0-9]{1,12}", length) or int(length) > MAX_BODY_BYTES:
            return 400, {"message": f"Content-Length must be at most {MAX_BODY_BYTES}."}
        body = self.rfile.read(int(length))
        if not verify(os.environ["WEBHOOK_SECRET"], self.headers.get("X-Tool-Signature", ""), body):
            return 401, {"message": "The signature is not valid."}

        # Toolgate checks a call's arguments against the schema, but not a test's.
        order_id = json.loads(body)["arguments"].get("id")
        if not isinstance(order_id, int) or order_id not in ORDERS:
            return 404, {"message": "There is no such order."}
        return 200, ORDERS[order_id]


def main() -> None:
    parser = argparse.ArgumentParser(epilog="The tool's secret is read from WEBHOOK_SECRET.")
    parser.add_argument("--port", type=int, default=8081)
    port = parser.parse_args().port
    if not os.environ.get("WEBHOOK_SECRET"):
        parser.error("WEBHOOK_SECRET is not set")
    with ThreadingHTTPServer(("127.0.0.1", port), Handler) as server:
        print(f"Listening on http://127.0.0.1:{server.server_port}", flush=True)
        server.serve_forever()


if __name__ == "__main__":
    main()
