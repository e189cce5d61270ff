"""The endpoint behind every contender: nginx, giving one fixed answer over TLS."""

import subprocess
from dataclasses import dataclass
from pathlib import Path

from nginx import start_nginx
from rig import BenchError, Rig, free_port, program

# nginx and HAProxy verify a name, never an address, so the certificate carries both.
CERTIFICATE_NAME = "origin.test"
# nginx reads no word of its configuration that is longer than 4 KiB.
_PART_CHARS = 2000


@dataclass(frozen=True)
class Origin:
    address: str
    ca_file: Path

    @property
    def url(self) -> str:
        return f"https://{self.address}/orders"


def start_origin(rig: Rig, answer: str, directives: str = "", *, http2: bool = False) -> Origin:
    """nginx fills in any `$variable` in `answer`. `directives` go into its server block."""
    ca_file = issue_certificates(rig)
    port = free_port()
    # One protocol, cipher and curve, so that no contender negotiates cheaper ones.
    server = f"""
        server {{
            listen 127.0.0.1:{port} ssl {"http2" if http2 else ""};
            ssl_certificate origin.pem;
            ssl_certificate_key origin.key;
            ssl_protocols TLSv1.3;
            ssl_conf_command Ciphersuites TLS_AES_128_GCM_SHA256;
            ssl_ecdh_curve X25519;
            default_type application/json;
            {directives}
            location / {{ {_returning(answer)} }}
            location /unavailable {{ return 503; }}
        }}
    """
    start_nginx(rig, f"origin-{port}", rig.load_core, server).wait_for_port(port)
    return Origin(f"127.0.0.1:{port}", ca_file)


def _returning(answer: str) -> str:
    settings, variables = "", ""
    for start in range(0, len(answer), _PART_CHARS):
        part = answer[start : start + _PART_CHARS].replace("\\", "\\\\").replace("'", "\\'")
        settings += f"set $part{start} '{part}';\n"
        variables += f"$part{start}"
    return f"{settings} return 200 {variables};"


def issue_certificates(rig: Rig) -> Path:
    """Writes origin.pem and origin.key, once per rig, and gives their CA's file."""
    ca_file = rig.folder / "ca.pem"
    if ca_file.exists():
        return ca_file
    _issue_certificate(rig, "ca", ["-addext", "keyUsage=keyCertSign"])
    _issue_certificate(
        rig,
        "origin",
        [
            *("-CA", "ca.pem", "-CAkey", "ca.key"),
            *("-addext", "basicConstraints=CA:FALSE"),
            *("-addext", "extendedKeyUsage=serverAuth"),
            *("-addext", f"subjectAltName=DNS:{CERTIFICATE_NAME},IP:127.0.0.1"),
        ],
    )
    return ca_file


def _issue_certificate(rig: Rig, name: str, options: list[str]) -> None:
    command = [
        *(program("openssl"), "req", "-x509", "-days", "1", "-subj", f"/CN={name}"),
        *("-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256", "-noenc"),
        *("-keyout", f"{name}.key", "-out", f"{name}.pem", *options),
    ]
    result = subprocess.run(command, cwd=rig.folder, capture_output=True, text=True, check=False)
    if result.returncode != 0:
        raise BenchError(f"openssl failed:\n{result.stderr}")
