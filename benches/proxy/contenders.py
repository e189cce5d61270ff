"""The proxies compared: one worker each, plain HTTP in, verified keep-alive TLS out."""

import base64
import json
import os
import secrets
import socket
from collections.abc import Callable
from contextlib import closing
from dataclasses import dataclass
from http.client import HTTPConnection
from pathlib import Path

from nginx import start_nginx
from origin import CERTIFICATE_NAME, Origin
from rig import PATIENCE_SECS, BenchError, Process, Rig, free_port, program
from workload import ANSWER_MARK, KEY, TOOL

_RELEASE_BINARY = Path(__file__).resolve().parents[2] / "target/release/toolgate"


@dataclass(frozen=True)
class Contender:
    process: Process
    port: int
    # An answer is ok when it is a 200 that holds all of these.
    ok_marks: tuple[str, ...] = (ANSWER_MARK,)


Starter = Callable[[Rig, Origin], Contender]


def _nginx(rig: Rig, origin: Origin) -> Contender:
    port = free_port()
    proxy = f"""
        upstream origin {{
            server {origin.address};
            keepalive 256;
            keepalive_requests 1000000000;
        }}
        server {{
            listen 127.0.0.1:{port};
            location / {{
                proxy_pass https://origin;
                proxy_http_version 1.1;
                proxy_set_header Connection "";
                proxy_ssl_protocols TLSv1.3;
                proxy_ssl_verify on;
                proxy_ssl_name {CERTIFICATE_NAME};
                proxy_ssl_trusted_certificate {origin.ca_file};
            }}
        }}
    """
    process = start_nginx(rig, "nginx", rig.contender_core, proxy)
    process.wait_for_port(port)
    return Contender(process, port)


def _haproxy(rig: Rig, origin: Origin) -> Contender:
    port = free_port()
    tls = f"ssl verify required ca-file {origin.ca_file} verifyhost {CERTIFICATE_NAME}"
    config = rig.write(
        "haproxy.cfg",
        f"""
        global
            nbthread 1
            maxconn 400
        listen proxy
            mode http
            bind 127.0.0.1:{port}
            timeout connect 10s
            timeout client 60s
            timeout server 60s
            http-reuse always
            server origin {origin.address} {tls}\n""",
    )
    process = rig.spawn("HAProxy", [program("haproxy"), "-db", "-f", config], rig.contender_core)
    process.wait_for_port(port)
    return Contender(process, port)


def _toolgate(rig: Rig, origin: Origin) -> Contender:
    binary = Path(os.environ.get("TOOLGATE_BIN", _RELEASE_BINARY)).resolve()
    if not binary.is_file():
        raise BenchError(f"{binary} is missing: run `cargo build --release`, or set TOOLGATE_BIN")
    # Never asked, but being ours it keeps any lookup on this machine.
    nameserver = rig.cleanup.enter_context(socket.socket(type=socket.SOCK_DGRAM))
    nameserver.bind(("127.0.0.1", 0))
    port = free_port()
    # Keys, schema check, guard, signing, call log, metrics and replay memory keep their defaults.
    config = rig.write(
        "toolgate.toml",
        f"""
        server.listen = "127.0.0.1:{port}"
        server.ops_listen = "127.0.0.1:0"
        server.workers = 1
        egress.allow = ["127.0.0.1/32"]
        egress.ca_files = ["{origin.ca_file}"]
        dns.nameservers = ["127.0.0.1:{nameserver.getsockname()[1]}"]
        """,
    )
    env = {
        "TOOL_SECRET_KEY": base64.b64encode(secrets.token_bytes(32)).decode(),
        "TOOLGATE_ADMIN_KEY": KEY,
    }
    process = rig.spawn("Toolgate", [binary, "serve", "--config", config], rig.contender_core, env)
    process.wait_for_port(port)
    _save_tool(port, origin)
    # A replay would be ok too, at a fraction of the cost.
    return Contender(process, port, (ANSWER_MARK, '"outcome":"ok"', '"replayed":false'))


def _save_tool(port: int, origin: Origin) -> None:
    tool = json.dumps({**TOOL, "url": f"https://{origin.address}/orders"})
    headers = {"Authorization": f"Bearer {KEY}", "Content-Type": "application/json"}
    with closing(HTTPConnection("127.0.0.1", port, timeout=PATIENCE_SECS)) as connection:
        connection.request("POST", "/v1/tools", tool, headers)
        response = connection.getresponse()
        if response.status != 201:
            raise BenchError(f"saving the tool gave {response.status}: {response.read().decode()}")


# The first is the baseline of every ratio.
CONTENDERS: dict[str, Starter] = {"nginx": _nginx, "haproxy": _haproxy, "toolgate": _toolgate}
