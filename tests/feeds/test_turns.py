"""All at once equals one by one, and the newest value stays, however late the others come."""

import datetime as dt

import pytest
from crashes import POINTS, crashing
from feeds.steps import DAILY, done, export, land_days, script, sql
from sites import outcomes

MERGE = sql("all_days", "SELECT day, n FROM t", mode="merge", primary_key="day")


def days_in(site, table):
    return [n for (n,) in site.rows(f"SELECT n FROM {table} ORDER BY n")]


def test_every_day_passes_through_a_work_table_and_the_newest_stays(site):
    site.loader(DAILY, [MERGE, export("{day}", "SELECT n FROM t")], mode="replace")
    land_days(site, 4, 5)
    site.run()
    land_days(site, 3)
    site.project.wake(paths=["in/20250303.csv"])
    assert (days_in(site, "all_days"), days_in(site, "t")) == ([3, 4, 5], [5])
    assert list(site.reports().values()) == [["3"], ["4"], ["5"]]
    assert site.run().results == []


@pytest.mark.parametrize("point", POINTS)
@pytest.mark.parametrize("commit", [1, 2, 3, 4, 5])
def test_a_crash_in_a_late_turn_loses_and_doubles_nothing(local, point, commit):
    local.loader(DAILY, [sql("book", "SELECT n FROM t", mode="append")], mode="replace")
    land_days(local, 5)
    local.run()
    land_days(local, 3, 4)
    with crashing(point, commit):
        local.run()
    local.run()
    assert (days_in(local, "book"), days_in(local, "t")) == ([3, 4, 5], [5])


def test_a_day_that_no_later_step_needs_is_superseded(local):
    local.loader(DAILY, [export("latest", "SELECT n FROM t")], mode="replace")
    land_days(local, 4, 5)
    assert done(local.run()) == ["t", "out/latest.csv"]
    land_days(local, 3)
    assert {outcome for _, outcome in outcomes(local.run())} == {"superseded"}
    assert local.reports() == {"latest": ["5"]}


def test_files_with_no_date_take_turns_too(local):
    local.loader("in/*.csv", [MERGE], mode="replace", files="latest")
    land_days(local, 3, 4, 5)
    local.run()
    assert (days_in(local, "all_days"), days_in(local, "t")) == ([3, 4, 5], [5])


def test_a_file_that_is_rewritten_each_day_takes_back_nothing(local):
    local.loader("in/{shop}.csv", [MERGE], mode="replace")
    for day in (3, 4):
        local.deliver("in/north.csv", f"day,n\n2025-03-0{day},{day}\n")
    assert days_in(local, "all_days") == [3, 4]


def test_a_report_through_a_view_is_of_its_own_day(site):
    site.project.query("CREATE TABLE t (day DATE, n INT64)")
    site.project.query("CREATE VIEW main.v AS SELECT n FROM main.t")
    site.loader(DAILY, [export("{day}", "SELECT n FROM v")], mode="replace")
    for day in (4, 3):
        land_days(site, day)
        site.run()
    assert list(site.reports().values()) == [["3"], ["4"]]


def test_a_table_of_the_same_name_elsewhere_is_no_work_table(local):
    local.project.query("CREATE TABLE other.t AS SELECT 7 AS n")
    local.loader(DAILY, [export("{day}", "SELECT n FROM other.t")], mode="replace")
    for day in (4, 3):
        land_days(local, day)
        local.run()
    assert list(local.reports().values()) == [["7"], ["7"]]


def test_days_go_through_a_script_in_turn(local):
    work = script("CREATE OR REPLACE TABLE work AS SELECT n FROM t WHERE day = @day")
    local.loader(DAILY, [work, export("{day}", "SELECT n FROM work")])
    land_days(local, 4, 5)
    local.run()
    land_days(local, 3)
    local.run()
    assert list(local.reports().values()) == [["3"], ["4"], ["5"]] and days_in(local, "work") == [5]


def test_a_script_that_adds_rows_is_not_run_again_for_a_later_step(local):
    work = script("""CREATE OR REPLACE TABLE work AS SELECT n FROM t WHERE day = @day;
        CREATE TABLE IF NOT EXISTS book (n INT64); INSERT book SELECT n FROM work""")
    local.loader(DAILY, [work])
    land_days(local, 3, 4)
    local.run()
    local.loader(DAILY, [work, export("{day}", "SELECT n FROM work")])
    assert local.run().outdated == 1
    assert local.reports() == {"2025-03-04": ["4"]} and days_in(local, "book") == [3, 4]


def test_a_step_that_failed_gets_its_day_back(local):
    report = export(
        "{day}", "SELECT IF(ok, n, ERROR('shut')) AS n FROM t JOIN other.open USING (n)"
    )
    local.project.query("CREATE TABLE other.open AS SELECT n, n > 3 AS ok FROM UNNEST([3, 4]) AS n")
    local.loader(DAILY, [report], mode="replace")
    land_days(local, 3, 4)
    assert "shut" in local.trouble()
    local.project.query("UPDATE other.open SET ok = TRUE WHERE TRUE")
    local.run()
    assert list(local.reports().values()) == [["3"], ["4"]] and days_in(local, "t") == [4]


@pytest.mark.parametrize(
    "options", [{"mode": "merge", "primary_key": "day"}, {"mode": "append", "on_rewrite": "append"}]
)
def test_another_feed_sees_each_day_of_a_work_table(local, options):
    first = {"trigger": {"file": DAILY}, "steps": [{"load": {"table": "t", "mode": "replace"}}]}
    later = {
        "trigger": {"table": "t"},
        "steps": [sql("all_days", "SELECT day, n FROM t", **options)],
    }
    local.define({"later": later, "first": first})
    land_days(local, 3, 4, 5)
    local.run()
    assert days_in(local, "all_days") == [3, 4, 5]


@pytest.mark.parametrize(
    ("options", "rows"),
    [
        ({"on_rewrite": "append"}, [3, 4, 5]),
        ({"mode": "merge", "primary_key": "one"}, [5]),
        ({"mode": "replace"}, [5]),
    ],
)
def test_a_day_whose_download_failed_is_fetched_to_its_fixed_path_later(local, web, options, rows):
    steps = [
        {"fetch": {"url": f"{web.url}/{{run_date}}", "to": "in/day.csv"}},
        {"load": {"table": "t", **options}},
        export("{run_date}", "SELECT COUNT(*) AS n FROM t"),
    ]
    local.define({"f": {"trigger": {"schedule": "0 6 * * *"}, "steps": steps}})
    web.serve("/2025-03-04", (404,))
    for day, published in ((3, 3), (4, 3), (5, 5), (5, 4)):
        web.serve(f"/2025-03-0{published}", f"one,n\n1,{published}\n")
        local.now = dt.datetime(2025, 3, day, 7, tzinfo=dt.UTC)
        report = local.project.run()
    assert report.ok and days_in(local, "t") == rows and len(local.reports()) == 3
    assert local.run().results == [] and local.states() == {"f": "ok"}


def test_a_merging_query_ends_with_the_greatest_day(local):
    query = "SELECT 1 AS id, SUM(n) AS n FROM t WHERE NOT day > @day"
    local.loader(DAILY, [sql("m", query, mode="merge", primary_key="id")])
    land_days(local, 4)
    local.run()
    land_days(local, 3)
    local.project.wake(paths=["in/20250303.csv"])
    assert days_in(local, "m") == [7]


@pytest.mark.parametrize(
    "options",
    [
        {"mode": "replace_partitions", "partition_by": "day"},
        {"mode": "merge", "primary_key": "day"},
        {"mode": "merge", "primary_key": "day", "ignore_null_updates": True},
    ],
    ids=lambda options: " ".join(options),
)
def test_a_repeated_query_wins_and_takes_back_what_it_no_longer_gives(site, options):
    query = "SELECT day, SUM(n) AS n FROM t WHERE day >= @day - 3 AND n > 0 GROUP BY 1"
    site.loader(DAILY, [sql("m", query, **options)], on_rewrite="replace")
    land_days(site, 1, 3)
    site.run()
    land_days(site, 1, n=1000)
    site.run()
    assert days_in(site, "m") == [3, 1000]
    land_days(site, 1, n=-1)
    site.run()
    assert days_in(site, "m") == [3]


def test_a_query_that_reads_its_own_table_takes_back_nothing(local):
    local.project.query("CREATE TABLE m (day DATE, n INT64)")
    query = "SELECT day, n FROM t WHERE day = @day AND n NOT IN (SELECT n FROM m)"
    local.loader(DAILY, [sql("m", query, mode="merge", primary_key="n")])
    land_days(local, 3)
    local.run()
    local.deliver("in/20250303.csv", "day,n\n2025-03-03,3\n2025-03-03,4\n")
    assert days_in(local, "m") == [3, 4]


def test_all_columns_of_a_loaded_table_can_be_merged(site):
    site.loader(then=[sql("m", "SELECT * FROM t", mode="merge", primary_key="id", sequence_by="v")])
    site.deliver("in/a.csv", "id,v\n1,1\n")
    site.deliver("in/b.csv", "id,v\n1,2\n")
    assert site.rows("SELECT * FROM m") == [(1, 2, "in/b.csv")]


@pytest.mark.parametrize("pattern", ["in/{shop}_{day:%Y%m%d}.csv", "in/{shop}_{day:%Y%m%d}*.csv"])
def test_shops_that_fill_a_work_table_together_go_through_later_steps_as_one(site, pattern):
    site.loader(
        pattern, [sql("book", "SELECT n FROM t", mode="append")], mode="replace", files="all"
    )
    for n, name in enumerate(["north_20250303", "south_20250303", "north_20250304"], 1):
        site.land(f"in/{name}.csv", f"n\n{n}\n")
    site.run()
    assert site.rows("SELECT n FROM book") == [(1,), (2,), (3,)]
    site.land("in/south_20250304.csv", "n\n4\n")
    assert site.project.wake(paths=["in/south_20250304.csv"]).ok
    assert site.project.undo("in/north_20250303.csv").ok
    assert (site.rows("SELECT n FROM book"), site.states()) == ([(2,), (3,), (4,)], {"f": "ok"})


def test_a_work_table_is_not_trusted_after_a_crash_in_its_script(local):
    work = script("CREATE OR REPLACE TABLE w AS SELECT n FROM t WHERE day = @day")
    local.loader(DAILY, [work, export("{day}", "SELECT n FROM w")])
    land_days(local, 3)
    local.run()
    land_days(local, 4)
    with crashing("before commit", 3):
        local.run()
    assert local.rows("SELECT n FROM w") == [(4,)]
    assert local.project.redo("out/2025-03-03.csv").ok
    assert local.reports() == {"2025-03-03": ["3"], "2025-03-04": ["4"]}
