"""Among many files, a sweep passes over those that are done with, and over no others."""

import pytest

from bqfeed.pending import sweep
from bqfeed.pending.judge import Judge

REPORT = {"export": {"query": "SELECT SUM(id) AS total FROM t", "to": "out/{name}.csv"}}


@pytest.fixture
def site(site, monkeypatch):
    monkeypatch.setattr(sweep, "many_files", lambda _: 1)
    site.loader("in/{name}.csv", then=[REPORT], on_rewrite="replace")
    site.deliver("in/a.csv", "id\n1\n")
    return site


def test_new_changed_and_held_files_are_looked_at_and_no_others_are_read(site, monkeypatch):
    site.deliver("in/b.csv", "id\n2\n")
    site.refuse("in/c.csv", "id\nx\n")
    site.land("in/b.csv", "id\n3\n")
    site.land("in/d.csv", "id\n4\n")
    assert site.run().waiting == 1
    assert site.rows() == [(1,), (3,), (4,)] and site.states() == {"f": "held"}
    assert site.reports() == {"a": ["1"], "b": ["8"], "d": ["8"]}
    judged, judge = [], Judge.__call__
    monkeypatch.setattr(
        Judge, "__call__", lambda j, work, *rest: judged.append(work.part) or judge(j, work, *rest)
    )
    site.run()
    assert set(judged) == {"in/c.csv", "part:name=c"}


def test_an_edit_is_seen_among_the_files_that_are_passed_over(site):
    site.deliver("in/b.csv", "id\n2\n")
    edited = {"export": REPORT["export"] | {"query": "SELECT 7 AS total"}}
    site.loader("in/{name}.csv", then=[edited], on_rewrite="replace", rename={"id": "key"})
    assert site.run().outdated == 3
    assert site.project.redo().ok and site.states() == {"f": "ok"}
    assert site.records() == [{"key": 1}, {"key": 2}] and site.reports() == {"a": ["7"], "b": ["7"]}


def test_a_dropped_table_is_loaded_again(site):
    site.project.query("DROP TABLE t")
    site.run()
    assert site.rows() == [(1,)]


def test_a_step_that_is_owed_to_a_deleted_file_still_runs(site):
    site.land("in/b.csv", "id\n2\n")
    project = site.project
    project.wake(paths=["in/b.csv"], last_step=project.config.feeds["f"].steps[0].name)
    site.remove("in/b.csv")
    assert list(site.files("out")) == ["out/a.csv"]
    site.run()
    assert site.files("out")["out/b.csv"] == b"total\n3\n"
