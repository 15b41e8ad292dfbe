import shutil
from contextlib import closing

import pytest

from benchmarks.puppets import Puppets
from bgfl import Client
from bgfl.chain.abi import RevertError
from bgfl.testbed.faults.attacks import ATTACKS
from tests.api.serving import Served
from tests.publisher.standing import Standing

# This channel drives a stock Firefox. With no DNS, its own services cannot call out.
FIREFOX = {"channel": "moz-firefox", "firefox_user_prefs": {"network.dns.disabled": True, "network.proxy.type": 0}}
BROWSERS = {
    "chromium": (("chromium", "chromium-browser", "google-chrome"), {}),
    "firefox": (("firefox-esr", "firefox"), FIREFOX),
}


@pytest.fixture(scope="package")
def standing(tmp_path_factory):
    """Six nodes, of which the second sends noise, and a seventh with no dataset. Task 1 has finished."""
    all_parts = [None, ATTACKS["noise"], *[None] * 5]
    options = {"settings": {"groups.count": 2}, "site": lambda at: {"datasets": {}} if at == 6 else {}}
    consortium = Standing(tmp_path_factory.mktemp("office"), all_parts, **options)
    try:
        client = consortium.client()
        client.wait(client.publish(consortium.settings({"groups.count": 2, "stop.rounds": 5})))
        yield consortium
    finally:
        consortium.close()


@pytest.fixture(scope="package")
def api(standing):
    with Served(standing.client()) as served:
        yield served


@pytest.fixture
def cancel_leftovers(standing):
    """A test that fails must not leave an endless task running under the others."""
    yield
    client = standing.client()
    for task in client.tasks():
        if not task.ended:
            try:
                client.cancel(task.task)
            except RevertError as error:
                assert error.name == "AlreadyEnded"  # it may end by itself meanwhile


@pytest.fixture(scope="package")
def puppets(tmp_path_factory):
    """For states that are quicker to stage than to train. Each test starts a task of its own."""
    with closing(Puppets(tmp_path_factory.mktemp("puppets"), [f"site-{letter}" for letter in "abcdefgh"])) as puppets:
        yield puppets


@pytest.fixture(scope="package")
def stage(puppets):
    with Served(Client(puppets.connection, key=puppets.publisher)) as served:
        yield served


@pytest.fixture(scope="module", params=["chromium", pytest.param("firefox", marks=pytest.mark.long)])
def browser(request):
    from playwright.sync_api import Error, sync_playwright

    programs, options = BROWSERS[request.param]
    program = next(filter(None, map(shutil.which, programs)), None)
    if not program:
        pytest.skip(f"there is no {request.param} on PATH")
    with sync_playwright() as playwright:
        browser = getattr(playwright, request.param).launch(executable_path=program, **options)
        try:
            browser.new_context().close()
        except Error as error:
            if "unknown command" not in error.message:
                raise
            pytest.skip("this Playwright needs a newer Firefox; see docs/dashboard.md")
        yield browser


@pytest.fixture
def page(browser):
    """A test fails if the page throws, or if it logs an error that the test has not taken from `page.errors`."""
    page = browser.new_context(has_touch=True).new_page()
    page.errors = []
    page.on("console", lambda message: message.type == "error" and page.errors.append(message.text))
    page.on("pageerror", lambda error: page.errors.append(error.stack))
    yield page
    page.context.close()
    assert not page.errors
