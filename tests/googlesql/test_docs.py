"""docs/sql.md lists the allow-list. Run this file to bring the list up to date."""

import re
from pathlib import Path

from bqfeed.googlesql import functions
from bqfeed.googlesql.queries.calls import OPERATORS

TESTS = Path(__file__).parent
PAGE = TESTS.parents[1] / "docs" / "sql.md"
TABLE = re.compile(r"(?<=\| Subject \| Functions \|\n\| --- \| --- \|\n)(?:\|.*\n)*")


def table():
    return "".join(
        f"| {subject} | {', '.join(sorted(functions.names(entries) - OPERATORS))} |\n"
        for subject, entries in functions.SUBJECTS.items()
    )


def test_the_page_lists_every_function():
    assert TABLE.search(PAGE.read_text("utf-8"))[0] == table()


def test_every_signature_can_be_read():
    assert all(functions.overloads(name) for name in functions.BUILT_IN)


if __name__ == "__main__":
    PAGE.write_text(TABLE.sub(table(), PAGE.read_text("utf-8")), "utf-8")
