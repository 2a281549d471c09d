"""What is kept, and where: drop, hash, archive, snapshot, keep and paused."""

import datetime as dt
import hmac

import pytest
from feeds.steps import DAILY, done, export, land_days, sql
from feeds.test_erase import is_anywhere
from writers import jsonl

SNAPSHOTS = {"mode": "history", "primary_key": "id", "snapshot": True}


def test_dropped_and_hashed_values_are_stored_nowhere(site):
    site.loader(drop="Tax No", hash="mail", max_bad_records=1)
    site.deliver("in/a.csv", "id,Tax No,mail\n1,TX771,zq@x.org\n2,TX772,\n3,TX773,bo@x.org,4\n")
    site.refuse("in/b.csv", "id,Tax No,mail\n" + "TX774,zq@x.org\n" * 2)
    key = (site.folder / ".env").read_text().split("=")[1].strip()
    assert site.rows() == [(1, hmac.digest(key.encode(), b"zq@x.org", "sha256").hex()), (2, None)]
    assert is_anywhere(site, "TX77", "@x.org", key) == []
    assert site.rows("SELECT line, raw FROM t_rejects") == [(4, "(not shown)")]
    site.write(".env", "BQFEED_HASH_KEY=0a1b2c3d")
    assert "hashed with another" in site.refuse("in/c.csv", "id,Tax No,mail\n5,1,a\n")


def test_a_secret_column_under_another_name_is_not_let_in(local):
    local.loader(drop="tax_no")
    assert 'no column "tax_no"' in local.refuse("in/a.csv", "id,taxno\n1,TX771\n")
    local.follow("that is it")
    assert local.rows() == [(1,)]


def test_a_member_is_dropped_and_a_later_drop_is_put_right_by_redo(site):
    site.loader()
    site.deliver("in/a.jsonl", jsonl([{"id": 1, "pin": 7, "who": {"mail": "a", "age": 3}}]))
    site.loader(drop=["pin", "who.mail"])
    assert site.run().outdated == 1 and site.project.redo().ok
    assert site.records() == [{"id": 1, "who": {"age": 3}}]


def test_an_archived_file_is_still_known(site):
    site.loader(
        "in/**/*.csv",
        [export("n", "SELECT SUM(n) AS n FROM t")],
        archive="done",
        on_rewrite="append",
    )
    site.land("in/x/a.csv", "n\n1\n")
    site.refuse("in/bad.csv", "n\n1,1\n")
    assert (list(site.files("in")), list(site.files("done"))) == (["in/bad.csv"], ["done/x/a.csv"])
    site.deliver("in/bad.csv", "n\n2\n")
    site.project.query("DROP TABLE t")
    site.run()
    assert site.project.undo("done/bad.csv").ok and site.reports() == {"n": ["1"]}
    assert site.project.redo("in/bad.csv").ok and site.reports() == {"n": ["3"]}
    assert done(site.deliver("in/x/a.csv", "n\n1\n")) == []
    site.deliver("in/x/a.csv", "n\n4\n")
    assert site.reports() == {"n": ["7"]} and not site.files("in") and len(site.files("done")) == 3
    assert site.run().results == []


def test_archived_parts_stay_in_their_delivery(local):
    local.loader(mode="replace", files="all", archive="done/")
    for n in (1, 2):
        local.land(f"in/{n}.csv", f"n\n{n}\n")
        assert local.project.wake(paths=[f"in/{n}.csv"]).ok
    assert local.rows("SELECT n FROM t") == [(1,), (2,)] and not local.files("in")


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"archive": "in/done"}, "would match"),
        ({"archive": "../out"}, "not a path inside"),
        ({"keep": "9d"}, "needs partition_by"),
        ({"snapshot": True}, "does nothing in mode append"),
        (SNAPSHOTS | {"delete_when": "v"}, "takes no delete_when"),
        (SNAPSHOTS | {"drop": "ID"}, "cannot be dropped"),
    ],
)
def test_keys_that_make_no_sense(local, options, words):
    local.loader("in/**", **options)
    assert words in local.cli("check").err


def test_snapshots_under_one_name_are_dated_as_they_come(site):
    site.loader("in/all.csv", **SNAPSHOTS)
    for rows in ("1,a\n2,b", "1,a", "1,c\n2,b"):
        site.deliver("in/all.csv", f"id,v\n{rows}\n")
    versions = "SELECT id, v, valid_to IS NULL FROM t ORDER BY id, valid_from"
    expected = [(1, "a", False), (1, "c", True), (2, "b", False), (2, "b", True)]
    before = site.rows("SELECT * FROM t")
    assert site.rows(versions) == expected
    assert site.project.redo("t").ok and site.rows("SELECT * FROM t") == before
    assert "0 of the 2 rows" in site.refuse("in/all.csv", "id,v\n")


def test_a_part_of_a_snapshot_is_added_corrected_and_undone(site):
    site.loader("in/{day:%Y%m%d}_{shop}.csv", **SNAPSHOTS)
    for name, row in (
        ("03_a", "1,x"),
        ("03_b", "2,x"),
        ("04_a", "1,y"),
        ("04_b", "2,x"),
        ("04_a", "1,x"),
    ):
        site.deliver(f"in/202503{name}.csv", f"id,v\n{row}\n")
    periods = "SELECT id, EXTRACT(DAY FROM valid_from), EXTRACT(DAY FROM valid_to) FROM t"
    assert site.rows(periods) == [(1, 3, None), (2, 3, None)]
    assert site.project.undo("in/20250304_b.csv").ok
    assert site.rows(periods) == [(1, 3, None), (2, 3, 4)]


def test_snapshots_of_a_query(site):
    step = sql("h", "SELECT 1 AS id, DIV(EXTRACT(DAY FROM @run_date), 2) AS n", **SNAPSHOTS)
    site.define({"f": {"trigger": {"schedule": "0 6 * * *"}, "steps": [step]}})
    for day in (1, 4):
        site.now = dt.datetime(2025, 3, day, 7, tzinfo=dt.UTC)
        site.run()
    assert site.rows("SELECT n, EXTRACT(DAY FROM valid_from) FROM h") == [(0, 1), (1, 2), (2, 4)]


def test_old_partitions_go_and_their_reports_stay(site):
    then = [
        export("{day}", "SELECT n FROM t WHERE day = @day"),
        export("all", "SELECT SUM(n) AS n FROM t"),
    ]
    site.loader(DAILY, then, partition_by="day", keep="2d")
    for day in (3, 4, 6):
        site.now = dt.datetime(2025, 3, day, 7, tzinfo=dt.UTC)
        land_days(site, day)
        site.run()
    assert site.rows("SELECT n FROM t") == [(4,), (6,)]
    site.now += dt.timedelta(days=1)
    site.run()
    assert site.reports() == {
        "2025-03-03": ["3"],
        "2025-03-04": ["4"],
        "2025-03-06": ["6"],
        "all": ["6"],
    }


def test_a_paused_feed_does_nothing_and_then_catches_up(site):
    def define(paused):
        load = {"load": {"table": "t"}}
        count = sql("s", "SELECT @run_date AS day", mode="append")
        site.define({
            "f": {"trigger": {"file": DAILY}, "paused": paused, "steps": [load]},
            "g": {"trigger": {"schedule": "0 6 * * *"}, "paused": paused, "steps": [count]},
        })  # fmt: skip

    site.now = dt.datetime(2025, 3, 3, 7, tzinfo=dt.UTC)
    define(paused=False)
    site.run()
    define(paused=True)
    land_days(site, 3)
    site.now += dt.timedelta(days=2)
    assert (
        site.run("f", "g", force=True).results
        == site.project.wake(paths=["in/20250303.csv"]).results
        == []
    )
    said = site.cli("status", "f")
    assert said.status == 0 and "Its feed is paused" in said.out and site.states()["g"] == "paused"
    define(paused=False)
    assert done(site.run()) == ["t", "s", "s"]
