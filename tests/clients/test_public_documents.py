"""Real APIs' documents import, apply, and give requests that openapi-core accepts.

`.ci/run` calls every fifth tool. `.ci/extended every_operation` calls them all.
"""

import json
import os
import random
import re
import socket
from pathlib import Path

import pytest
import yaml

from harness.arguments import make_arguments
from harness.gateway import run_command
from harness.source_document import SourceDocument

pytestmark = pytest.mark.loopback_only

FOLDER = Path(__file__).resolve().parents[3] / "shared/public/openapi"
STRIDE = 1 if os.environ.get("EVERY_OPERATION") else 5

LOST_DEPTH = "its schema lost depth to fit, so generated arguments can break the document's"
EMPTY_OBJECT = "an object is required, may be empty, and an empty one cannot be written in a form"
EMPTY_ENUM = "the document has an empty enum, which no value fits"
OVERLAP = "the value fits several branches of a oneOf, which the tool takes as anyOf"
VALIDATOR = "openapi-core cannot read what the document asks for"
# The tools whose requests are not accepted, and why.
NOT_ACCEPTED = {
    "petstore.yaml": {},
    "resend.yaml": {},
    "slack.json": {},
    "twilio.json": {},
    "kubernetes-apps.json": {},
    "box.json": {
        OVERLAP: "put_files_id_metadata_id_id put_folders_id_metadata_id_id",
        VALIDATOR: "get_search post_oauth2_revoke",
    },
    "discord.json": {
        LOST_DEPTH: """create_message create_lobby_message update_original_webhook_message
            update_webhook_message execute_webhook""",
        EMPTY_ENUM: "action_guild_join_request get_guild_join_requests",
    },
    "openai.yaml": {
        LOST_DEPTH: """create_response getinputtokencounts compactconversation beta_create_response
            beta_getinputtokencounts""",
        OVERLAP: "create_eval",
        VALIDATOR: "create_realtime_call",
    },
    "stripe.yaml": {
        LOST_DEPTH: """post_issuing_cardholders post_issuing_cardholders_cardholder
            post_issuing_cards post_issuing_cards_card post_payment_intents
            post_payment_intents_intent post_payment_intents_intent_confirm
            post_subscription_schedules post_subscription_schedules_schedule""",
        EMPTY_OBJECT: "post_account_sessions post_billing_portal_configurations",
    },
}


@pytest.fixture
def settings():
    # The documents name real hosts, which one slip in pointing them at the origin would call.
    interfaces = [name for _, name in socket.if_nameindex()]
    assert interfaces == ["lo"], "this must run under .ci/loopback-only"
    return {}


@pytest.mark.parametrize("name", NOT_ACCEPTED)
def test_a_document_becomes_tools_whose_requests_it_accepts(name, gateway, origin, tmp_path):
    printed = run_command("import", "openapi", FOLDER / name, "--integration", "shop")
    library, source = yaml.load(printed, yaml.CSafeLoader), SourceDocument(FOLDER / name)
    tools, operations = library["tools"], list(source.operations())
    skipped = dict(
        re.findall(r"^# Skipped (\S+ \S+?)(?: \(.*?\))?: (.+\.)$", printed, re.MULTILINE)
    )
    imported = [operation for operation in operations if str(operation) not in skipped]
    assert len(tools) == len(imported) >= 0.95 * len(operations)
    for tool in tools:
        assert (
            len(json.dumps(tool["parameters"], separators=(",", ":"), ensure_ascii=False).encode())
            <= 16384
        )

    apply_at(origin, gateway, library, tmp_path)
    if name == "slack.json":
        # It declares its credential as a parameter too. The gateway sends it as a bearer token.
        assert all("token" not in tool["parameters"]["properties"] for tool in tools)
        source.forget_parameter("token")
    called = list(zip(imported, tools, strict=True))[::STRIDE]
    faults = {
        tool["name"]: faults_of(tool, operation, source, gateway, origin)
        for operation, tool in called
    }
    faults = {tool: found for tool, found in faults.items() if found}

    explained = {tool for names in NOT_ACCEPTED[name].values() for tool in names.split()}
    assert {tool: found for tool, found in faults.items() if tool not in explained} == {}
    assert set(faults) == explained & {tool["name"] for _, tool in called}
    print(f"{name}: {len(tools)} of {len(operations)} operations imported,")
    print(f"and {len(called) - len(faults)} of {len(called)} tools accepted")


def apply_at(origin, gateway, library, folder):
    """Applies it with the origin in place of every host. Its export must then change nothing."""
    for integration in library["integrations"]:
        integration["base_url"] = origin.url
        if integration.get("auth", {}).get("type", "").startswith("oauth2"):
            integration["auth"] = {"type": "bearer", "token": "${SHOP_TOKEN}"}
    file = folder / "tools.json"
    file.write_text(json.dumps(library))
    variables = dict.fromkeys(
        re.findall(r"\$\{(SHOP_\w+)}", json.dumps(library["integrations"])), "s3cret"
    )
    count = len(library["integrations"]) + len(library["tools"])
    assert (
        len(json.loads(gateway.command("apply", file, "--json", env=variables))["created"]) == count
    )

    (folder / "exported.yaml").write_text(gateway.command("export"))
    again = gateway.command("apply", folder / "exported.yaml", "--prune")
    assert again == f"0 created, 0 updated, {count} unchanged, 0 deleted.\n"


def faults_of(tool, operation, source, gateway, origin):
    """Calls it with the required arguments alone, and with all of them."""
    faults = []
    for optional in (0, 1):
        call = {
            "arguments": make_arguments(
                tool["parameters"], random.Random(tool["name"]), optional=optional
            )
        }
        assert call["arguments"] is not None, f"nothing that was made up fits {tool['name']}"
        result = gateway.call(tool["name"], **call)
        if operation.method == "delete":
            result = gateway.call(
                tool["name"], confirmation_token=result["confirmation_token"], **call
            )
        assert result["ok"], result
        faults += [str(fault)[:300] for fault in source.faults(operation, origin.received[-1])]
    return faults
