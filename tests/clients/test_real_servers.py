"""nginx, Node and the `openssl` command, set up as people set them up."""

import subprocess
import time
from concurrent.futures import ThreadPoolExecutor
from datetime import datetime

import pytest

from harness.gateway import run_gateway
from harness.servers import run_nginx, run_node

ANSWER = "location / { return 200 '{\"fine\": true}'; }"


def call_at(gateway, port, host="127.0.0.1"):
    return gateway.call(gateway.create_webhook(f"at_{port}", f"https://{host}:{port}/")["name"])


@pytest.mark.parametrize("settings", [{"server.workers": 1}])
def test_a_call_just_before_node_closes_an_idle_connection(gateway, pem):
    with run_node(pem, "stock") as url:
        gateway.create_webhook("book", url, delivery="at_most_once")
        assert [gateway.call("book")["result"] for _ in range(2)] == [1, 1]
        time.sleep(5.9)
        assert gateway.call("book")["result"] == 2


def test_nodes_brotli_is_read_to_its_end(gateway, pem):
    with run_node(pem, "brotli") as url:
        gateway.create_webhook("orders", url, result_fields=["total"])
        assert gateway.call("orders")["result"] == {"total": 20000}


@pytest.mark.parametrize("settings", [{"server.workers": 2}])
def test_an_endpoint_that_requires_http1_is_asked_over_http2_only_once(gateway, pem):
    with run_node(pem, "http1Required") as url:
        gateway.create_webhook("book", url)
        assert [gateway.call("book")["result"] for _ in range(6)] == [1] * 6


def test_node_gets_header_names_as_they_were_saved(gateway, pem):
    with run_node(pem, "rawHeaders") as url:
        gateway.create_webhook("soap", url, headers={"X-API-Key": "k", "SOAPAction": "a"})
        assert {"X-API-Key", "SOAPAction", "Content-Type"} <= set(gateway.call("soap")["result"])


@pytest.mark.parametrize(
    "directives",
    [
        "LISTEN; gzip on; gzip_min_length 1; gzip_types *;",
        "LISTEN; add_header Content-Encoding UTF-8;",
        'LISTEN; add_header X-Folded "a\\r\\n b";',
        "LISTEN;" + f"add_header Set-Cookie a={'b' * 600};" * 150,
        "LISTEN http2;" + f"add_header Set-Cookie a={'b' * 600};" * 150,
        "LISTEN; keepalive_requests 3; keepalive_timeout 5 5;",
        "LISTEN http2; keepalive_requests 7;",
    ],
    ids=["gzip", "no coding", "folded", "long", "long over h2", "closing", "goaway"],
)
def test_nginx_is_read(gateway, tmp_path, pem, directives):
    with run_nginx(tmp_path, pem, directives + ANSWER) as port, ThreadPoolExecutor(4) as callers:
        gateway.create_webhook("book", f"https://127.0.0.1:{port}/")
        results = list(callers.map(gateway.call, ["book"] * 24))
    assert [(each["error"], each["result"]) for each in results] == [(None, {"fine": True})] * 24


# nginx decodes a path, `%2F` included, and resolves its dots before it picks a location.
LEAVING = [
    *["..", "../admin", "../../admin", "../../../admin", "/../../../admin", "1/../../../../admin"],
    *["..%2F..%2F..%2Fadmin", "%2e%2e/%2e%2e/%2e%2e/admin", "%252e%252e%252fadmin", "%2e%2e"],
    *["..\\..\\..\\admin", "..;/..;/..;/admin", ".\t./.\t./admin", "../..?", "../..#", ".", ""],
]


@pytest.mark.parametrize("path", ["/{a}", "/orders/{a}", "/{a}/{b}/admin", "/{a}{b}/admin"])
def test_no_argument_leads_nginx_out_of_an_integrations_base_url(gateway, tmp_path, pem, path):
    locations = """
        location /api/v2/ { return 200 '"inside"'; }
        location / { return 200 '"outside"'; }
    """
    names = [name for name in "ab" if f"{{{name}}}" in path]
    with run_nginx(tmp_path, pem, f"LISTEN; {locations}") as port:
        gateway.create_integration("shop", f"https://127.0.0.1:{port}/api/v2")
        gateway.create_webhook(
            "read",
            path,
            integration="shop",
            parameters={
                "type": "object",
                "properties": {name: {"type": "string"} for name in names},
            },
            request={"method": "GET", "path": {name: {"argument": name} for name in names}},
        )

        def reached(value):
            result = gateway.call("read", arguments=dict.fromkeys(names, value))
            return result["result"] if result["status"] else result["outcome"]

        assert reached("A-1.2") == "inside"
        places = {value: reached(value) for value in LEAVING}
    allowed = ("inside", "invalid_arguments")
    assert {value: place for value, place in places.items() if place not in allowed} == {}


@pytest.mark.parametrize(
    ("directives", "advice"),
    [
        ("ssl_protocols TLSv1.2; ssl_ciphers ECDHE-ECDSA-AES128-SHA256;", "CBC"),
        ("ssl_protocols TLSv1.1; ssl_ciphers DEFAULT:@SECLEVEL=0;", "turn on TLS 1.2"),
        ("ssl_reject_handshake on;", "does not serve this host name"),
    ],
)
def test_a_failed_handshake_says_what_to_change(gateway, tmp_path, pem, directives, advice):
    with run_nginx(tmp_path, pem, f"LISTEN; {directives} {ANSWER}") as port:
        result = call_at(gateway, port)
    assert result["outcome"] == "tls_error"
    assert advice in result["error"]


def test_a_missing_intermediate_certificate_is_named(gateway, tmp_path, ca):
    issued, pem = ca.create_child_ca().issue_cert("127.0.0.1"), tmp_path / "own.pem"
    errors = []
    for chain in [issued.cert_chain_pems, issued.cert_chain_pems[:1]]:
        pem.write_bytes(b"".join(part.bytes() for part in [issued.private_key_pem, *chain]))
        with run_nginx(tmp_path, pem, f"LISTEN; {ANSWER}") as port:
            errors.append(call_at(gateway, port)["error"])
    assert errors[0] is None
    assert "intermediate" in errors[1]


def openssl_req(pem, subject, *more):
    command = ["openssl", "req", "-x509", "-newkey", "rsa:2048", "-nodes", "-subj", subject, *more]
    made = subprocess.run([*command, "-keyout", "-"], capture_output=True, check=True)
    pem.write_bytes(made.stdout)
    return pem


@pytest.mark.parametrize(
    ("made_with", "own", "other"),
    [
        (["/CN=localhost"], "localhost", "127.0.0.1"),
        (["/CN=127.0.0.1"], "127.0.0.1", "localhost"),
        (["/CN=*.shop.localhost"], "api.shop.localhost", "a.api.shop.localhost"),
        (["/CN=localhost", "-addext", "subjectAltName=IP:127.0.0.1"], "127.0.0.1", "localhost"),
    ],
)
def test_a_listed_certificate_is_trusted_for_its_own_names(tmp_path, ca, made_with, own, other):
    listed, twin = (openssl_req(tmp_path / name, *made_with) for name in ["a.pem", "b.pem"])
    with run_gateway(tmp_path, ca, {"egress.ca_files": [str(listed)]}) as gateway:
        for pem, host, error in [
            (listed, own, ""),
            (listed, other, "another host"),
            (twin, own, "not trusted"),
        ]:
            with run_nginx(tmp_path, pem, f"LISTEN; {ANSWER}") as port:
                result = call_at(gateway, port, host)
            assert result["ok"] == (not error), result
            assert error in (result["error"] or "")


@pytest.mark.parametrize(("year", "error"), [(2001, "has expired"), (2201, "not valid yet")])
def test_a_listed_certificate_is_trusted_only_in_its_time(tmp_path, ca, year, error):
    issued = ca.issue_cert(
        "127.0.0.1", not_before=datetime(year, 1, 1), not_after=datetime(year, 2, 1)
    )
    pem = tmp_path / "own.pem"
    issued.private_key_and_cert_chain_pem.write_to_path(pem)
    with (
        run_gateway(tmp_path, ca, {"egress.ca_files": [str(pem)]}) as gateway,
        run_nginx(tmp_path, pem, f"LISTEN; {ANSWER}") as port,
    ):
        assert error in call_at(gateway, port)["error"]
