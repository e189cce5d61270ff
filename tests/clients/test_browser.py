"""The page of examples/app, answering real calls from headless Chromium."""

import json
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from playwright.sync_api import expect

APP = Path(__file__).resolve().parents[2] / "examples/app"


@pytest.fixture
def open_page(browser, gateway):
    """Opens the page and has it connect. No test may leave an uncaught error on it."""
    errors = []

    def open_with(token):
        page = context.new_page()
        page.on("pageerror", lambda error: errors.append(error))
        page.goto((APP / "index.html").as_uri())
        page.get_by_label("Gateway").fill(f"ws://{gateway.api}")
        page.get_by_label("Token").fill(token)
        press(page, "Connect")
        return page

    with browser.new_context() as context:
        yield open_with
    assert errors == []


@pytest.fixture
def token(gateway):
    return gateway.request("POST", "/v1/sessions/demo/app-token", expect=201)["token"]


@pytest.fixture
def page(open_page, token):
    page = open_page(token)
    expect(page.get_by_role("status")).to_have_text("Connected.")
    return page


@pytest.fixture
def offer(gateway):
    """Starts a call to the example's tool, and gives the future of its result."""
    gateway.request("POST", "/v1/tools", json.loads((APP / "tool.json").read_text()), expect=201)

    def start(question, *options, **fields):
        fields |= {"session_id": "demo", "arguments": {"question": question, "options": options}}
        return pool.submit(gateway.call, "offer_choice", **fields)

    with ThreadPoolExecutor() as pool:
        yield start


def press(page, name):
    page.get_by_role("button", name=name, exact=True).click()


def test_each_click_answers_its_own_call(page, offer):
    day = offer("Which day?", "Friday", "Monday")
    expect(page.get_by_role("group", name="Which day?")).to_be_visible()
    animal = offer("Which animal?", "<b>kůň</b> 🐎", "cat")

    press(page, "<b>kůň</b> 🐎")
    assert animal.result()["result"] == {"chosen": "<b>kůň</b> 🐎"}
    press(page, "Monday")
    assert day.result()["result"] == {"chosen": "Monday"}
    expect(page.get_by_role("group")).to_have_count(0)


def test_skipping_is_an_app_error(page, offer):
    call = offer("Which day?", "Friday")
    press(page, "Skip")

    assert call.result()["outcome"] == "app_error"
    assert "The person skipped the question." in call.result()["error"]


def test_a_tool_that_the_page_lacks_is_an_app_error(page, gateway):
    tool = {"name": "take_photo", "description": "Takes a photo.", "kind": "app"}
    gateway.request("POST", "/v1/tools", tool, expect=201)

    assert "This page has no tool" in gateway.call("take_photo", session_id="demo")["error"]


def test_a_question_goes_when_its_call_times_out(page, offer):
    # Recorded in the page, since the question may be gone before this test can look.
    page.evaluate("""() => new MutationObserver(() => (window.asked = true))
        .observe(document.querySelector("#questions"), { childList: true })""")

    assert offer("Which day?", "Friday", timeout_ms=1000).result()["outcome"] == "timeout"
    page.wait_for_function("window.asked")
    expect(page.get_by_role("group")).to_have_count(0)


def test_closing_the_page_ends_its_waiting_call(page, offer):
    call = offer("Which day?", "Friday")
    expect(page.get_by_role("group")).to_be_visible()
    page.close()

    assert call.result()["outcome"] == "app_unavailable"


def test_a_replaced_page_says_so_and_can_connect_again(page, open_page, token, offer):
    newer = open_page(token)
    expect(page.get_by_role("status")).to_contain_text("A newer socket took over")

    press(page, "Connect")
    expect(newer.get_by_role("status")).to_contain_text("A newer socket took over")
    call = offer("Which day?", "Friday")
    press(page, "Friday")
    assert call.result()["result"] == {"chosen": "Friday"}


def test_a_bad_token_is_reported(open_page):
    page = open_page("not-a-token")

    expect(page.get_by_role("status")).to_contain_text("Check the gateway and the token.")
