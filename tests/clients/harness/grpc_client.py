"""grpcio, with stubs that grpcio-tools generates from the published .proto file."""

import sys
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

import grpc

from harness.gateway import Gateway

_PROTO_ROOT = Path(__file__).resolve().parents[3] / "proto"


@dataclass(frozen=True)
class GrpcClient:
    channel: grpc.Channel
    key: str

    def __call__(
        self,
        method: str,
        *,
        metadata: Mapping[str, str] | None = None,
        deadline_secs: float = 30,
        **fields: object,
    ) -> Any:
        """`metadata` replaces the default, which is the platform key."""
        messages, services = _generated()
        if metadata is None:
            metadata = {"authorization": f"Bearer {self.key}"}
        request = getattr(messages, f"{method}Request")(**fields)
        send = getattr(services.GatewayStub(self.channel), method)
        return send(request, metadata=tuple(metadata.items()), timeout=deadline_secs)


@contextmanager
def connect_grpc(
    gateway: Gateway, compression: grpc.Compression | None = None
) -> Iterator[GrpcClient]:
    options = [("grpc.enable_http_proxy", 0)]
    with grpc.insecure_channel(f"ipv4:{gateway.api}", options, compression) as channel:
        yield GrpcClient(channel, gateway.key)


@cache
def _generated() -> Any:
    sys.path.append(str(_PROTO_ROOT))
    return grpc.protos_and_services("toolgate/v1/gateway.proto")
