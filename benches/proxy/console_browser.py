"""Times screens of the console in Chromium, and prints JSON. Arguments: `ip:port`, a key, paths."""

import json
import sys

from harness.browser import run_browser
from harness.console import Console

TIMES = 15
# It runs before the page's own code, and notes when the frame after each drawing has been painted.
WATCH = """
window.painted = () => new Promise((done) => (window.onPainted = done));
window.first = painted();
new MutationObserver(([{ target }]) => {
  const note = () => setTimeout(() => onPainted(performance.now()));
  if (target.matches("main[aria-busy=false]")) requestAnimationFrame(note);
}).observe(document, { subtree: true, attributeFilter: ["aria-busy"] });
"""
FOLLOW = """async (href) => {
  const link = document.querySelector("main").appendChild(document.createElement("a"));
  link.setAttribute("href", href);
  const [shown, start] = [painted(), performance.now()];
  link.click();
  return (await shown) - start;
}"""


def time_screen(console: Console, screen: str) -> list[list[float]]:
    """By following a link from another screen, and by loading the page again."""
    page, by_link, reloaded = console.page, [], []
    for _ in range(TIMES):
        page.evaluate(FOLLOW, "/console/library")
        by_link.append(page.evaluate(FOLLOW, f"/console{screen}"))
    for _ in range(TIMES):
        page.reload(wait_until="commit")
        reloaded.append(page.evaluate("first"))
    assert page.get_by_text("This cannot be shown").count() == 0, screen
    return [by_link, reloaded]


def main() -> None:
    api, key, *screens = sys.argv[1:]
    with run_browser() as browser, browser.new_context() as context:
        context.add_init_script(WATCH)
        console = Console(context.new_page(), f"http://{api}")
        console.sign_in(key)
        console.wait_until_drawn()
        print(json.dumps({screen: time_screen(console, screen) for screen in screens}))


if __name__ == "__main__":
    main()
