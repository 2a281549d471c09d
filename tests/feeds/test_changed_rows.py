"""A report is due again for the values whose rows have changed, and for no others."""

import pytest
from feeds.steps import DAILY, done, export, land_days, script, sql

from bqfeed import runner

KEYED = {"mode": "merge", "primary_key": "id"}
HEADER = "id,day,at_time,n\n"


def sale(id, day, n):
    return f"{id},2025-03-0{day},2025-03-0{day} 12:00:00+00,{n}\n"


def three_days(site):
    for day in (3, 4, 5):
        site.land(f"in/2025030{day}.csv", HEADER + sale(day, day, day))
    site.run()


def remade(report):
    return [int(path[-5]) for path in done(report) if path.startswith("out/")]


@pytest.mark.parametrize(
    ("condition", "days"),
    [
        ("day = @day", [3, 6]),
        ("@day = t.`day`", [3, 6]),
        ("DATE(at_time) = @day", [3, 6]),
        ("DATE(at_time, 'Pacific/Kiritimati') = @day", [4, 6]),
        ("CAST(at_time AS DATE) = @day", [3, 6]),
        ("day = DATE_SUB(@day, INTERVAL 1 DAY)", [4, 6]),
        ("day BETWEEN @day - 1 AND @day", [3, 4, 6]),
        ("day <= @day", [3, 4, 5, 6]),
    ],
)
def test_a_later_file_corrects_an_earlier_day(local, condition, days):
    local.loader(DAILY, [export("{day}", f"SELECT n FROM t WHERE {condition}")], **KEYED)
    three_days(local)
    # The row of 5 March is sent again as it was.
    local.land("in/20250306.csv", HEADER + sale(3, 3, 99) + sale(5, 5, 5))
    assert remade(local.project.wake(paths=["in/20250306.csv"])) == days
    assert local.run().results == []


def test_a_report_that_shows_where_rows_came_from_is_made_again_when_that_changes(local):
    local.loader(DAILY, [export("{day}", "SELECT * FROM t WHERE day = @day")], **KEYED)
    three_days(local)
    assert remade(local.deliver("in/20250306.csv", HEADER + sale(5, 5, 5))) == [5, 6]


def test_a_moved_row_leaves_one_report_and_joins_another(site):
    site.loader(DAILY, [export("{day}", "SELECT n FROM t WHERE day = @day ORDER BY n")], **KEYED)
    three_days(site)
    assert remade(site.deliver("in/20250306.csv", HEADER + sale(3, 4, 3) + sale(9, 1, 9))) == [
        3,
        4,
        6,
    ]
    assert list(site.reports().values()) == [[], ["3", "4"], ["5"], []]


def test_another_feeds_correction_reaches_a_day_whose_file_is_gone(local):
    load = {"load": {"table": "t", **KEYED}}
    report = export("{day}", "SELECT n FROM t WHERE day = @day")
    local.define({
        "days": {"trigger": {"file": DAILY}, "steps": [load, report]},
        "fixes": {"trigger": {"file": "later/*"}, "steps": [load]},
    })  # fmt: skip
    three_days(local)
    local.remove("in/20250303.csv")
    local.land("later/a.csv", HEADER + sale(3, 3, 99))
    assert remade(local.project.wake(paths=["later/a.csv"])) == [3]
    assert local.reports()["2025-03-03"] == ["99"]


def test_a_script_is_listed_and_not_run_again(local):
    book = "CREATE TABLE IF NOT EXISTS book (n INT64); INSERT book SELECT n FROM t WHERE day = @day"
    local.loader(DAILY, [script(book)], **KEYED)
    three_days(local)
    assert local.deliver("in/20250306.csv", HEADER + sale(3, 3, 99)).outdated == 1
    assert "Rows that it read" in local.cli("status").out
    assert local.rows("SELECT n FROM book") == [(3,), (4,), (5,)]
    local.project.skip()
    assert local.states() == {"f": "ok"}


def test_a_script_that_comes_back_with_changed_rows_has_its_reports_made_again(local):
    work = script("CREATE OR REPLACE TABLE w AS SELECT n FROM t WHERE day = @day")
    local.loader(DAILY, [work, export("{day}", "SELECT n FROM w ORDER BY n")], **KEYED)
    three_days(local)
    local.deliver("in/20250304.csv", HEADER + sale(9, 5, 99))
    assert local.reports()["2025-03-05"] == ["5", "99"] and local.states() == {"f": "ok"}


def each_day(site, table="t", **options):
    report = export("{day}", f"SELECT SUM(n) AS n FROM {table} WHERE DATE(at_time) = @day")
    trigger = {"table": table, "each": {"day": "DATE(at_time)"}}
    site.define({
        "load": {"trigger": {"file": "in/*"}, "steps": [{"load": {"table": "t", **options}}]},
        "report": {"trigger": trigger, "steps": [report]},
    })  # fmt: skip


@pytest.mark.parametrize(
    "options",
    [
        KEYED,
        KEYED | {"ignore_null_updates": True},
        {"on_rewrite": "replace"},
        {"mode": "replace", "files": "all"},
        {"mode": "replace_partitions", "partition_by": "day"},
    ],
    ids=lambda options: " ".join(map(str, options.values())),
)
def test_each_follows_own_writes_without_reading_the_table_and_others_by_reading_it(
    local, monkeypatch, options
):
    each_day(local, **options)
    three_days(local)
    with monkeypatch.context() as patch:
        patch.setattr(runner, "recount", lambda *_: pytest.fail("It read the whole table."))
        assert remade(local.deliver("in/20250304.csv", HEADER + sale(4, 4, 40))) == [4]
    local.project.query("UPDATE t SET at_time = '2025-03-06 01:00:00+00' WHERE id = 3")
    assert local.states()["report"] == "pending"
    assert remade(local.run()) == [3, 6]
    assert list(local.reports().values()) == [[], ["40"], ["5"], ["3"]]
    assert local.run().results == []


def test_each_on_both_back_ends(site):
    each_day(site, **KEYED)
    three_days(site)
    assert remade(site.deliver("in/20250306.csv", HEADER + sale(4, 5, 4))) == [4, 5]
    # The emulator keeps a table's time of change through DML, where BigQuery moves it.
    site.project.query("CREATE OR REPLACE TABLE t AS SELECT * FROM t WHERE id != 3")
    assert remade(site.project.wake(tables=["t"])) == [3]


def test_each_takes_several_variables_and_a_view(local):
    local.project.query("""
        CREATE TABLE t AS SELECT 'a/b' AS shop, 1 AS till, 5 AS n UNION ALL SELECT NULL, 2, 6;
        CREATE VIEW main.v AS SELECT * FROM main.t""")
    query = "SELECT * FROM v WHERE shop = @shop AND till = @till"
    trigger = {"table": "v", "each": {"shop": "shop", "till": "till"}}
    local.define({"f": {"trigger": trigger, "steps": [sql("m", query, mode="append")]}})
    local.run()
    local.project.query("UPDATE t SET till = 3 WHERE n = 5")
    local.run()
    assert local.rows("SELECT shop, till, n FROM m") == [("a/b", 3, 5)]


@pytest.mark.parametrize(
    ("trigger", "words"),
    [
        ({"table": "t", "each": {"day": "nope"}}, "nope"),
        ({"table": "t", "each": {"day": "n / 2"}}, "FLOAT64"),
        ({"table": "t_*", "each": {"day": "n"}}, "holds no variable"),
        ({"file": "in/*", "each": {"day": "n"}}, "one `table` trigger"),
    ],
)
def test_a_mistake_in_each_is_named(local, trigger, words):
    local.project.query("CREATE TABLE t AS SELECT 1 AS n")
    local.define({"f": {"trigger": trigger, "steps": [export("a", "SELECT 1 AS v")]}})
    result = local.cli("run")
    assert result.status and words in result.err and "feeds.yaml:" in result.err


def test_a_table_that_is_emptied_or_lies_beneath_a_view_fires(local):
    local.project.query(
        "CREATE TABLE t (day DATE, n INT64); CREATE VIEW main.v AS SELECT n FROM main.t"
    )
    local.define({
        "table": {"trigger": {"table": "t"}, "steps": [export("t", "SELECT n FROM t")]},
        "view": {"trigger": {"table": "v"}, "steps": [export("v", "SELECT n FROM v")]},
        "load": {"trigger": {"file": DAILY}, "steps": [{"load": {"table": "t"}}]},
    })  # fmt: skip
    land_days(local, 3)
    local.run("load")
    assert local.reports() == {"t": ["3"], "v": ["3"]}
    local.project.query("DELETE FROM t WHERE TRUE")
    local.run()
    assert local.reports() == {"t": [], "v": []}
