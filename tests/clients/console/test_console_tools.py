"""Making, trying, changing and deleting tools in the console."""

import json
import re

import pytest
from playwright.sync_api import expect

pytestmark = pytest.mark.loopback_only

BIG = "12345678901234567891"


def start(console, kind, name="get_order"):
    console.open(f"/new-tool?start={kind}")
    console.fill({"Name": name, "Description": "Finds an order."})


def save(console, name="get_order"):
    console.press("Save")
    console.expect_title(name)
    expect(console.page.get_by_role("heading", name="Definition")).to_be_attached()


def test_a_webhooks_secret_is_shown_once_with_code_that_verifies_it(console, gateway, origin):
    start(console, "webhook")
    console.fill({"URL": f" {origin.url}/hook "})
    save(console)
    console.press("Copy")
    secret = console.page.evaluate("navigator.clipboard.readText()")
    shown = {}
    exec(console.code("Verify with Python").inner_text(), shown)
    console.press("Done")

    gateway.call("get_order")
    call = origin.received[-1]
    assert shown["verify"](secret, call.headers["X-Tool-Signature"], call.body)
    console.open("/tools/get_order")
    assert secret not in console.page.content()

    console.press("Rotate the secret")
    console.fill({"The old secret signs too": "No longer: it stops at once"})
    console.press("Rotate")
    rotated = console.code("Signing secret").inner_text()
    gateway.call("get_order")
    call = origin.received[-1]
    verdicts = [
        shown["verify"](key, call.headers["X-Tool-Signature"], call.body)
        for key in (secret, rotated)
    ]
    assert verdicts == [False, True]


def test_a_rest_tool_is_made_in_forms_and_tried_before_it_is_saved(console, gateway, origin):
    start(console, "rest")
    console.add_row("parameter", {"Name": "id", "Type": "integer", "Required": True})
    console.add_row("parameter", {"Name": "detail", "Allowed values": "short\r\n full \n"})
    console.fill({"URL": f"{origin.url}/orders/{{id}}"})
    console.add_row("path value", {"Name": "id", "Argument": "id"})
    console.add_row("query field", {"Name": "shop", "From": "Fixed text", "Text": "a&b"})
    console.unfold("Signing in and signing")
    console.fill({"Sign in with": "Bearer token", "Token": "s3cret-token"})
    console.unfold("Asking first, rules and rate limits")
    console.add_row("rule", {"When": "arguments.id < 0", "Message for the model": "No."})
    console.add_row("rate limit", {"Calls": "5", "Per seconds": "60", "Counted": "By session"})

    console.press("Try before saving")
    console.expect_text("10 of 10 tests left this minute")
    console.fill({"id": BIG, "detail": "full"})
    console.press("Send a test")
    expect(console.code("Result")).to_contain_text('"state": "shipped"')
    expect(console.code("Request")).to_contain_text(f"GET {origin.url}{origin.received[0].path}")
    expect(console.code("Request")).to_contain_text("Bearer [redacted]")
    console.expect_text("9 of 10 tests left this minute")
    assert origin.received[0].path == f"/orders/{BIG}?shop=a%26b&detail=full"
    assert origin.received[0].headers["Authorization"] == "Bearer s3cret-token"
    assert gateway.request("GET", "/v1/tools")["data"] == []

    save(console)
    tool = gateway.request("GET", "/v1/tools/get_order")
    properties = {
        "id": {"type": "integer"},
        "detail": {"type": "string", "enum": ["short", "full"]},
    }
    assert tool["parameters"] == {"type": "object", "properties": properties, "required": ["id"]}
    assert tool["rules"] == [{"when": "arguments.id < 0", "action": "deny", "message": "No."}]
    assert tool["rate_limits"] == [{"calls": 5, "per_secs": 60, "by": "session"}]

    console.open("/tools/get_order/try")
    console.fill({"id": "-1"})
    console.press("Preview without sending")
    console.expect_text("A rule of the tool would deny it")
    assert len(origin.received) == 1


def test_the_other_kinds_are_made_too(console, gateway):
    start(console, "fetch", "read_page")
    console.fill({"Only these hosts": "shop.example\n*.shop.example"})
    save(console, "read_page")
    start(console, "app", "show_map")
    row = console.add_row("parameter", {"Name": "pins", "Type": "array"})
    console.fill({"Type": "object"}, row.get_by_role("group", name="Each item"))
    console.add_row("parameter", {"Name": "label", "Required": True})
    save(console, "show_map")

    read, show = (gateway.request("GET", f"/v1/tools/{name}") for name in ["read_page", "show_map"])
    assert read["fetch"]["allow_hosts"] == ["shop.example", "*.shop.example"]
    pin = {"type": "object", "properties": {"label": {"type": "string"}}, "required": ["label"]}
    assert show["parameters"]["properties"] == {"pins": {"type": "array", "items": pin}}


def test_an_error_appears_beside_its_field_and_nothing_typed_is_lost(console, gateway, origin):
    start(console, "rest", "Not a name!")
    console.fill({"URL": "ftp://127.0.0.1/"})
    console.unfold("Asking first, rules and rate limits")
    console.add_row("rule", {"When": "true"})
    second = console.add_row("rule", {"When": "arguments.id >"})
    console.unfold("Asking first, rules and rate limits")
    console.unfold("Delivery")
    console.fill({"Timeout in milliseconds": "soon"})

    for label, within, words, mended in [
        ("Timeout in milliseconds", None, "must be a number", "2000"),
        ("Name", None, "name", "get_order"),
        ("URL", None, "https", origin.url),
        ("When", second, "rules[1].when", "false"),
    ]:
        console.press("Save")
        field = console.field(label, within)
        expect(console.fault_beside(field)).to_contain_text(words)
        expect(field).to_be_focused()
        field.fill(mended)
    save(console)
    tool = gateway.request("GET", "/v1/tools/get_order")
    assert (tool["description"], len(tool["rules"])) == ("Finds an order.", 2)


def test_json_is_an_option_and_keeps_what_the_form_cannot_show(console, gateway):
    start(console, "app")
    console.add_row("parameter", {"Name": "id", "Type": "integer"})
    console.press("Edit as JSON")
    text = console.field("Parameters as JSON")
    assert json.loads(text.input_value())["properties"] == {"id": {"type": "integer"}}

    for typed, words in [("{,}", "not valid JSON"), ('{"properties": 5}', "stays JSON")]:
        text.fill(typed)
        console.press("Edit as a form")
        expect(console.fault_beside(text)).to_contain_text(words)
    schema = {"type": "object", "properties": {"id": {"type": "integer", "maximum": int(BIG)}}}
    text.fill(f"\ufeff{json.dumps(schema)}\r\n")
    console.fill({"Dialect": "Full JSON Schema"})
    save(console)
    console.follow("Edit")
    assert BIG in console.field("Parameters as JSON").input_value()
    assert gateway.request("GET", "/v1/tools/get_order")["parameters"]["properties"]["id"][
        "maximum"
    ] == int(BIG)


def test_an_edit_changes_only_what_was_edited(console, gateway, origin):
    nested = {"object": {"a.b": {"constant": None}}}
    before = gateway.create_webhook(
        "get_order",
        origin.url,
        headers={"X-Key": "saved-value"},
        auth={"type": "basic", "username": "ann", "password": "saved"},
        request={"method": "POST", "body": {"filter": nested}},
        parameters={
            "type": "object",
            "properties": {"__proto__": {"type": "string"}, " 2": {"type": "number"}},
        },
        annotations={"readOnlyHint": False},
    )
    console.open("/tools/get_order/edit")
    console.fill({"Description": "Edited."})
    save(console)

    after = gateway.request("GET", "/v1/tools/get_order")
    assert {name for name in after if after[name] != before[name]} == {
        "description",
        "version",
        "updated_at",
    }

    console.follow("Edit")
    console.unfold("Signing in and signing")
    console.add_row("header", {"Name": "X-More", "Value": "1"})
    console.press("Save")
    expect(console.group("header").first).to_contain_text("Enter its value")


def test_an_edit_keeps_what_is_empty_but_means_something(console, gateway, origin):
    properties = {"id": {"type": "integer"}, "note": {"type": "string", "default": None}}
    schema = {"type": "object", "properties": properties, "additionalProperties": {}}
    request = {"method": "POST", "whole_body": {"object": {}}}
    fields = {"parameters": schema, "parameters_dialect": "json_schema", "description": " "}
    gateway.create_webhook("mapped", origin.url, request=request, **fields)
    console.open("/tools/mapped/edit")
    assert json.loads(console.field("Parameters as JSON").input_value()) == schema
    assert json.loads(console.field("Request as JSON").input_value())["whole_body"] == {
        "object": {}
    }

    gateway.create_webhook("get_order", origin.url, send_variables=["a"])
    for choice, sent in [("All but those taken from answers", None), ("Only these", [])]:
        console.open("/tools/get_order/edit")
        console.unfold("Delivery")
        console.fill({"Variables in the envelope": choice})
        save(console)
        assert gateway.request("GET", "/v1/tools/get_order")["send_variables"] == sent


def test_trying_shows_the_editors_errors_and_keeps_its_arguments(console, origin):
    start(console, "webhook", "Not a name!")
    console.fill({"URL": origin.url})
    console.add_row("parameter", {"Name": "id"})
    console.press("Try before saving")
    console.fill({"id": "A7"})
    console.press("Send a test")
    expect(console.fault_beside(console.field("Name"))).to_have_text(re.compile("^name "))

    console.fill({"Name": "get_order"})
    console.add_row("parameter", {"Name": "note"})
    console.press("Try before saving")
    console.fill({"note": " as typed "})
    console.press("Send a test")
    console.expect_text("What the model reads")
    expect(console.page.locator(".fault")).to_have_count(0)
    assert json.loads(origin.received[0].body)["arguments"] == {"id": "A7", "note": " as typed "}


def test_a_secret_is_shown_even_if_its_dialog_was_closed_meanwhile(console, gateway, origin):
    gateway.create_webhook("get_order", origin.url)
    console.open("/tools/get_order")
    held = []
    console.page.route("**/secret", lambda route: held.append(route))
    console.press("Rotate the secret")
    console.press("Rotate")
    console.press("Cancel")
    expect(console.page.get_by_role("dialog")).to_have_count(0)
    held[0].continue_()

    secret = console.code("Signing secret").inner_text()
    assert secret.endswith(gateway.request("GET", "/v1/tools/get_order")["secret_hint"])


def test_an_edit_over_somebody_elses_change_says_so(console, gateway, origin):
    gateway.create_webhook("get_order", origin.url)
    console.open("/tools/get_order/edit")
    console.fill({"Description": "Mine."})
    gateway.request("PATCH", "/v1/tools/get_order", {"timeout_ms": 2000})

    console.press("Save")
    console.expect_text("Somebody else changed this since you opened it: timeout_ms")
    assert gateway.request("GET", "/v1/tools/get_order")["description"] != "Mine."
    save(console)
    tool = gateway.request("GET", "/v1/tools/get_order")
    assert (tool["description"], tool["timeout_ms"]) == ("Mine.", 2000)


def test_leaving_asks_first_and_an_ended_session_loses_nothing(console, gateway):
    start(console, "app")
    console.page.once("dialog", lambda question: question.dismiss())
    console.follow("Log")
    gateway.request("DELETE", "/v1/console-sessions", expect=204)
    console.press("Save")

    with console.page.context.expect_page() as opened:
        console.follow("Sign in in another tab")
    type(console)(opened.value, console.url).sign_in(gateway.key)
    save(console)
    assert gateway.request("GET", "/v1/tools/get_order")["description"] == "Finds an order."


def test_deleting_asks_first_and_names_what_goes(console, gateway, origin):
    gateway.give_agent("front_desk", gateway.create_webhook("get_order", origin.url))
    console.open("/tools/get_order")
    console.press("Delete")
    console.expect_text("Delete the tool get_order?")
    console.expect_text("1 agent: front_desk")
    console.page.keyboard.press("Enter")
    expect(console.page.get_by_role("dialog")).to_have_count(0)
    gateway.request("GET", "/v1/tools/get_order")

    console.press("Delete")
    console.press("Delete")
    console.expect_text("No tools yet")
    gateway.request("GET", "/v1/tools/get_order", expect=404)


def test_the_list_is_searched_and_paged(console, gateway):
    tools = [{"name": f"tool_{n}", "description": f"Number {n}.", "kind": "app"} for n in range(60)]
    gateway.request("PUT", "/v1/library", {"tools": tools})
    console.open("/tools")
    rows = console.page.locator("tbody tr")
    expect(rows).to_have_count(50)
    console.press("Show more")
    expect(rows).to_have_count(60)

    console.fill({"Search": " NUMBER 42 "})
    expect(rows).to_have_count(1)
    console.page.reload()
    expect(rows).to_contain_text(["tool_42"])


def test_a_tool_is_made_by_keyboard_alone(console, gateway):
    keyboard = console.page.keyboard

    def tab_to(target, key="Tab"):
        for _ in range(40):
            keyboard.press(key)
            if target.evaluate("target => target === document.activeElement"):
                return
        raise AssertionError(f"the keyboard never reached {target}")

    for name in ["New tool", "App tool"]:
        tab_to(console.page.get_by_role("link", name=name).first)
        keyboard.press("Enter")
        console.wait_until_drawn()
    for label, text in [("Name", "show_map"), ("Description", "Shows a map.")]:
        tab_to(console.field(label))
        keyboard.type(text)
    tab_to(console.page.get_by_role("button", name="Add parameter"))
    keyboard.press("Space")
    keyboard.type("city\n")

    console.expect_title("show_map")
    assert list(gateway.request("GET", "/v1/tools/show_map")["parameters"]["properties"]) == [
        "city"
    ]
