import shutil

import pytest
from playwright.sync_api import sync_playwright


class Report:
    """A report, open in the browser."""

    def __init__(self, page):
        self.page = page
        self.findings = page.evaluate("({overview, studied})")

    def text(self, selector):
        return self.page.locator(selector).inner_text()

    def table(self, selector="#table"):
        """The columns as lists of text, by heading."""
        headings, *rows = self.page.locator(selector).evaluate(
            "table => [...table.rows].map(row => [...row.cells].map(cell => cell.textContent))"
        )
        return dict(zip(headings, map(list, zip(*rows, strict=True)), strict=True))

    def numbers(self, heading, selector="#table"):
        """A column without its units; NaN where it has no value."""
        plain = str.maketrans({"\u2212": "-", "\u2013": "nan", ",": "", "%": ""})
        return [float(cell.translate(plain).split()[0]) for cell in self.table(selector)[heading]]

    def card(self, source):
        self.page.evaluate("id => document.getElementById(id).scrollIntoView()", f"source-{source}")
        self.page.wait_for_selector(f"#source-{source}.drawn")
        return self.page.locator(f"#source-{source}")

    def states(self, source, heading):
        self.card(source)
        return self.numbers(heading, f"#source-{source} .states table")

    def tick(self, *sources):
        for source in sources:
            self.page.locator(f"#table input[aria-label='Tick source {source}']").check()


@pytest.fixture(scope="module")
def browser():
    chromium = shutil.which("chromium")
    if chromium is None:
        pytest.skip("Chromium is not installed")
    with sync_playwright() as playwright:
        opened = playwright.chromium.launch(executable_path=chromium)
        yield opened.new_context(offline=True, permissions=["clipboard-read", "clipboard-write"])
        opened.close()


@pytest.fixture
def look(browser, unbraid):
    """Opens a report. No test passes if it raises an error or asks for anything but itself."""
    page = browser.new_page()
    faults = []
    page.on("pageerror", lambda error: faults.append(error))
    page.on("console", lambda message: faults.append(message.text))
    page.on("request", lambda request: _note_request(request, faults))

    def open_report(name="report.html"):
        page.goto((unbraid.folder / name).as_uri())
        assert not faults
        return Report(page)

    yield open_report
    shown = page.inner_text("body")
    page.close()
    assert not faults
    assert not any(word in shown for word in ("NaN", "undefined", "Infinity", "[object", "null"))


def _note_request(request, faults):
    if not request.is_navigation_request() and not request.url.startswith(("blob:", "data:")):
        faults.append(request.url)
