"""A tab in Chromium, with scripts switched off."""

from contextlib import contextmanager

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
