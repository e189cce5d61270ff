"""The endpoint behind every contender: nginx, giving one fixed answer over TLS."""

import subprocess
from dataclasses import dataclass
from pathlib import Path

from nginx import start_nginx
from rig import BenchError, Rig, free_port, program

# nginx and HAProxy verify a name, never an address, so the certificate carries both.
CERTIFICATE_NAME = "origin.test"


@dataclass(frozen=True)
class Origin:
    address: str
    ca_file: Path

    @property
    def url(self) -> str:
        return f"https://{self.address}/orders"


def start_origin(rig: Rig, answer: str) -> Origin:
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
    port = free_port()
    # One protocol and one cipher, so that no contender negotiates cheaper ones.
    server = f"""
        server {{
            listen 127.0.0.1:{port} ssl;
            ssl_certificate origin.pem;
            ssl_certificate_key origin.key;
            ssl_protocols TLSv1.3;
            ssl_conf_command Ciphersuites TLS_AES_128_GCM_SHA256;
            default_type application/json;
            location / {{ return 200 '{answer}'; }}
            location /unavailable {{ return 503; }}
        }}
    """
    start_nginx(rig, "origin", rig.load_core, server).wait_for_port(port)
    return Origin(f"127.0.0.1:{port}", rig.folder / "ca.pem")


def _issue_certificate(rig: Rig, name: str, options: list[str]) -> None:
    command = [
        *(program("openssl"), "req", "-x509", "-days", "1", "-subj", f"/CN={name}"),
        *("-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256", "-noenc"),
        *("-keyout", f"{name}.key", "-out", f"{name}.pem", *options),
    ]
    result = subprocess.run(command, cwd=rig.folder, capture_output=True, text=True, check=False)
    if result.returncode != 0:
        raise BenchError(f"openssl failed:\n{result.stderr}")
