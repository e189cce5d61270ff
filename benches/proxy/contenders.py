"""The proxies compared: one worker each, plain HTTP in, verified keep-alive TLS out."""

from collections.abc import Callable
from dataclasses import dataclass
from http.client import HTTPConnection

from gateway import Gateway, post, receive, start_gateway
from nginx import SOCKETS, start_nginx
from origin import CERTIFICATE_NAME, Origin
from rig import Process, Rig, free_port, program
from workload import ANSWER_MARK, new_call

# A replay would be ok too, at a fraction of the cost.
TOOLGATE_OK = (ANSWER_MARK, '"outcome":"ok"', '"truncated":false', '"replayed":false')


@dataclass(frozen=True)
class Contender:
    process: Process
    port: int
    # An answer is ok when it holds all of these, and has that status.
    ok_marks: tuple[str, ...] = (ANSWER_MARK,)
    ok_status: int = 200

    def send_call(self, org: str = "default", **fields: object) -> HTTPConnection:
        return post(self.port, "/v1/calls", new_call(**fields), org)

    def receive_ok(self, connection: HTTPConnection) -> None:
        receive(connection, self.ok_status, *self.ok_marks)

    def call(self, org: str = "default", **fields: object) -> None:
        self.receive_ok(self.send_call(org, **fields))


Starter = Callable[[Rig, Origin], Contender]


def nginx_contender(
    rig: Rig, origin: Origin, sockets: int = SOCKETS, workers: int = 1
) -> Contender:
    port = free_port()
    proxy = f"""
        upstream origin {{
            server {origin.address};
            keepalive 256;
            keepalive_requests 1000000000;
        }}
        server {{
            listen 127.0.0.1:{port} {"reuseport" if workers > 1 else ""};
            location / {{
                proxy_pass https://origin;
                proxy_http_version 1.1;
                proxy_max_temp_file_size 0;
                proxy_set_header Connection "";
                proxy_ssl_protocols TLSv1.3;
                proxy_ssl_conf_command Groups X25519;
                proxy_ssl_verify on;
                proxy_ssl_name {CERTIFICATE_NAME};
                proxy_ssl_trusted_certificate {origin.ca_file};
            }}
        }}
    """
    process = start_nginx(rig, "nginx", rig.contender_core, proxy, sockets, workers)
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
    """Saves the tool that the load calls, and gives it to the agent."""
    gateway.save_agent(gateway.save_tool(origin.url))
    return Contender(gateway.process, gateway.port, TOOLGATE_OK)


# The first is the baseline of every ratio.
CONTENDERS: dict[str, Starter] = {
    "nginx": nginx_contender,
    "haproxy": _haproxy,
    "toolgate": _toolgate,
}
