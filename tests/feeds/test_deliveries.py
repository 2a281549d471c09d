"""What suppliers really send loses no row and doubles none, and one file blocks no other."""

import datetime as dt
import os
import time

import pytest
from feeds.steps import DAILY, export, land_days


def test_a_name_that_makes_no_table_is_held_until_it_is_skipped(site):
    steps = [{"load": {"table": "t_{shop}"}}]
    site.define({"f": {"trigger": {"file": "in/{shop}.csv"}, "steps": steps}})
    for path in ("in/north.csv", "in/north (1).csv"):
        site.land(path, "id\n1\n")
    said = site.cli("run")
    assert said.status == 1 and "in/north (1).csv" in said.err and "Rename the file" in said.err
    assert site.rows("SELECT id FROM t_north") == [(1,)]
    assert site.project.skip("in/north (1).csv").results[0].outcome == "skipped"
    assert site.run().ok and site.states() == {"f": "ok"}


def test_a_name_that_is_not_utf8_and_a_link_to_itself_block_nothing(local):
    local.loader(then=[export("all", "SELECT id FROM t")])
    local.land("in/bern.csv", "id\n1\n")
    local.land(os.fsdecode(b"in/z\xfcrich.csv"), "id\n2\n")
    (local.folder / "in/loop.csv").symlink_to("loop.csv")
    assert "Rename it" in local.trouble() and local.reports() == {"all": ["1"]}


@pytest.mark.parametrize("options", [{}, {"mode": "replace", "files": "all"}])
def test_a_file_that_is_still_open_waits(local, options):
    local.loader(then=[export("sum", "SELECT SUM(n) AS n FROM t")], **options)
    local.land("in/a.csv", "")
    with (local.folder / "in/a.csv").open("w") as file:
        print("n\n12", end="", file=file, flush=True)
        assert local.run().results == [] and "open for writing" in local.cli("status", "f").out
        print("50", file=file)
    local.run()
    assert local.reports() == {"sum": ["1250"]}


def test_files_that_are_newer_than_their_marker_wait_for_it(site):
    load = {"load": {"from": "drop/*.csv", "table": "t", "mode": "replace"}}
    steps = [load, export("n", "SELECT SUM(n) AS n FROM t")]
    site.define({"f": {"trigger": {"file": "drop/_SUCCESS"}, "steps": steps}})
    for path, text in {"1.csv": "n\n1\n", "2.csv": "n\n2\n", "_SUCCESS": ""}.items():
        site.land(f"drop/{path}", text)
    site.run()
    time.sleep(1.1)
    assert site.deliver("drop/1.csv", "n\n10\n").results == []
    site.land("drop/2.csv", "n\n20\n")
    site.land("drop/_SUCCESS", "")
    site.project.wake(paths=["drop/_SUCCESS"])
    assert site.reports() == {"n": ["30"]}


def test_text_files_that_a_feed_waits_for_and_loads_are_no_markers(local):
    patterns = {name: f"in/{name}_{{day:%Y%m%d}}.txt" for name in "tu"}
    steps = [{"load": {"from": path, "table": name}} for name, path in patterns.items()]
    local.define({"f": {"trigger": [{"file": path} for path in patterns.values()], "steps": steps}})
    local.land("in/t_20250303.txt", "id,n\n1,5\n")
    local.deliver("in/u_20250303.txt", "id,n\n1,5\n")
    assert local.rows() == [(1, 5)]


def test_a_date_far_ahead_is_held_and_outranks_nothing(site):
    site.now = dt.datetime(2025, 3, 5, tzinfo=dt.UTC)
    site.loader(DAILY, mode="replace")
    land_days(site, 3)
    assert "over a year ahead" in site.refuse("in/20520304.csv", "day,n\n2025-03-04,4\n")
    assert site.rows("SELECT n FROM t") == [(3,)]
    assert not site.project.retry().ok and not site.project.redo("f").ok
    assert site.project.redo("in/20520304.csv").ok and site.rows("SELECT n FROM t") == [(4,)]


@pytest.mark.parametrize(
    "options",
    [{}, {"mode": "replace", "files": "latest"}, {"mode": "merge", "primary_key": "id"}],
    ids=["append", "replace", "merge"],
)
def test_a_renamed_column_is_held_and_its_remedy_mends_it(site, options):
    site.loader(**options)
    site.deliver("in/a.csv", "id,qty\n1,5\n")
    assert "`rename: {quantity: qty}`" in site.refuse("in/b.csv", "id,quantity\n2,6\n")
    site.loader(rename={"quantity": "qty"}, **options)
    site.run()
    assert (2, 6) in site.rows("SELECT id, qty FROM t")


def test_a_column_that_is_gone_for_good_has_a_way_out(local):
    local.loader("in/a.csv", mode="replace")
    local.deliver("in/a.csv", "id,qty,note\n1,5,\n")
    local.deliver("in/a.csv", "id,qty\n1,6\n")
    assert "ALTER TABLE `main.t` DROP COLUMN `qty`" in local.refuse("in/a.csv", "id\n2\n")
    local.project.query("ALTER TABLE `main.t` DROP COLUMN `qty`")
    local.run()
    assert local.rows("SELECT id FROM t") == [(2,)]


def test_a_new_column_in_place_of_another_loads_once_it_is_declared(local):
    local.loader()
    local.deliver("in/a.csv", "id,fax\n1,5\n")
    assert "`columns: {mail: STRING}`" in local.refuse("in/b.csv", "id,mail\n2,x\n")
    local.loader(columns={"mail": "STRING"})
    assert local.run().results[0].rows == 1


def test_rare_keys_of_json_may_come_and_go(local):
    local.loader()
    local.deliver("in/a.jsonl", '{"id": 1, "coupon": "x"}\n{"id": 2}\n')
    assert local.deliver("in/b.jsonl", '{"id": 3, "gift": true}\n').results[0].rows == 1


def test_an_error_document_neither_makes_a_table_nor_replaces_one(site):
    site.loader("in/a.json", mode="replace")
    assert "error message" in site.refuse("in/a.json", '{"error": "rate limit exceeded"}')
    site.deliver("in/a.json", '{"status": "ok", "base": "EUR"}')
    assert '"base"' in site.refuse("in/a.json", '{"status": "error", "message": "slow down"}')
    assert site.rows("SELECT base FROM t") == [("EUR",)]


def test_a_value_that_breaks_a_check_holds_only_its_file(site):
    site.loader(checks={"holds": "total / qty < 1000"})
    for name, qty in zip("abc", (2, 0, 5), strict=True):
        site.land(f"in/{name}.csv", f"total,qty\n10,{qty}\n")
    assert site.trouble().startswith("in/b.csv  A check cannot be worked out")
    assert site.rows() == [(10, 2), (10, 5)]


def test_unique_holds_for_the_table_and_lets_a_file_correct_itself(site):
    site.loader(checks={"unique": "id"}, on_rewrite="replace")
    for name, ids in {"a": "1", "b": "1\n2", "c": "2"}.items():
        site.land(f"in/{name}.csv", f"id\n{ids}\n")
    assert site.trouble().startswith("in/b.csv  The check unique id fails for 1 row")
    site.remove("in/b.csv")
    assert "in/d.csv" in site.refuse("in/d.csv", "id\n2\n")
    site.remove("in/d.csv")
    site.deliver("in/a.csv", "id\n3\n1\n")
    assert site.rows() == [(1,), (2,), (3,)]


def test_rows_that_lost_their_source_are_not_loaded_again_when_their_file_grows(local):
    local.loader()
    local.deliver("in/log.csv", "id\n1\n")
    local.project.query("ALTER TABLE t DROP COLUMN _source_file")
    local.deliver("in/other.csv", "id\n5\n")
    local.deliver("in/log.csv", "id\n1\n2\n")
    assert local.rows() == [(1,), (2,), (5,)]


def test_a_bad_row_is_rejected_once_though_its_table_is_dropped(local):
    local.loader(columns={"n": "INT64"}, max_bad_records=1)
    local.deliver("in/a.csv", "id,n\n1,1\n2,x\n")
    local.project.query("DROP TABLE t")
    local.run()
    assert local.rows("SELECT line FROM t_rejects") == [(3,)]


def test_a_one_off_load_does_not_undo_a_feeds_merge(local):
    local.loader(mode="merge", primary_key="id")
    local.deliver("in/a.csv", "id,n\n1,10\n")
    local.land("one.csv", "id,n\n1,11\n")
    assert "another way" in local.cli("load", "one.csv", "t").err
    assert local.project.load("one.csv", "t", mode="merge", primary_key="id").ok
    assert local.rows() == [(1, 11)]


def test_a_one_off_load_works_beside_steps_in_brackets(local):
    local.define("""
        feeds:
          f:
            steps: [{sql: {query: SELECT 1 AS n, table: u}}]""")
    local.land("a.csv", "id\n1\n")
    assert local.project.load("a.csv", "t").ok
