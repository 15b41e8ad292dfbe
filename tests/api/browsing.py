"""Reading the dashboard as its user does."""

from playwright.sync_api import expect

from bgfl import Client
from bgfl.api.report import RunFacts, write_report
from tests.patience import PATIENCE

expect.set_options(timeout=1000 * PATIENCE)
PHONE = {"width": 390, "height": 800}


def card(page, name):
    return page.get_by_role("region", name=name, exact=True)


def figure(page, name):
    return page.locator(".tile", has=page.locator("dt").get_by_text(name, exact=True)).locator(".figure")


def rows(page, name):
    body = card(page, name).locator("tbody tr")
    expect(body.first).to_be_visible()
    return body.evaluate_all("rows => rows.map(row => [...row.cells].map(cell => cell.textContent.trim()))")


def is_chromium(page):
    return page.context.browser.browser_type.name == "chromium"


def visit(page, stage, path):
    page.goto(f"{stage.url}/#{path}")
    expect(page.locator("h1")).to_be_visible()


def fact(page, name):
    return page.locator(".facts dt").get_by_text(name, exact=True).locator("+ dd")


def go(page, path):
    page.evaluate("path => { location.hash = path }", path)


def excuse_failed_requests(page):
    """The browser logs each of them as an error."""
    page.errors[:] = [error for error in page.errors if not error.startswith("Failed to load resource")]


def report_of(puppets, number, path, **facts):
    usual = {"gas": 0, "wire_bytes": {"uplink": 0, "wide_area": 0}, "test": {}, "attackers": {}}
    client = Client(puppets.connection, key=puppets.publisher)
    return write_report(path, client, RunFacts(task=number, **usual | facts))
