"""The agent loop over gRPC. Needs grpcio and grpcio-tools."""

import json
import sys
from contextlib import suppress
from pathlib import Path

import grpc
import loop

# Longer than any tool's timeout. A shorter deadline would shorten the call.
TIMEOUT_SECS = 35

# Compiles the .proto on start, finding it on sys.path. A real project would generate stubs once.
sys.path.append(str(Path(__file__).resolve().parents[2] / "proto"))
messages, services = grpc.protos_and_services("toolgate/v1/gateway.proto")


def main() -> None:
    options = loop.read_options()
    metadata = [("authorization", f"Bearer {options.key}")]

    with grpc.insecure_channel(options.gateway) as channel:
        gateway = services.GatewayStub(channel)

        def call_tool(call: loop.Json) -> loop.Json:
            fields = {name: value for name, value in call.items() if name != "arguments"}
            request = messages.CallRequest(arguments_json=call["arguments"], **fields)
            response = gateway.Call(request, metadata=metadata, timeout=TIMEOUT_SECS)
            return {
                "ok": response.ok,
                "outcome": response.outcome,
                "result": json.loads(response.result_json),
                "notice": response.notice,
                "headers": dict(response.headers),
                "error": response.error,
                "confirmation_token": response.confirmation_token,
                "confirmation_prompt": response.confirmation_prompt,
            }

        # Connects to the tools while the person is still speaking. Calls work without it.
        with suppress(grpc.RpcError):
            warming = messages.WarmAgentRequest(agent_id=options.agent)
            gateway.WarmAgent(warming, metadata=metadata, timeout=TIMEOUT_SECS)
        try:
            request = messages.ListAgentToolsRequest(agent_id=options.agent, format="openai")
            listing = gateway.ListAgentTools(request, metadata=metadata, timeout=TIMEOUT_SECS)
            loop.run(options, json.loads(listing.tools_json), call_tool)
        except grpc.RpcError as error:
            sys.exit(f"{error.code().name}: {error.details()}")


if __name__ == "__main__":
    main()
