"""Each page's ```python blocks run in order, in one namespace.

A ```py block needs the network, or a package that tinynet does not depend on.
"""

import re
from pathlib import Path
from urllib.parse import unquote

import pytest
from PIL import Image

ROOT = Path(__file__).parents[1]
PAGES = [
    page for folder in (".", "docs", "benchmarks") for page in sorted(ROOT.glob(f"{folder}/*.md"))
]
FENCE = re.compile(r"^```(\w*)\n(.*?)^```$", re.MULTILINE | re.DOTALL)
each_page = pytest.mark.parametrize(
    "page", PAGES, ids=lambda page: page.relative_to(ROOT).as_posix()
)


def run(page, capsys, languages=("python",)):
    text, namespace = page.read_text("utf-8"), {"__name__": "__main__"}
    blocks = list(FENCE.finditer(text))
    for block, following in zip(blocks, [*blocks[1:], None]):
        if block[1] not in languages:
            continue
        code = "\n" * text.count("\n", 0, block.start(2)) + block[2]  # keeps the line numbers
        exec(compile(code, str(page), "exec"), namespace)
        printed = capsys.readouterr().out
        if following and following[1] == "text" and following.start() == block.end() + 2:
            assert following[2] in printed


@each_page
def test_the_code_runs_and_prints_what_is_shown(page, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    run(page, capsys)


@pytest.mark.download
def test_the_code_that_downloads_runs(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    Image.new("RGB", (320, 240)).save("photo.jpg")
    for name in "classify", "pretrained":  # the first makes the folder that the second reads
        run(ROOT / f"docs/{name}.md", capsys, ("python", "py"))


def anchors(page):
    headings = re.findall(r"^#+ (.*)", FENCE.sub("", page.read_text("utf-8")), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


@each_page
def test_the_links_resolve(page):
    prose = re.sub(r"`[^`\n]*`", "", FENCE.sub("", page.read_text("utf-8")))
    for link in re.findall(r'(?:\]\(|src="|href=")(?!\w+:)([^)"\s]+)', prose):
        file, _, anchor = unquote(link).partition("#")
        target = page.parent / file if file else page
        assert target.exists(), link
        assert not anchor or target.suffix != ".md" or anchor in anchors(target), link
