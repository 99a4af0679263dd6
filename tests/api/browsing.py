"""Finds the parts of the web page as a person would name them."""

import re
from pathlib import Path

from playwright.sync_api import expect


def tile(page, title):
    """The value of a figure at the top of a view. With `.last`, it is the line under that value."""
    return page.locator(f".tiles div[data-key='{title}'] dd")


def cells(page, table, title):
    return page.locator(f"#{table}-table tbody td[data-title='{title}']")


def total(page, table, title):
    return page.locator(f"#{table}-table tfoot td[data-title='{title}']")


def sort_by(page, table, title):
    page.locator(f"#{table}-table thead").get_by_role("link", name=title, exact=True).click()


def open_view(page, title):
    page.locator("nav").get_by_role("link", name=title, exact=True).click()


def go(page, address):
    """Follows a link within the page, and waits until the view has all of its answers."""
    page.evaluate(
        """address => new Promise(done => {
            addEventListener("hashchange", () => done(), {once: true});
            location.hash = address;
        })""",
        address,
    )
    expect(page.locator("#view > *").first).to_be_visible()
    expect(page.locator("#view")).not_to_contain_text(re.compile("Loading|Still waiting for an answer"))


def download(page, button):
    """Returns the name and the text of the file that a button saves."""
    with page.expect_download() as started:
        button.click()
    return started.value.suggested_filename, Path(started.value.path()).read_text()


def download_csv(page, table):
    return download(page, page.locator(f"#{table}-table").get_by_role("button", name="Download CSV"))
