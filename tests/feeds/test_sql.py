"""The sql step, table triggers and checks."""

import datetime as dt

import pytest
from crashes import POINTS, crashing
from sites import outcomes

COUNT = (
    "SELECT @part AS part, COUNT(*) AS n FROM t WHERE _source_file = CONCAT('in/', @part, '.csv')"
)


def day_table(site, day, *values):
    rows = " UNION ALL ".join(f"SELECT {value} AS v" for value in values)
    site.project.query(f"CREATE OR REPLACE TABLE other.events_{day} AS {rows}")


def on_days(site, *steps):
    site.define({"f": {"trigger": {"table": "other.events_{day:%Y%m%d}"}, "steps": list(steps)}})


DAILY = {
    "query": (
        "SELECT @day AS day, SUM(v) AS v FROM `other.events_*` WHERE _TABLE_SUFFIX ="
        " FORMAT_DATE('%Y%m%d', @day)"
    ),
    "table": "t",
}


def test_a_table_fires_when_it_is_filled_or_rewritten(site):
    day_table(site, "20250301", 1)
    day_table(site, "20250302", 2)
    on_days(site, {"sql": DAILY | {"mode": "replace_partitions", "partition_by": "day"}})
    site.run()
    assert site.rows("SELECT v FROM t") == [(2,)], "of older tables, only the newest"
    day_table(site, "intraday_20250303", 99)
    site.project.query("CREATE TABLE other.events_20250304 (v INT64)")
    assert site.run().results == []
    site.project.query("INSERT INTO other.events_20250304 VALUES (4)")
    day_table(site, "20250302", 2, 20)
    site.run()
    assert site.rows("SELECT v FROM t") == [(22,), (4,)]
    site.project.backfill("f", dt.date(2025, 3, 1), dt.date(2025, 3, 31))
    assert site.rows("SELECT v FROM t") == [(1,), (22,), (4,)]


def test_one_feed_sets_off_the_next_whatever_their_order(site):
    site.define(
        {
            "report": {
                "trigger": {"table": "totals"},
                "steps": [{"export": {"from": "totals", "to": "out/totals.csv"}}],
            },
            "total": {
                "trigger": {"table": "t"},
                "steps": [{"sql": {"query": "SELECT SUM(v) AS v FROM t", "table": "totals"}}],
            },
            "load": {"trigger": {"file": "in/*"}, "steps": [{"load": {"table": "t"}}]},
        }
    )
    site.land("in/a.csv", "v\n1\n2\n")
    site.run("load")
    assert site.files("out") == {"out/totals.csv": b"v\n3\n"}
    assert site.run().results == []


def test_a_list_of_triggers_waits_for_equal_variables(site):
    triggers = [{"table": "other.events_{day:%Y%m%d}"}, {"file": "in/ok_{day:%Y-%m-%d}"}]
    site.define(
        {
            "f": {
                "trigger": triggers,
                "steps": [{"sql": DAILY | {"mode": "merge", "primary_key": "day"}}],
            }
        }
    )
    site.run()
    day_table(site, "20250301", 1)
    assert site.deliver("in/ok_2025-03-02", "").results == []
    site.deliver("in/ok_2025-03-01", "")
    day_table(site, "20250301", 5)
    site.run()
    assert site.rows("SELECT * FROM t") == [(dt.date(2025, 3, 1), 5)]


def test_a_repeated_appending_query_takes_back_its_rows(site):
    site.loader("in/{part}.csv", [{"sql": {"query": COUNT, "table": "totals", "mode": "append"}}])
    site.land("in/b.csv", "id\n1\n")
    site.deliver("in/a.csv", "id\n1\n")
    site.deliver("in/a.csv", "id\n1\n2\n")
    assert site.rows("SELECT part, n FROM totals") == [("a", 2), ("b", 1)]


@pytest.mark.parametrize(("choice", "counts"), [("replace", [(2,)]), ("append", [(1,), (2,)])])
def test_an_appending_query_that_may_be_a_log_waits_for_on_rewrite(site, choice, counts):
    def define(**options):
        log = {"query": "SELECT COUNT(*) AS n FROM t", "table": "log", "mode": "append"}
        site.loader(then=[{"sql": log | options}])

    define()
    site.deliver("in/a.csv", "id\n1\n")
    assert "on_rewrite" in site.refuse("in/b.csv", "id\n2\n")
    define(on_rewrite=choice)
    site.run()
    assert site.rows("SELECT n FROM log") == counts


@pytest.mark.parametrize("point", POINTS)
@pytest.mark.parametrize("commit", [1, 2, 3])
def test_a_crash_resumes_at_the_unfinished_step_even_if_the_file_is_gone(local, point, commit):
    steps = [
        {"sql": {"query": COUNT, "table": "totals", "mode": "append"}},
        {"export": {"query": COUNT, "to": "out/{part}.csv"}},
    ]
    local.loader("in/{part}.csv", steps)
    local.land("in/a.csv", "id\n1\n2\n")
    with crashing(point, commit):
        local.run()
    if local.table():
        local.remove("in/a.csv")
    local.run()
    assert local.rows("SELECT part, n FROM totals") == [("a", 2)]
    assert local.files("out") == {"out/a.csv": b"part,n\na,2\n"}


def test_a_held_file_stops_later_steps_for_its_own_values_only(local):
    local.loader(
        "in/{day}_*.csv", [{"export": {"query": "SELECT @day AS day", "to": "out/{day}.csv"}}]
    )
    for name, content in {"mon_1": "id\n1\n", "mon_2": "id\n1,2\n", "tue_1": "id\n1\n"}.items():
        local.land(f"in/{name}.csv", content)
    local.trouble()
    assert list(local.files("out")) == ["out/tue.csv"]
    local.project.skip("in/mon_2.csv")
    local.run()
    assert list(local.files("out")) == ["out/mon.csv", "out/tue.csv"]


def test_a_late_day_gets_its_own_report_and_the_newest_stays_in_the_table(local):
    on_days(
        local,
        {"sql": DAILY},
        {"export": {"from": "t", "to": "out/{day}.csv"}},
        {"export": {"query": DAILY["query"], "to": "own/{day}.csv"}},
    )
    local.run()
    day_table(local, "20250302", 2)
    local.run()
    day_table(local, "20250301", 1)
    assert outcomes(local.run()) == [
        (step, "done") for step in ("sql", "export 1", "sql", "export 2")
    ]
    assert local.rows("SELECT v FROM t") == [(2,)]
    assert local.reports() == {"2025-03-01": ["2025-03-01,1"], "2025-03-02": ["2025-03-02,2"]}


def test_a_script_runs_once_and_a_file_name_stays_a_value(site):
    script = (
        "CREATE TABLE IF NOT EXISTS log (name STRING); INSERT INTO log VALUES (CONCAT(@country,"
        " @name))"
    )
    site.define(
        {"f": {"trigger": {"file": "in/{name}"}, "steps": [{"sql": {"query": script}}]}},
        vars={"country": "NO"},
    )
    name = "x'); DROP TABLE log; --"
    site.deliver(f"in/{name}", "")
    site.run()
    assert site.rows("SELECT * FROM log") == [(f"NO{name}",)]


def test_a_replaced_table_follows_its_query(site):
    for query, rows in {
        "SELECT 1 AS a, 2 AS b": [{"a": 1, "b": 2}],
        "SELECT 'x' AS a, [1] AS c": [{"a": "x", "c": [1]}],
        "SELECT 2.5 AS d": [{"d": 2.5}],
    }.items():
        site.define({"f": {"steps": [{"sql": {"query": query, "table": "t"}}]}})
        site.run("f")
        assert site.records() == rows


def test_a_query_is_fitted_to_its_table_without_loss(site):
    site.project.query("CREATE TABLE t (day DATE, n INT64, price NUMERIC, note STRING)")

    def append(select):
        site.define(
            {
                "f": {
                    "steps": [
                        {"sql": {"query": f"SELECT {select}", "table": "t", "mode": "append"}}
                    ]
                }
            }
        )
        return site.project.run("f")

    assert append("'2025-03-04' AS day, 1.5 AS n, 2 AS price, NULL AS note").ok
    assert site.rows("SELECT * FROM t") == [(dt.date(2025, 3, 4), 1.5, 2, None)]
    assert '"soon"' in str(append("'soon' AS day").results[0].problems[0])


def test_arrays_are_stored_as_bigquery_stores_them(local):
    local.define(
        {
            "f": {
                "steps": [
                    {"sql": {"query": "SELECT CAST(NULL AS ARRAY<INT64>) AS a", "table": "t"}}
                ]
            }
        }
    )
    local.run("f")
    assert local.rows("SELECT ARRAY_LENGTH(a) FROM t") == [(0,)]
    local.define({"f": {"steps": [{"sql": {"query": "SELECT [1, NULL] AS a", "table": "t"}}]}})
    assert "NULL element" in local.trouble("f")


def test_a_merging_query_may_not_leave_a_tie_to_chance(site):
    query = "SELECT 1 AS id, v FROM UNNEST([1, 2]) AS v"
    site.define(
        {
            "f": {
                "steps": [
                    {"sql": {"query": query, "table": "t", "mode": "merge", "primary_key": "id"}}
                ]
            }
        }
    )
    assert 'different rows for the key {"id":1}' in site.trouble("f")


def test_a_failure_is_tried_again_by_run_but_not_at_once_by_a_service(local):
    local.define(
        {
            "f": {
                "trigger": {"file": "in/*"},
                "steps": [{"sql": {"query": "SELECT * FROM later", "table": "t"}}],
            }
        }
    )
    assert "later" in local.refuse("in/a", "")
    report = local.project.wake(feeds=None)
    assert report.results == [] and report.wake_at
    assert local.project.status()[0].state == "failed"
    local.project.query("CREATE TABLE later AS SELECT 1 AS v")
    local.run()
    assert local.rows("SELECT * FROM t") == [(1,)]


@pytest.mark.parametrize(
    ("checks", "words"),
    [
        (
            {"not_null": "state"},
            'not_null state fails for 1 row:\n    {"id":3,"state":null,"total":1}',
        ),
        ({"unique": "id"}, "unique id fails for 2 rows"),
        ({"accepted_values": {"state": ["new"]}}, '"state":"lost"'),
        ({"min_rows": 4}, "there are 3 rows"),
        ({"holds": "total >= @least"}, '"total":-5'),
    ],
    ids=lambda value: "".join(value) if isinstance(value, dict) else "",
)
def test_a_check_holds_the_file_until_it_is_corrected(site, checks, words):
    site.define(
        {"f": {"trigger": {"file": "in/*"}, "steps": [{"load": {"table": "t", "checks": checks}}]}},
        vars={"least": 0},
    )
    good = "id,state,total\n" + "".join(f"{id},new,1\n" for id in range(4))
    site.land("in/good.csv", good)
    message = site.refuse("in/bad.csv", "id,state,total\n1,new,1\n1,lost,-5\n3,,1\n")
    assert message.startswith("in/bad.csv") and words in message
    assert site.rows("SELECT COUNT(*) FROM t") == [(4,)]
    if not site.is_cloud:
        site.deliver("in/bad.csv", good.replace("\n", "\n1", 4))


@pytest.mark.parametrize(
    "destination", [{"sql": {"table": "result"}}, {"export": {"to": "out/a.csv"}}], ids="".join
)
def test_what_fails_a_check_is_never_published(site, destination):
    ((kind, options),) = destination.items()
    site.loader(
        "in/a.csv",
        [{kind: {"query": "SELECT * FROM t", "checks": {"holds": "v > 0"}, **options}}],
        mode="replace",
    )

    def published():
        return site.files("out") if kind == "export" else site.rows("SELECT * FROM result")

    site.deliver("in/a.csv", "v\n1\n")
    before = published()
    assert '{"v":-1}' in site.refuse("in/a.csv", "v\n-1\n")
    assert published() == before
    site.deliver("in/a.csv", "v\n2\n")
    assert published() != before
