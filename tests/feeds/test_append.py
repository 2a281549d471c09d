"""Mode append: each file's rows are in the table exactly once, whatever happens to the file."""

import datetime as dt

import pytest
from sites import Site, outcomes


def test_only_new_files_are_loaded(site):
    site.loader()
    site.land("in/a.csv", "id\n1\n1\n")
    site.deliver("in/b.csv", "id\n2\n")
    assert site.run().results == []
    (result,) = site.deliver("in/c.csv", "id\n3\n").results
    assert (result.outcome, result.files, result.rows) == ("done", 1, 1)
    assert site.rows("SELECT * FROM t") == [
        (1, "in/a.csv"),
        (1, "in/a.csv"),
        (2, "in/b.csv"),
        (3, "in/c.csv"),
    ]


def test_touching_deleting_or_renaming_the_feed_changes_nothing(site):
    site.loader()
    site.deliver("in/a.csv", "id\n1\n")
    assert site.deliver("in/a.csv", "id\n1\n").results == []
    site.remove("in/a.csv")
    site.run()
    site.define(
        {
            "renamed": {
                "trigger": {"file": "in/*.csv"},
                "steps": [{"load": {"name": "x", "table": "t"}}],
            }
        }
    )
    assert site.deliver("in/a.csv", "id\n1\n").results == []
    assert site.rows() == [(1,)]


def test_a_bad_file_is_held_while_its_batch_loads(site):
    site.loader()
    for number in range(5):
        site.land(f"in/{number}.csv", f"id,qty\n{number},1\n" + "9,9,9\n" * (number == 3))
    assert "in/3.csv, line 3" in site.trouble()
    assert site.rows("SELECT id FROM t") == [(0,), (1,), (2,), (4,)]
    report = site.run()
    assert (report.results, report.waiting) == ([], 1)
    site.deliver("in/3.csv", "id,qty\n3,1\n")
    assert site.rows("SELECT COUNT(*) FROM t") == [(5,)]
    assert site.project.status()[0].state == "ok"


def test_a_grown_file_replaces_its_own_rows_only(site):
    site.loader()
    site.land("in/other.csv", "id,qty\n9,9\n")
    site.deliver("in/a.csv", "id,qty\n1,4\n2,7")
    site.deliver("in/a.csv", "id,qty\n1,4\n2,75\n3,1\n")
    assert site.rows() == [(1, 4), (2, 75), (3, 1), (9, 9)]


def test_a_rewritten_file_waits_for_on_rewrite(site):
    site.loader()
    site.deliver("in/a.csv", "id\n1\n")
    assert "on_rewrite" in site.refuse("in/a.csv", "id\n2\n")
    assert site.rows() == [(1,)]
    site.loader(on_rewrite="replace")
    site.run()
    assert site.rows() == [(2,)]


def test_a_rewrite_that_is_undone_is_no_longer_held(local):
    local.loader()
    local.deliver("in/a.csv", "id\n1\n")
    local.refuse("in/a.csv", "id\n2\n")
    assert local.deliver("in/a.csv", "id\n1\n").waiting == 0
    assert local.rows() == [(1,)]


def test_a_second_delivery_under_one_name_can_grow_without_harming_the_first(site):
    site.loader(on_rewrite="append")
    for content in ("id\n1\n", "id\n2\n", "id\n2\n3\n"):
        site.deliver("in/a.csv", content)
    assert site.rows("SELECT * FROM t") == [(1, "in/a.csv"), (2, "in/a.csv#2"), (3, "in/a.csv#2")]


def test_dropping_the_table_voids_its_records(site):
    site.loader()
    site.deliver("in/a.csv", "id\n1\n")
    site.project.query("DROP TABLE t")
    site.run()
    assert site.rows() == [(1,)]


def test_files_older_than_the_first_append_into_a_filled_table_wait_for_a_word(site):
    site.project.query("CREATE TABLE t AS SELECT 1 AS id")
    site.loader()
    site.land("in/loaded.csv", "id\n1\n")
    message = site.refuse("in/new.csv", "id\n2\n")
    assert "bqfeed skip" in message and "bqfeed retry" in message
    assert outcomes(site.project.skip("in/loaded.csv")) == [("load", "skipped")]
    assert site.project.retry().ok
    site.deliver("in/later.csv", "id\n3\n")
    # The table has no _source_file, so a grown file adds only its new lines.
    site.deliver("in/loaded.csv", "id\n1\n4\n")
    assert site.rows("SELECT * FROM t") == [(1,), (2,), (3,), (4,)]


def test_a_file_that_comes_after_the_first_look_at_a_filled_table_just_loads(local):
    local.project.query("CREATE TABLE t AS SELECT 1 AS id")
    local.loader()
    local.run()
    local.deliver("in/new.csv", "id\n2\n")
    assert local.rows("SELECT * FROM t") == [(1,), (2,)]


def test_a_line_cut_short_in_a_table_without_source_file_is_held(local):
    local.project.query("CREATE TABLE t (id INT64)")
    local.loader()
    local.deliver("in/a.csv", "id\n1\n2")
    assert "_source_file" in local.refuse("in/a.csv", "id\n1\n25\n")
    assert local.rows("SELECT * FROM t") == [(1,), (2,)]


def test_a_header_alone_is_a_valid_file_and_no_bytes_are_not(site):
    site.loader(partition_by="day")
    site.deliver("in/a.csv", "id,day\n")
    assert "empty" in site.refuse("in/b.csv", "")
    site.deliver("in/c.csv", "id,day\n1,2025-03-04\n")
    assert site.rows() == [(1, dt.date(2025, 3, 4))]


def test_a_new_table_is_partitioned_and_clustered(site):
    site.loader(partition_by="DATE_TRUNC(day, MONTH)", cluster_by=["Shop", "id"])
    site.deliver("in/a.csv", "id,shop,day\n1,a,2025-03-04\n")
    table = site.table()
    assert (table.partitioning.column, table.partitioning.unit, table.clustering) == (
        "day",
        "MONTH",
        ("shop", "id"),
    )


def test_a_partition_column_that_is_no_date_fails_the_step_and_makes_no_table(site):
    site.loader(partition_by="day")
    assert 'partition_by needs "day" to be DATE' in site.refuse("in/a.csv", "id,day\n1,soon\n")
    assert site.table() is None


def test_variables_choose_the_table_and_fill_path_columns(site):
    site.loader("in/{shop}_{day:%Y%m%d}.csv", table="t_{day:%Y%m}", path_columns=["shop", "day"])
    site.land("in/007_20250304.csv", "id\n1\n")
    site.land("in/east_20250305.csv", "id\n2\n")
    site.land("in/east_20251399.csv", "id\n0\n")
    site.deliver("in/east_20250401.csv", "id\n3\n")
    assert site.rows("SELECT id, shop, day FROM t_202503") == [
        (1, "007", dt.date(2025, 3, 4)),
        (2, "east", dt.date(2025, 3, 5)),
    ]
    assert site.rows("SELECT id FROM t_202504") == [(3,)]
    assert site.run().results == []


def test_a_file_name_cannot_choose_a_dataset(local):
    local.loader("in/{name}.csv", table="t_{name}")
    local.land("in/good.csv", "id\n1\n")
    assert "cannot be part of the table name" in local.refuse("in/x.other.csv", "id\n2\n")
    assert local.rows("SELECT id FROM t_good") == [(1,)]


def test_a_dataset_that_the_engine_keeps_for_itself_is_named(local):
    local.loader(table="pg_catalog.t")
    assert "Give the dataset another name" in local.refuse("in/a.csv", "id\n1\n")


@pytest.mark.parametrize("name", ["why?", "a\\b"])
def test_a_folder_that_the_engine_would_misread_is_named(tmp_path, capsys, name):
    site = Site(tmp_path / name, capsys)
    site.loader()
    site.land("in/a.csv", "id\n1\n")
    said = site.cli("run")
    assert said.status == 1 and "Rename that folder" in said.err
    assert [path.name for path in tmp_path.iterdir()] == [name]
    site.folder = site.folder.rename(tmp_path / "plain")
    site.run()
    assert site.rows("SELECT id FROM t") == [(1,)]


@pytest.mark.parametrize("dataset", ["warehouse", "Temp", "system", "memory"])
def test_a_dataset_may_be_named_like_a_database_of_the_engine(local, dataset):
    script = f"""
        CREATE TEMP TABLE u AS SELECT id FROM {dataset}.t;
        CREATE OR REPLACE TABLE {dataset}.u AS SELECT id + 10 AS id FROM u;
        CREATE OR REPLACE VIEW {dataset}.v AS SELECT id FROM {dataset}.u"""
    then = [{"sql": {"query": script}}]
    local.loader(table=f"{dataset}.t", mode="merge", primary_key="id", then=then)
    local.deliver("in/a.csv", "id\n1\n")
    local.deliver("in/b.csv", "id\n1\n2\n")
    assert local.rows(f"SELECT id FROM {dataset}.v") == [(11,), (12,)]
    local.project.erase(f"{dataset}.t", "id = 1")
    assert local.rows(f"SELECT t.id, v.id FROM {dataset}.t, {dataset}.v") == [(2, 11), (2, 12)]
    local.project.query(f"DROP SCHEMA {dataset} CASCADE")
    assert local.project.tables() == []


def test_odd_file_names_are_only_names(site):
    site.loader("in/**")
    names = ["in/[a].csv", "in/a.csv", 'in/o\'k "x".csv', "in/*.csv", "in/é/day=5/b\\.CSV"]
    for number, name in enumerate(names):
        site.land(name, f"day\n{number}\n")
    for name in ("in/.hidden.csv", "in/a.csv.part", "in/~$book.xlsx", "in/_SUCCESS"):
        site.land(name, "day\n99\n")
    site.run()
    assert site.rows("SELECT * FROM t") == list(enumerate(names))


def test_two_feeds_may_append_to_one_table(local):
    feeds = {
        name: {"trigger": {"file": f"{name}/*"}, "steps": [{"load": {"table": "t"}}]}
        for name in "ab"
    }
    local.define(feeds)
    local.land("a/1.csv", "id\n1\n")
    local.deliver("b/1.csv", "id\n2\n")
    assert local.rows() == [(1,), (2,)]


def test_a_file_that_changes_while_it_is_read_is_read_again(site, monkeypatch, no_pauses):
    from bqfeed.reading.batch import Batch

    site.loader()
    site.land("in/steady.csv", "id\n5\n")
    site.land("in/a.csv", "id\n1\n")
    opened, changes = Batch.open, ["id\n2\n"]

    def open_then_change(batch, known):
        if site.is_cloud and changes:  # there, what was opened is a copy of one version
            site.land("in/a.csv", changes.pop())
        opened(batch, known)
        if changes:
            site.land("in/a.csv", changes.pop())

    monkeypatch.setattr(Batch, "open", open_then_change)
    site.run()
    assert site.rows() == [(2,), (5,)]
