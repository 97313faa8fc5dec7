"""Chromium and Firefox with no network, and the calculator as a person uses it."""

import base64
import html
import io
import re
import shutil
import socket
from importlib.util import find_spec

import pytest
from support import need

PHONE = {"width": 390, "height": 844}
PAPER_CM = {"A4": {"width": 21.0, "height": 29.7}, "Letter": {"width": 21.59, "height": 27.94}}


@pytest.fixture(scope="module")
def chromium():
    need(shutil.which("chromium"), "chromium")
    need(find_spec("playwright"), "Playwright")
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=shutil.which("chromium"))


@pytest.fixture
def visit(chromium, tmp_path):
    """Opens some HTML. An error in its script fails the test."""
    errors, context = [], chromium.new_context(offline=True)

    def opened(html, viewport=None):
        path = tmp_path / f"{len(context.pages)}.html"
        path.write_text(html, encoding="utf-8")
        page = context.new_page()
        page.on("pageerror", lambda error: errors.append(error))
        if viewport:
            page.set_viewport_size(viewport)
        page.goto(path.as_uri())
        return page

    yield opened
    context.close()
    assert not errors


class FirefoxPage:
    """The few of Playwright's methods that both browsers' tests need. Playwright drives only its own Firefox."""

    def __init__(self, driver):
        self.driver = driver

    def title(self):
        return self.driver.title

    def evaluate(self, function, argument=None):
        return self.driver.execute_script(f"return ({function})(arguments[0])", [argument], sandbox=None)

    def click(self, selector):
        self.driver.find_element("css selector", selector).click()

    def pdf(self, format):
        settings = {"page": PAPER_CM[format], "background": True}
        return base64.b64decode(self.driver._send_message("WebDriver:Print", settings, key="value"))


@pytest.fixture(scope="session")
def firefox(tmp_path_factory):
    """With the folder that it saves files in."""
    need(find_spec("marionette_driver"), "Marionette")
    from marionette_driver.marionette import Marionette

    need(binary := shutil.which("firefox-esr") or shutil.which("firefox"), "Firefox")
    folder = tmp_path_factory.mktemp("firefox")
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    prefs = {"browser.download.folderList": 2, "browser.download.dir": str(folder), "network.dns.disabled": True}
    driver = Marionette(bin=binary, port=port, headless=True, prefs=prefs, gecko_log=str(folder / "log"))
    try:
        driver.start_session()
        yield driver, folder
    finally:
        driver.cleanup()


@pytest.fixture
def visit_in_firefox(firefox, tmp_path):
    def opened(html):
        (path := tmp_path / f"{len(list(tmp_path.iterdir()))}.html").write_text(html, encoding="utf-8")
        firefox[0].navigate(path.as_uri())
        return FirefoxPage(firefox[0])

    return opened


def text_of(page):
    return " ".join(html.unescape(re.sub(r"(?s)<(script|style).*?</\1>|<[^>]*>", " ", page)).split())


def printed(page, size="Letter"):
    """The text of each sheet."""
    from pypdf import PdfReader

    return [" ".join(each.extract_text().split()) for each in PdfReader(io.BytesIO(page.pdf(format=size))).pages]


def question(page, column):
    return page.locator(f'[data-column="{column}"]')


def type_in(page, **numbers):
    for column, text in numbers.items():
        question(page, column).get_by_role("textbox").fill(str(text))


def choose(page, **labels):
    for column, label in labels.items():
        question(page, column).get_by_label(label, exact=True).check()


def result(page):
    """What can be seen of the result."""
    return {each.get_attribute("id"): each.inner_text() for each in page.locator("output:visible").all()}
