"""Among many files, a sweep passes over those that are done with, and over no others."""

import pytest

from bqfeed.triggers import sweep

REPORT = {"export": {"query": "SELECT SUM(id) AS total FROM t", "to": "out/{name}.csv"}}


@pytest.fixture
def site(site, monkeypatch):
    monkeypatch.setattr(sweep, "MANY_FILES", 1)
    site.loader("in/{name}.csv", then=[REPORT], on_rewrite="replace")
    site.deliver("in/a.csv", "id\n1\n")
    return site


def looked_at(site):
    with site.project.working() as run:
        return sorted(cause.item for cause in sweep.swept(run, run.config.feeds["f"]).causes)


def test_new_changed_and_held_files_are_looked_at(site):
    site.deliver("in/b.csv", "id\n2\n")
    site.refuse("in/c.csv", "id\nx\n")
    site.land("in/b.csv", "id\n3\n")
    site.land("in/d.csv", "id\n4\n")
    assert looked_at(site) == ["in/b.csv", "in/c.csv", "in/d.csv"]
    site.project.run()
    assert site.rows() == [(1,), (3,), (4,)] and looked_at(site) == ["in/c.csv"]
    assert site.project.status()[0].state == "held"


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
