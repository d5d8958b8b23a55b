#!/usr/bin/env python3
"""Follow every relative link and anchor in the Markdown pages of a tree.

usage: links.py FOLDER    (the source tree, or the installed share/doc/verbena)
"""

import re
import sys
from collections.abc import Iterator
from pathlib import Path


def without_code_blocks(page: Path) -> str:
    return re.sub(r"^```.*?^```", "", page.read_text(), flags=re.M | re.S)


def anchors(page: Path) -> list[str]:
    headings = re.findall(r"^#+ (.*)", without_code_blocks(page), re.M)
    return [re.sub(r"[^\w-]", "", heading.lower().replace(" ", "-")) for heading in headings]


def dead_links(page: Path, root: Path) -> Iterator[str]:
    for link in re.findall(r"\]\((?!https?:)([^)]+)", without_code_blocks(page)):
        file, _, anchor = link.partition("#")
        target = (page.parent / file).resolve() if file else page
        if not target.exists() or not target.is_relative_to(root):
            yield f"{page} links to {link}, and the tree has no such file"
        elif anchor and anchor not in anchors(target):
            yield f"{page} links to {link}, and there is no such heading"


def main(folder: str) -> None:
    root = Path(folder).resolve(strict=True)
    pages = [*root.glob("*.md"), *root.glob("docs/**/*.md"), *root.glob("course/**/*.md")]
    dead = [complaint for page in pages for complaint in dead_links(page, root)]
    if dead or not pages:
        sys.exit("\n".join(dead) or f"{root} has no pages")


if __name__ == "__main__":
    main(*sys.argv[1:])
