"""A server in this process, on a virtual clock, over a store that a `World` has filled."""

import shutil
from contextlib import ExitStack

import pytest

from tests.pages.browsing import tab
from tests.support.payments import bad_night
from tests.web.guarded import serving


def _opened(stack, world):
    site = stack.enter_context(serving(world))
    site.http.follow_redirects = True
    return site


@pytest.fixture
def serve():
    with ExitStack() as stack:
        yield lambda world: _opened(stack, world).http


@pytest.fixture
def world(tmp_path):
    return bad_night(tmp_path, days=3)


@pytest.fixture
def site(world):
    """The test's own, which it may change."""
    with ExitStack() as stack:
        yield _opened(stack, world)


@pytest.fixture
def http(site):
    return site.http


@pytest.fixture(scope="module")
def reading(tmp_path_factory):
    """A client of one server, shared by the tests that change nothing."""
    with ExitStack() as stack:
        yield _opened(stack, bad_night(tmp_path_factory.mktemp("project"), days=3)).http


@pytest.fixture(scope="module")
def browser():
    playwright = pytest.importorskip("playwright.sync_api")
    # The first draws no window around each tab, and so takes a third of the time.
    programs = ("chromium-headless-shell", "chromium", "chromium-browser")
    path = next(filter(None, map(shutil.which, programs)), None)
    if path is None:
        pytest.skip("there is no chromium on PATH")
    with playwright.sync_playwright() as driver:
        yield driver.chromium.launch(executable_path=path)


@pytest.fixture
def page(request, browser, http):
    """A phone's tab on the test's own server."""
    with tab(browser, http, getattr(request, "param", "phone")) as page:
        yield page


@pytest.fixture
def phone(browser):
    """Serves a world, and returns a phone's tab on it with the `Site`."""
    with ExitStack() as stack:

        def open_tab(world):
            site = _opened(stack, world)
            return stack.enter_context(tab(browser, site.http)), site

        yield open_tab
