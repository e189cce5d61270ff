"""Fixtures: each test gets a gateway and an origin of its own."""

from collections.abc import Iterator
from pathlib import Path

import pytest
import trustme
from playwright.sync_api import Browser

from harness.browser import run_browser
from harness.console import Console, open_console
from harness.gateway import Gateway, Settings, run_gateway
from harness.grpc_client import GrpcClient, connect_grpc
from harness.origin import Origin, run_origin


@pytest.fixture(scope="session")
def ca() -> trustme.CA:
    return trustme.CA()


@pytest.fixture
def pem(tmp_path: Path, ca: trustme.CA) -> Path:
    """A file with the key and the chain for a server on 127.0.0.1."""
    ca.issue_cert("127.0.0.1").private_key_and_cert_chain_pem.write_to_path(tmp_path / "own.pem")
    return tmp_path / "own.pem"


@pytest.fixture
def settings() -> Settings:
    """Override this in a module, or parametrize it, to configure the gateway."""
    return {}


@pytest.fixture
def gateway(tmp_path: Path, ca: trustme.CA, settings: Settings) -> Iterator[Gateway]:
    with run_gateway(tmp_path, ca, settings) as running:
        yield running


@pytest.fixture
def origin(ca: trustme.CA) -> Iterator[Origin]:
    with run_origin(ca) as running:
        yield running


@pytest.fixture
def rpc(gateway: Gateway) -> Iterator[GrpcClient]:
    with connect_grpc(gateway) as client:
        yield client


@pytest.fixture(scope="module")
def browser() -> Iterator[Browser]:
    with run_browser() as running:
        yield running


@pytest.fixture
def console(browser: Browser, gateway: Gateway) -> Iterator[Console]:
    """Signed in with the gateway's admin key."""
    with open_console(browser, gateway.api) as opened:
        opened.sign_in(gateway.key)
        yield opened
