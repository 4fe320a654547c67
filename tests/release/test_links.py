"""Every relative link in the manual leads to a file or a heading, and the index lists each page."""

import re
from functools import cache
from itertools import pairwise
from pathlib import Path
from urllib.parse import unquote, urlsplit

from markdown_it import MarkdownIt

ROOT = Path(__file__).parents[2]
PAGES = [
    *(ROOT / name for name in ("README.md", "CONTRIBUTING.md", "CHANGELOG.md")),
    *sorted((ROOT / "docs").rglob("*.md")),
]


@cache
def blocks(page):
    return MarkdownIt().enable("table").parse(page.read_text(encoding="utf-8"))


def links(page):
    for block in blocks(page):
        for token in block.children or [block]:
            if token.type in ("link_open", "image"):
                yield token.attrGet("href") or token.attrGet("src")
            elif token.type in ("html_inline", "html_block"):
                yield from re.findall(r'(?:href|src)="([^"]+)"', token.content)


def anchors(page):
    """Those that GitHub gives its headings."""
    for opening, heading in pairwise(blocks(page)):
        if opening.type == "heading_open":
            text = "".join(token.content for token in heading.children)
            yield re.sub(r"[^\w\- ]", "", text.lower()).replace(" ", "-")


def dead_links(page):
    for link in links(page):
        url = urlsplit(link)
        if url.scheme:
            continue
        target = (page.parent / unquote(url.path)).resolve() if url.path else page
        if not target.exists() or (url.fragment and url.fragment not in anchors(target)):
            yield link


def unlisted_pages(index):
    listed = {(index.parent / unquote(urlsplit(link).path)).resolve() for link in links(index)}
    return [page for page in sorted(index.parent.rglob("*.md")) if page not in {index, *listed}]


def test_every_link_in_the_manual_leads_somewhere():
    dead = [f"{page.relative_to(ROOT)}: {link}" for page in PAGES for link in dead_links(page)]

    assert not dead, "\n".join(dead)


def test_the_index_lists_every_page():
    assert unlisted_pages(ROOT / "docs/README.md") == []


def test_a_page_that_the_index_leaves_out_is_noticed(tmp_path):
    guides = tmp_path / "guides"
    guides.mkdir()
    (guides / "listed.md").write_text("# Listed")
    (guides / "forgotten.md").write_text("# Forgotten")
    (tmp_path / "README.md").write_text("[a](guides/listed.md#listed)")

    assert unlisted_pages(tmp_path / "README.md") == [guides / "forgotten.md"]


def test_a_missing_file_heading_or_picture_is_noticed(tmp_path):
    page = tmp_path / "page.md"
    page.write_text(
        "# The `gate`, briefly\n\n"
        '[a](#the-gate-briefly) [b](page.md#gone) [c](gone.md) <img src="gone.png"> `[d](code.md)`'
    )

    assert list(dead_links(page)) == ["page.md#gone", "gone.md", "gone.png"]


def test_the_runbooks_stay_where_released_projects_link_to_them():
    kept = {page.stem for page in (ROOT / "docs/runbooks").glob("*.md")}

    assert kept >= {"freshness", "volume", "contract", "outcome"}
