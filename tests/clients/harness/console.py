"""Uses the console as a person would: by the labels, roles and words that they see."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

from playwright.sync_api import Browser, ConsoleMessage, Locator, Page, Request, expect


@dataclass(frozen=True)
class Console:
    page: Page
    url: str

    def sign_in(self, key: str) -> None:
        self.open("")
        self.fill({"API key": key})
        self.press("Sign in")
        expect(self.page.locator("#sidebar")).to_be_visible()

    def open(self, screen: str) -> None:
        """Loads the page anew, at a path below /console."""
        self.page.goto(f"{self.url}/console{screen}")
        self.wait_until_drawn()

    def wait_until_drawn(self) -> None:
        expect(self.page.locator("main")).to_have_attribute("aria-busy", "false")

    def field(self, label: str, within: Locator | None = None) -> Locator:
        """The first with that label that can be seen, in the dialog if one is open."""
        labelled = (within or self._front()).get_by_label(label, exact=True)
        return labelled.and_(
            self.page.locator("input, select, textarea").filter(visible=True)
        ).first

    def fill(self, values: dict[str, str | bool], within: Locator | None = None) -> None:
        for label, value in values.items():
            field = self.field(label, within)
            if isinstance(value, bool):
                field.set_checked(value)
            elif field.evaluate("field => field.tagName") == "SELECT":
                field.select_option(label=value)
            else:
                field.fill(value)

    def press(self, name: str, within: Locator | None = None) -> None:
        (within or self._front()).get_by_role("button", name=name, exact=True).first.click()

    def follow(self, name: str) -> None:
        self.page.get_by_role("link", name=name, exact=True).first.click()
        self.wait_until_drawn()

    def unfold(self, summary: str) -> None:
        self.page.locator("summary").get_by_text(summary, exact=True).first.click()

    def add_row(self, noun: str, values: dict[str, str | bool]) -> Locator:
        self.press(f"Add {noun}")
        rows = self.page.get_by_role("group", name=noun, exact=True)
        row = rows.nth(rows.count() - 1)
        self.fill(values, row)
        return row

    def group(self, name: str) -> Locator:
        return self.page.get_by_role("group", name=name, exact=True)

    def code(self, label: str) -> Locator:
        return self.page.get_by_role("figure", name=label, exact=True).locator("pre")

    def fault_beside(self, field: Locator) -> Locator:
        expect(field).to_have_attribute("aria-errormessage", re.compile("."))
        return self.page.locator(f"#{field.get_attribute('aria-errormessage')}")

    def expect_title(self, title: str) -> None:
        expect(self.page.get_by_role("heading", level=1)).to_have_text(title)

    def expect_text(self, text: str) -> None:
        expect(self._front().get_by_text(text).filter(visible=True).first).to_be_visible()

    def _front(self) -> Locator:
        """It is found at each use, so it follows a dialog that opens or closes meanwhile."""
        return self.page.locator("dialog[open], body:not(:has(dialog[open]))").last


@contextmanager
def open_console(browser: Browser, api: str) -> Iterator[Console]:
    """Fails on an uncaught error, a breach of the content security policy, or a foreign request."""
    faults: list[object] = []

    def note_message(message: ConsoleMessage) -> None:
        # The browser logs each refusal of the API as an error too.
        if message.type == "error" and "/console/api/" not in message.location["url"]:
            faults.append((message.text, message.location["url"]))

    def note_request(request: Request) -> None:
        is_own = request.url.startswith((f"http://{api}/", "data:", "blob:"))
        if not (is_own or request.is_navigation_request()):
            faults.append(request.url)

    permissions = ["clipboard-read", "clipboard-write"]
    with browser.new_context(ignore_https_errors=True, permissions=permissions) as context:
        context.on("console", note_message)
        context.on("request", note_request)
        context.on("weberror", lambda error: faults.append(error.error))
        yield Console(context.new_page(), f"http://{api}")
    assert faults == []
