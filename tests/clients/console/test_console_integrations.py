"""Integrations in the console: credentials, grants, remote tools, and importing."""

import json
import sys
from base64 import b64encode
from pathlib import Path

import pytest
from playwright.sync_api import expect

from harness.servers import free_port, run_listening

pytestmark = pytest.mark.loopback_only

DOCUMENT = """\ufeffopenapi: 3.0.3\r
servers: [{url: "URL"}]\r
security: [{token: []}]\r
components: {securitySchemes: {token: {type: http, scheme: bearer}}}\r
paths:\r
  /orders/{id}:\r
    parameters: [{name: id, in: path, required: true, schema: {type: integer}}]\r
    get: {operationId: getOrder, summary: "Finds <x-bad>an order."}\r
    delete: {operationId: deleteOrder}\r
    head: {operationId: "<x-bad>"}\r
"""


@pytest.fixture
def mcp_url(pem):
    """A real MCP server, which is its own authorisation server too."""
    port, script = free_port(), Path(__file__).parents[1] / "remote/sdk_server.py"
    with run_listening([sys.executable, script, pem, str(port), "oauth"], port):
        yield f"https://127.0.0.1:{port}/mcp"


def test_an_edit_keeps_the_secrets_that_are_left_empty(console, gateway, origin):
    console.open("/new-integration")
    console.fill({"Name": "shop", "Base URL": origin.url, "Sign in with": "API key"})
    console.fill({"Key's name": "X-Key"})
    console.add_row("header", {"Name": "X-Old", "Value": "1"})
    console.add_row("header", {"Name": "X-Kept", "Value": "2"})
    console.press("Save")
    expect(console.fault_beside(console.field("Key"))).to_contain_text("required")
    console.fill({"Key": "s3cret-key"})
    console.press("Save")
    console.expect_title("shop")

    console.follow("Edit")
    console.fill({"Key's name": "X-Api-Key"})
    console.press("Remove", console.group("header").first)
    console.press("Save")
    console.expect_text("Definition")
    gateway.create_webhook("get_order", "/", integration="shop")
    gateway.call("get_order")
    sent = origin.received[0].headers
    assert [sent[name] for name in ["X-Api-Key", "X-Kept", "X-Old"]] == ["s3cret-key", "2", None]

    console.press("Delete")
    console.press("Delete")
    expect(console.page.get_by_role("dialog").get_by_role("alert")).to_contain_text("tool")
    gateway.request("DELETE", "/v1/tools/get_order", expect=204)
    console.press("Delete")
    console.expect_text("No integrations yet")


def test_a_user_name_that_is_the_secret_stays_one(console, gateway, origin):
    auth = {"type": "basic", "username": "old-key", "password": ""}
    gateway.create_integration("shop", origin.url, auth=auth)
    console.open("/integrations/shop/edit")
    console.fill({"User name": "new-key"})
    console.press("Save")
    console.follow("Add a tool")
    console.fill({"Name": "ping", "Description": "Is at the base URL itself."})
    console.press("Save")
    console.expect_title("ping")

    gateway.call("ping")
    assert origin.received[0].headers["Authorization"] == f"Basic {b64encode(b'new-key:').decode()}"
    assert gateway.request("GET", "/v1/integrations/shop")["auth"]["username"] is None


def test_oauth_settings_survive_an_edit_and_a_secret_can_go(console, gateway, origin):
    urls = {"authorize_url": origin.url, "token_url": origin.url}
    auth = {"type": "oauth2_user", "client_id": "a", "params": {"resource": ""}, **urls}
    before = gateway.create_integration("shop", origin.url, auth=auth | {"client_secret": "s"})
    console.open("/integrations/shop/edit")
    console.fill({"Token URL": "https://127.0.0.1:9/"})
    console.press("Save")
    expect(console.fault_beside(console.field("Client secret"))).to_contain_text("another origin")
    console.unfold("More OAuth2 settings")
    console.fill({"There is no client secret": True})
    console.press("Save")
    console.expect_text("Definition")

    after = gateway.request("GET", "/v1/integrations/shop")
    assert after["auth"] == before["auth"] | {"token_url": "https://127.0.0.1:9/"}


def test_an_account_is_connected_and_a_remote_tool_approved_and_tried(console, gateway, mcp_url):
    console.open("/new-integration?protocol=mcp")
    console.fill({"Name": "shop", "Base URL": mcp_url})
    console.fill({"Sign in with": "OAuth2, as each end user", "Discover the provider": True})
    console.press("Save")
    console.fill({"End user's id": "ann/1"})
    console.press("Connect")
    console.expect_title("Connected")
    assert "code=" not in console.page.url
    console.follow("Back to the grants")
    expect(console.page.get_by_role("row", name="ann/1")).to_contain_text("active")

    console.follow("Remote tools")
    console.fill({"End user's id": "ann/1"})
    console.press("List its tools")
    console.fill({"find_order": True})
    console.press("Approve")
    console.follow("Saved as shop_find_order")
    console.follow("Try")
    console.unfold("What the runtime would add")
    console.fill({"number": "7", "End user's id": "ann/1"})
    console.press("Send a test")
    expect(console.code("Result")).to_contain_text('"tea"')
    assert len(gateway.request("GET", "/v1/tools")["data"]) == 1


def test_grants_are_stored_and_end_only_after_a_question(console, gateway, origin):
    gateway.create_integration("shop", origin.url, auth={"type": "user_token"})
    grants = "/v1/integrations/shop/grants"
    console.open("/integrations/shop/grants")
    for end_user in ["ann", "bob"]:
        console.press("Store a token")
        console.fill({"End user's id": end_user, "Access token": "theirs"})
        console.press("Store")
        expect(console.page.get_by_role("row", name=end_user)).to_be_visible()
    console.press("Forget")
    console.expect_text("Forget the grant of ann?")
    console.press("Forget")
    expect(console.page.get_by_role("row", name="ann")).to_have_count(0)

    console.follow("Edit")
    console.fill({"Sign in with": "None"})
    console.press("Save")
    console.expect_text("End the grants?")
    assert [grant["end_user_id"] for grant in gateway.request("GET", grants)["data"]] == ["bob"]
    console.press("End them and save")
    console.expect_text("Definition")
    assert gateway.request("GET", "/v1/integrations/shop")["auth"] is None


def test_chosen_operations_are_imported_with_their_credential(console, gateway, origin, tmp_path):
    (tmp_path / "shop.yaml").write_bytes(DOCUMENT.replace("URL", origin.url).encode())
    console.open("/import")
    console.field("OpenAPI document").set_input_files(tmp_path / "shop.yaml")
    console.fill({"Integration's name": "shop"})
    console.press("Read the document")
    console.unfold("1 operation cannot be imported")
    expect(console.page.get_by_role("cell", name="<x-bad>")).to_be_visible()
    console.press("Continue")
    console.expect_text("Choose at least one operation.")
    console.press("Choose all shown")
    console.press("Continue")
    console.expect_text("Import 2 tools")
    console.press("Back")
    console.press("Clear those shown")
    console.fill({"Search": "finds <x-bad>"})
    console.press("Choose all shown")
    console.press("Continue")
    console.press("Import 1 tool")
    expect(console.fault_beside(console.field("Token"))).to_contain_text("required")
    console.fill({"Token": "s3cret-token"})
    console.press("Import 1 tool")
    console.expect_title("shop")

    assert [tool["name"] for tool in gateway.request("GET", "/v1/tools")["data"]] == ["get_order"]
    assert gateway.call("get_order", arguments={"id": 7})["ok"]
    assert origin.received[0].headers["Authorization"] == "Bearer s3cret-token"


def test_a_library_is_downloaded_and_applied(console, gateway, origin, tmp_path):
    gateway.create_webhook("get_order", origin.url)
    console.open("/library")
    with console.page.expect_download() as download:
        console.press("Download")
    library = json.loads(download.value.path().read_text())
    library["tools"][0]["name"] = "find_order"
    (tmp_path / "tools.json").write_text(json.dumps(library))

    console.field("Library file").set_input_files(tmp_path / "tools.json")
    console.fill({"Delete what the file lacks": True})
    console.press("Apply")
    console.expect_text("tool get_order")
    gateway.request("GET", "/v1/tools/get_order")
    console.press("Apply")
    expect(console.code("Signing secrets")).to_contain_text("whsec_")
    assert [tool["name"] for tool in gateway.request("GET", "/v1/tools")["data"]] == ["find_order"]
