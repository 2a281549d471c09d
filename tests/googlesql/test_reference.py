import re

import pytest
from googlesql import reference

from bqfeed.errors import QueryError
from bqfeed.googlesql import bridge

# What would give away that a message is about the translation.
TRANSLATED = re.compile(r"\b_[cv][0-9a-f]+\b|bqfeed_|VARCHAR\b[^.]|BIGINT|DOUBLE|Python|lambda")


def disagreements(db, subject, step=1):
    recorded = reference.answers(subject)
    for line in reference.lines(subject):
        cases = list(zip(reference.queries(line), recorded[line], strict=True))
        for query, expected in cases[::step]:
            try:
                rows = [list(map(reference.encode, row)) for row in db.rows(query)]
            except QueryError as error:
                rows = None
                if TRANSLATED.search(error.message):
                    yield query, error.message
            if not reference.agree(query, expected, rows):
                yield query, expected, rows


@pytest.mark.parametrize("subject", reference.subjects())
def test_answers_are_the_reference_engines(db, subject):
    assert list(disagreements(db, subject)) == []


@pytest.mark.parametrize("subject", ["casts", "dates", "json", "numbers", "strings"])
def test_python_functions_answer_alike_when_the_engine_calls_them(db, subject, monkeypatch):
    monkeypatch.setattr(bridge, "all_known", lambda arguments: not arguments)
    assert list(disagreements(db, subject, step=7)) == []
