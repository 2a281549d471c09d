"""Finds the manual's examples, and plays a page: saves its files, and types its commands."""

import re
import shlex
import textwrap
from pathlib import Path
from typing import NamedTuple

ROOT = Path(__file__).parents[2]
SITE = "https://example.com"
PAGES = {
    page.relative_to(ROOT).as_posix(): page.read_text("utf-8")
    for page in (ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md")))
}
# Each of these is one story. On the other pages, each section starts in an empty folder.
STORIES = ("README.md", "docs/tutorial.md", "docs/python.md")
# A file is a block under a line that ends in its path and a colon.
BLOCK = re.compile(r"(?:`([^`\n]+)`:\n\n)?^ *(```+|~~~+) *(\w*).*?\n(.*?)^ *\2$", re.S | re.M)
SECONDS = re.compile(r", [\d.]+ s$", re.MULTILINE)
# In the table that `status` prints.
LAST_RUN = re.compile(r"(?<=  )[\d-]{10} \d\d:\d\d(?=  )")


class Block(NamedTuple):
    path: str
    language: str
    body: str


def blocks(text):
    return [
        Block(path, language, textwrap.dedent(body))
        for path, _, language, body in BLOCK.findall(text)
    ]


def played(text):
    """The blocks that `play` runs. A file counts only if a command comes after it."""
    found = blocks(text)
    runs = [block.language in ("console", "python") for block in found]
    return [block for at, block in enumerate(found) if runs[at] or (block.path and any(runs[at:]))]


def play(text, site, web):
    """Yields each command, with what the page says it prints and what it did print."""
    for path, language, body in played(text):
        if language == "console":
            for command, shown in re.findall(r"^\$ (.*)\n((?:(?!\$ ).*\n)*)", body, re.MULTILINE):
                yield command, shown, typed(command.replace(SITE, web.url), site)
        elif language == "python":
            exec(body, {})
        elif path.startswith(SITE):
            web.serve(path.removeprefix(SITE), body.encode())
        else:
            site.write(path, body.replace(SITE, web.url))


def typed(command, site):
    program, *arguments = shlex.split(command)
    if program == "cat":
        return (site.folder / arguments[0]).read_text("utf-8")
    assert program == "bqfeed"
    done = site.cli(*arguments)
    # The pages leave out the list of files that init writes.
    is_left_out = arguments[0] == "init" and done.status == 0
    said = done.err + done.out if arguments[0] == "redo" else done.out + done.err
    return "" if is_left_out else LAST_RUN.sub("2025-03-07 09:00", SECONDS.sub("", said))


def scenes():
    """Yields the page, the title and the text of each part that has commands."""
    for page, text in PAGES.items():
        for scene in [text] if page in STORIES else text.split("\n## "):
            if "```console" in scene:
                yield page, scene.splitlines()[0].strip("# "), scene
