"""`erase`: a person leaves the table, and all that bqfeed keeps."""

import pytest
from crashes import POINTS, crashing
from feeds.steps import export
from feeds.test_merge import beside

KEYED = {"primary_key": "id", "sequence_by": "v"}
MODES = [
    {},
    {"mode": "replace", "files": "all"},
    {"mode": "merge", **KEYED},
    {"mode": "merge", "primary_key": "id"},
    {"mode": "merge", "ignore_null_updates": True, **KEYED},
    {"mode": "history", **KEYED},
    {"mode": "history", "primary_key": "id", "snapshot": True, "allow_shrink": True},
    {"mode": "merge", "primary_key": "id", "snapshot": True, "allow_shrink": True},
]
PEOPLE = "id,v,name\nzq@example.com,2,Zelda Quux\nbo@example.com,1,Bo\n"


def is_anywhere(site, *words):
    stored = "".join(map(str, site.files(".bqfeed").values())) + beside(site)
    return [word for word in words if word in stored]


@pytest.mark.parametrize("options", MODES, ids=str)
def test_no_copy_stays_and_no_old_change_brings_one_back(site, options):
    then = [export("names", "SELECT DISTINCT name FROM t")]
    site.loader(then=then, max_bad_records=2, **options)
    site.deliver(
        "in/20250305.csv", PEOPLE + "zq@example.com,3,Zelda Quux,x\nal@example.com,1,Al,x\n"
    )
    site.refuse("in/20250306.csv", "id,v,name\n" + "Zelda Quux\n" * 3)
    site.remove("in/20250306.csv")
    assert is_anywhere(site, "Zelda")
    said = site.cli("erase", "t", "--where", "name = 'Zelda Quux'", "--yes")
    assert said.status == 0 and "Out of its reach" in said.out and "out/names.csv" in said.out
    assert is_anywhere(site, "Zelda", "zq@") == [] and site.reports() == {"names": ["Bo"]}
    assert site.rows("SELECT raw FROM t_rejects") == [("al@example.com,1,Al,x",)]
    assert site.project.redo("in/20250305.csv").ok and is_anywhere(site, "Zelda") == []
    assert site.rows("SELECT DISTINCT name FROM t") == [("Bo",)]
    if "primary_key" in options:
        site.deliver("in/20250304.csv", PEOPLE.replace(",2,", ",1,"))
        site.project.query("DROP TABLE t")
        site.run()
        assert site.rows("SELECT DISTINCT name FROM t") == [("Bo",)]
        site.deliver("in/20250307.csv", PEOPLE.replace("2,Zelda Quux", "7,Anew"))
        assert site.rows("SELECT DISTINCT name FROM t") == [("Anew",), ("Bo",)]


def test_one_version_can_go_and_the_others_stay(site):
    site.loader(mode="history", **KEYED)
    site.deliver("in/a.csv", "id,v,mail\n1,1,a\n1,3,secret\n1,5,c\n")
    site.project.erase("t", "mail = 'secret'")
    site.deliver("in/b.csv", "id,v,mail\n1,2,b\n")
    assert site.rows("SELECT mail, valid_to FROM t") == [("a", 2), ("b", 3), ("c", None)]
    assert site.project.redo("t").ok and site.rows("SELECT mail FROM t") == [("a",), ("b",), ("c",)]


def test_a_change_dated_before_the_erasure_is_an_old_one(site):
    site.loader(mode="merge", delete_when="op = 'D'", **KEYED)
    site.deliver("in/a.csv", "id,v,op\n1,2025-03-03,U\n2,2025-03-03,D\n3,2025-03-03,U\n")
    site.project.erase("t", "id < 3")
    site.deliver("in/b.csv", "id,v,op\n1,2025-03-09,U\n2,2025-03-09,U\n")
    assert site.rows("SELECT id FROM t") == [(3,)]


def test_alert_notes_are_blanked(local, web):
    hook = web.serve("/hook", lambda request: request.send(200, ""))
    local.define(
        {"f": {"trigger": {"file": "in/*"}, "notify": hook, "steps": [{"load": {"table": "t"}}]}}
    )
    local.deliver("in/a.csv", PEOPLE)
    local.refuse("in/b.csv", "id,v,name\nZelda Quux\n")
    local.project.erase("t", "name = 'Zelda Quux'")
    assert not is_anywhere(local, "Zelda") and local.states() == {"f": "held"}


@pytest.mark.parametrize("point", POINTS)
def test_a_kill_leaves_all_or_nothing(local, point):
    local.loader(mode="history", **KEYED)
    local.deliver("in/a.csv", PEOPLE)
    with crashing(point):
        local.project.erase("t", "v = 2")
    is_done = point == "after commit"
    assert len(local.rows()) == 2 - is_done and bool(is_anywhere(local, "Zelda")) != is_done


def test_views_functions_and_other_tables_outlive_the_new_file(local):
    local.project.query("""
        CREATE TABLE other.k (n INT64 NOT NULL, d DATE) PARTITION BY d;
        INSERT other.k (n) VALUES (1);
        CREATE FUNCTION twice(n INT64) AS (n * 2);
        CREATE VIEW v AS SELECT twice(n) AS n FROM other.k;
        CREATE TABLE t AS SELECT 'Zelda' AS name""")
    before = local.table("other.k")
    assert local.cli("erase", "t", "--where", "nam = 1", "--yes").status == 1
    assert local.cli("erase", "t", "--where", "TRUE").status == 2 and is_anywhere(local, "Zelda")
    assert local.project.erase("t", "TRUE").ok and not is_anywhere(local, "Zelda")
    assert local.table("other.k") == before and local.rows("SELECT twice(n) FROM v") == [(4,)]


BY_ID = {"mode": "merge", "primary_key": "id"}
BY_DAY = {"mode": "replace_partitions", "partition_by": "day"}


@pytest.mark.parametrize(
    ("before", "after"),
    [(BY_ID, BY_ID | {"primary_key": ["id", "day"]}), (BY_ID, {}), (BY_DAY, BY_ID)],
    ids=str,
)
def test_another_mode_or_key_brings_nobody_back(site, before, after):
    site.loader("in/{sent:%Y%m%d}.csv", **before)
    site.land("in/20250301.csv", "id,day,v\n1,2025-03-01,old\n2,2025-03-01,old\n")
    site.deliver("in/20250302.csv", "id,day,v\n1,2025-03-01,new\n2,2025-03-01,new\n")
    site.project.erase("t", "id = 1")
    site.loader("in/{sent:%Y%m%d}.csv", **after)
    assert site.project.redo().ok and {row[0] for row in site.rows()} == {2}
    site.deliver("in/20250303.csv", "id,day,v\n1,2025-03-03,back\n")
    assert site.project.redo("t").ok
    assert [row[2] for row in site.rows() if row[0] == 1] == ["back"]


def test_neither_undo_nor_a_move_brings_back_what_was_overwritten(local):
    local.loader("in/{sent:%Y%m%d}*.csv", **BY_DAY)
    local.land("in/20250301.csv", "id,day,v\n1,2025-03-01,old\n2,2025-03-01,old\n")
    local.deliver("in/20250302.csv", "id,day,v\n1,2025-03-01,new\n2,2025-03-01,new\n")
    local.project.erase("t", "id = 1")
    local.move("in/20250302.csv", "in/20250302_final.csv")
    assert local.run().ok and local.rows("SELECT id, v FROM t") == [(2, "new")]
    assert local.project.undo("in/20250302_final.csv").ok
    assert local.rows("SELECT id, v FROM t") == [(2, "old")]
