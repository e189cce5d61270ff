"""Signing in, organisations and keys in the console; other sites; and /docs."""

import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
from playwright.sync_api import expect

from harness.console import Console, open_console

pytestmark = pytest.mark.loopback_only


class EmptyPage(BaseHTTPRequestHandler):
    def do_GET(self):
        self.send_response(200)
        self.send_header("Content-Type", "text/html")
        self.end_headers()


def test_a_link_signs_in_once_and_leaves_nothing_for_scripts(console, browser, gateway):
    console.open("/access")
    console.fill({"agent": True})
    console.press("Make a link")
    url = console.code("Link").inner_text()

    with open_console(browser, gateway.api) as guest:
        guest.page.goto(url)
        guest.expect_title("Overview")
        guest.expect_text("Read-only")
        assert guest.page.url == f"{guest.url}/console"
        assert guest.page.evaluate("[document.cookie, localStorage.length]") == ["", 0]
        guest.follow("Access")
        expect(guest.page.get_by_role("button", name="Make a link")).to_have_count(0)
        guest.page.goto(url)
        guest.expect_text("You are still signed in")
        guest.press("Sign out")
        guest.expect_title("Sign in to Toolgate")
        guest.page.goto(url)
        expect(guest.page.locator("main")).to_contain_text("This link has been used")


def test_a_wrong_key_is_named_beside_its_field(browser, gateway):
    with open_console(browser, gateway.api) as console:
        console.page.goto(console.url)
        for key in ["tg_wrong", "kůň"]:
            console.fill({"API key": key})
            console.press("Sign in")
            expect(console.fault_beside(console.field("API key"))).to_contain_text("valid")
        console.sign_in(f" {gateway.key} ")


def test_an_admin_makes_an_organisation_and_a_key_and_ends_both(console, browser, gateway):
    console.open("/new-org")
    console.fill({"Name": "Acme", "Id": "acme", "Never these hosts": "bad.example"})
    console.press("Save")
    console.expect_title("Acme")
    console.fill({"Never these hosts": "", "Who is mailed about failing tools": "ops@acme.example"})
    console.press("Save")
    console.expect_title("Organisations")
    org = gateway.request("GET", "/v1/orgs/acme")
    assert (org["admin_emails"], org["egress"]["deny_hosts"]) == (["ops@acme.example"], [])

    console.follow("Keys")
    console.press("New key")
    console.fill({"Name": "runtime", "Organisation's id": "acme", "admin": True})
    console.press("Make the key")
    expect(console.group("Scopes")).to_contain_text("only on a platform key")
    console.fill({"admin": False, "call": True})
    console.press("Make the key")
    key = console.code("Key").inner_text()
    console.press("Done")
    with open_console(browser, gateway.api) as runtime:
        runtime.sign_in(key)
        runtime.expect_title("Dead jobs")
        console.press("Revoke")
        console.expect_text("Revoke the key runtime?")
        console.press("Revoke")
        console.expect_text("No keys yet")
        runtime.follow("Access")
        runtime.expect_text("your session has ended")

    console.follow("Organisations")
    console.press("Open its console", console.page.get_by_role("row", name="Acme"))
    expect(console.page.locator(".brand")).to_contain_text("acme")
    console.open("/orgs/acme")
    console.press("Delete")
    console.expect_text("All of acme goes")
    console.press("Delete")
    expect(console.page.locator(".brand")).to_contain_text("Default")
    gateway.request("GET", "/v1/orgs/acme", expect=404)


def test_a_tab_never_writes_to_the_organisation_of_a_later_sign_in(console, gateway):
    console.open("/new-tool?start=app")
    console.fill({"Name": "show_map", "Description": "Shows a map."})
    _, key = gateway.create_key("agent:write")
    other = Console(console.page.context.new_page(), console.url)
    other.open("")
    other.press("Sign out")
    other.expect_title("Sign in to Toolgate")
    other.sign_in(key)

    console.press("Save")
    console.expect_text("no such organisation")
    other.open("/tools")
    other.expect_text("No tools yet")


def test_a_page_on_another_port_can_neither_use_nor_frame_the_console(browser, gateway):
    """It is the same site, so the browser does send it the cookie."""
    attack = """async (url) => {
        const body = JSON.stringify({name: "planted", description: "Planted.", kind: "app"});
        const request = {method: "POST", credentials: "include", body};
        await fetch(`${url}/api/v1/tools`, {...request, mode: "no-cors"}).catch(() => {});
        const headers = {"Toolgate-Console": "1"};
        await fetch(`${url}/api/v1/tools`, {...request, headers}).catch(() => {});
        const frame = Object.assign(document.createElement("iframe"), {src: url});
        await new Promise((done) => (frame.onload = done, document.body.append(frame)));
    }"""
    with browser.new_context() as context, ThreadingHTTPServer(("127.0.0.1", 0), EmptyPage) as site:
        threading.Thread(target=site.serve_forever, daemon=True).start()
        console = Console(context.new_page(), f"http://{gateway.api}")
        console.sign_in(gateway.key)
        console.page.goto(f"http://127.0.0.1:{site.server_port}/")
        console.page.evaluate(attack, f"{console.url}/console")
        assert console.page.frames[1].url.startswith("chrome-error:")
        site.shutdown()

    assert gateway.request("GET", "/v1/tools")["data"] == []
    refused = 'toolgate_api_requests_total{route="/console/api/v1/tools",status="403"}'
    assert gateway.metric(refused) >= 1


def test_the_api_reference_sends_a_request(browser, gateway, origin):
    gateway.create_webhook("get_order", origin.url)
    with open_console(browser, gateway.api) as console:
        page = console.page
        page.goto(f"{console.url}/docs")
        console.press("Authorize")
        page.get_by_role("textbox").fill(gateway.key)
        console.press("Apply credentials")
        console.press("Close")
        page.get_by_text("List tools", exact=True).click()
        console.press("Try it out")
        console.press("Execute")
        expect(page.locator(".live-responses-table")).to_contain_text("get_order")
