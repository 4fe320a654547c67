"""A tab in Chromium, with scripts switched off."""

import re
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import httpx

SIZES = {"phone": {"width": 360, "height": 640}, "desktop": {"width": 1280, "height": 800}}


@contextmanager
def tab(browser, http, size="phone"):
    address = str(http.base_url)
    options = {"viewport": SIZES[size], "java_script_enabled": False}
    with browser.new_context(base_url=address, **options) as context:
        page, asked, complaints = context.new_page(), [], []
        page.on("request", lambda one: asked.append(one.url))
        page.on("console", lambda one: complaints.append(one.text))
        yield page
    assert all(url.startswith(address) for url in asked)
    assert not [text for text in complaints if "Content Security Policy" in text]


def on_first_screen(page, locator):
    box = locator.bounding_box()
    return box["y"] + box["height"] <= page.viewport_size["height"]


def news(page):
    return page.get_by_role("status").inner_text()


def opened(place, summary):
    """Unfolds a form, and returns it."""
    heading = place.locator("summary", has_text=summary)
    heading.click()
    return heading.locator("..")


def double_tap(page, button):
    """Two more copies of the form's post reach the server first, at once. All get one answer."""
    answers = []

    def repeat(route):
        request = route.request

        def post(_):
            more = {"content": request.post_data, "trust_env": False, "timeout": 60}
            return httpx.post(request.url, **more)

        if request.method == "POST":
            with ThreadPoolExecutor(2) as pool:
                answers.extend(pool.map(post, range(2)))
        route.continue_()

    page.route("**", repeat)
    follow(button)
    page.unroute_all(behavior="ignoreErrors")
    assert [answer.status_code for answer in answers] == [303, 303], answers[0].text
    assert len({answer.cookies["sentinel_news"] for answer in answers}) == 1


def fields_of(html):
    """The hidden fields that every form on the page has."""
    return dict(re.findall(r'name="(once|page)" value="([^"]*)"', html))


def follow(control):
    """Taps a link or a button, and waits for all of the next page."""
    with control.page.expect_navigation():
        control.click()
