"""The proxies compared: one worker each, plain HTTP in, verified keep-alive TLS out."""

from collections.abc import Callable
from dataclasses import dataclass

from gateway import Gateway, start_gateway
from nginx import start_nginx
from origin import CERTIFICATE_NAME, Origin
from rig import Process, Rig, free_port, program
from workload import ANSWER_MARK


@dataclass(frozen=True)
class Contender:
    process: Process
    port: int
    # An answer is ok when it holds all of these, and has that status.
    ok_marks: tuple[str, ...] = (ANSWER_MARK,)
    ok_status: int = 200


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
    return toolgate_contender(start_gateway(rig, origin), origin)


def toolgate_contender(gateway: Gateway, origin: Origin) -> Contender:
    """Saves the tool that the load calls."""
    gateway.save_tool(origin.url)
    # A replay would be ok too, at a fraction of the cost.
    marks = (ANSWER_MARK, '"outcome":"ok"', '"replayed":false')
    return Contender(gateway.process, gateway.port, marks)


# The first is the baseline of every ratio.
CONTENDERS: dict[str, Starter] = {"nginx": _nginx, "haproxy": _haproxy, "toolgate": _toolgate}
