"""An edit of feeds.yaml repeats nothing and forgets nothing, and what it outdates is listed."""

import datetime as dt
import json

import pytest
from feeds.steps import DAILY, done, export, land_days, script, sql
from openpyxl import Workbook
from sites import outcomes

TOTAL = "SELECT @day AS day, SUM(n) AS v FROM t WHERE day = @day"
COUNT = "SELECT @day AS day, -COUNT(*) AS v FROM t WHERE day = @day"
BOOK = "CREATE TABLE IF NOT EXISTS book (n INT64); INSERT book SELECT n FROM t WHERE day = @day;"


def test_the_latest_report_is_made_again_and_the_others_wait_for_redo(site):
    site.loader(DAILY, [export("{day}", "SELECT n FROM t WHERE day = @day")])
    land_days(site, 3, 4, 5)
    site.run()
    site.loader(DAILY, [export("{day}", "SELECT n * 2 AS n FROM t WHERE day = @day")])
    run = site.cli("run")
    assert run.status == 0 and "Outdated: 2 results" in run.err
    assert list(site.reports().values()) == [["3"], ["4"], ["10"]]
    status = site.cli("status")
    assert status.status == 1 and "An earlier definition" in status.out and "redo" in status.err
    refused = site.cli("redo")
    assert refused.status == 2 and "out/2025-03-03.csv" in refused.out and "--yes" in refused.err
    assert site.cli("redo", "--from", "2025-03-04", "--yes").status == 0
    assert list(site.reports().values()) == [["3"], ["8"], ["10"]]
    assert site.cli("skip").status == site.cli("status").status == 0
    assert site.project.redo().results == []
    assert len(done(site.project.redo("out/2025-03-03.csv"))) == 1
    assert site.reports()["2025-03-03"] == ["6"]


def test_an_edit_that_is_taken_back_leaves_nothing_outdated(local):
    land_days(local, 3, 4)
    for query, state in ((TOTAL, "ok"), (COUNT, "outdated"), (TOTAL, "ok")):
        local.loader(DAILY, [sql("m", query, mode="append")])
        local.run()
        assert local.states() == {"f": state}


def test_comments_layout_and_checks_are_no_edit(local):
    local.write("prep.py", "def same(batch):\n    return batch\n")
    call = {"python": {"from": "m", "call": "prep:same", "table": "p"}}
    local.loader(DAILY, [sql("m", TOTAL), call])
    land_days(local, 3)
    local.run()
    local.write("prep.py", '"""Mine."""\n\n\ndef same( batch ):  # as it is\n    return batch\n')
    local.write("m.sql", "-- Totals\nselect @day as day,\n  sum(n) AS v\nfrom t where day=@day;")
    step = {"name": "x", "query_file": "m.sql", "table": "m", "checks": {"not_null": "v"}}
    feed = {"trigger": {"file": DAILY}, "steps": [{"load": {"table": "t"}}, {"sql": step}, call]}
    local.define({"g": feed}, vars={"unused": 1})
    assert local.run().results == [] and local.states() == {"g": "ok"}


@pytest.mark.parametrize("edited", ["vars", "function", "module"])
def test_vars_functions_and_modules_are_part_of_a_step(local, edited):
    def define(**factors):
        factor = {"vars": 1, "function": 1, "module": 1} | factors
        local.write("f.sql", f"CREATE TEMP FUNCTION more(x INT64) AS (x * {factor['function']});")
        rows = f"[{{'n': row['n'] * {factor['module']}}} for row in batch.to_pylist()]"
        local.write("prep.py", f"def more(batch):\n    return {rows}\n")
        query = "SELECT more(n) * @by AS n FROM t"
        steps = [
            {"load": {"table": "t"}},
            {"python": {"query": query, "call": "prep:more", "table": "p"}},
        ]
        feed = {"trigger": {"file": DAILY}, "steps": steps}
        local.define({"f": feed}, vars={"by": factor["vars"]}, functions=["f.sql"])

    define()
    land_days(local, 3)
    local.run()
    define(**{edited: 2})
    local.run()
    assert local.rows("SELECT n FROM p") == [(6,)]


def test_a_step_added_above_another_takes_none_of_its_records(site):
    total, count = (sql("m", query, mode="append") for query in (TOTAL, COUNT))
    site.loader(DAILY, [total])
    land_days(site, 3, 4)
    site.run()
    site.loader("in/{day:%Y%m%d}*.csv", [count, total])
    assert done(site.run()) == ["m", "m"]
    site.deliver("in/20250303_late.csv", "day,n\n2025-03-03,10\n")
    assert site.rows("SELECT v FROM m ORDER BY v") == [(-2,), (-1,), (4,), (13,)]


def test_a_step_that_is_taken_out_and_put_back_repeats_nothing(local):
    land_days(local, 3)
    for steps in ([script(BOOK)], [], [script(BOOK)]):
        local.loader(DAILY, steps)
        local.run()
    assert local.rows("SELECT n FROM book") == [(3,)]


def test_two_edits_that_cannot_be_told_apart_are_refused_until_the_steps_have_names(local):
    def define(more, *names):
        queries = zip((TOTAL, COUNT), names or ("", ""), strict=True)
        local.loader(DAILY, [sql("m", q + more, mode="append", name=name) for q, name in queries])

    define("")
    land_days(local, 3)
    local.run()
    define(" AND n > 0")
    assert "give each of them a `name`" in local.trouble()
    define("", "total", "count")
    local.run()
    define(" AND n > 0", "total", "count")
    assert local.run().outdated == 2 and len(local.rows("SELECT * FROM m")) == 2


def test_an_edited_script_is_not_run_again_unasked(local):
    local.loader(DAILY, [script(BOOK)])
    land_days(local, 3, 4)
    local.run()
    local.loader(DAILY, [script(f"{BOOK} CREATE OR REPLACE TABLE seen AS SELECT @day AS day")])
    assert (local.run().results, local.states()) == ([], {"f": "outdated"})
    assert local.rows("SELECT n FROM book") == [(3,), (4,)]


def test_a_report_that_stops_using_its_variable_is_not_superseded(local):
    local.loader(DAILY, [export("total", "SELECT SUM(n) AS n FROM t WHERE day = @day")])
    land_days(local, 3, 4)
    local.run()
    local.loader(DAILY, [export("total", "SELECT SUM(n) AS n FROM t")])
    local.run()
    assert local.reports() == {"total": ["7"]} and local.states() == {"f": "ok"}


def test_an_appending_query_that_gains_a_variable_doubles_nothing(local):
    pattern = "in/{day:%Y%m%d}_{shop}.csv"
    local.loader(pattern, [sql("m", TOTAL, mode="append")], path_columns="shop")
    local.land("in/20250303_a.csv", "day,n\n2025-03-03,1\n")
    local.deliver("in/20250303_b.csv", "day,n\n2025-03-03,2\n")
    local.loader(
        pattern, [sql("m", f"{TOTAL} AND shop = @shop", mode="append")], path_columns="shop"
    )
    assert local.run().outdated == 2
    local.project.redo()
    assert local.rows("SELECT v FROM m") == [(1,), (2,)] and local.states() == {"f": "ok"}


def test_another_trigger_repeats_no_script(local):
    local.project.query("CREATE TABLE t AS SELECT DATE '2025-03-03' AS day, 3 AS n")
    for name in ("in/20250303.csv", "ok/20250303"):
        local.land(name, "")
    for trigger in ({"file": DAILY}, [{"file": DAILY}, {"file": "ok/{day:%Y%m%d}"}]):
        local.define({"f": {"trigger": trigger, "steps": [script(BOOK)]}})
        local.run()
    assert local.rows("SELECT n FROM book") == [(3,)]
    local.deliver("ok/20250303", "again")
    assert local.rows("SELECT n FROM book") == [(3,), (3,)]


def test_a_table_that_the_user_makes_anew_keeps_what_was_appended(site):
    site.loader(DAILY, [sql("m", TOTAL, mode="append")])
    land_days(site, 3, 4)
    site.run()
    site.project.query("CREATE TABLE copy AS SELECT * FROM m")
    site.project.query("CREATE OR REPLACE TABLE m AS SELECT * FROM copy")
    land_days(site, 5)
    assert done(site.run()) == ["t", "m"]
    site.deliver("in/20250303.csv", "day,n\n2025-03-03,3\n2025-03-03,10\n")
    assert site.rows("SELECT v FROM m ORDER BY v") == [(4,), (5,), (13,)]


@pytest.mark.parametrize(
    ("options", "state"),
    [
        ({"null_values": "n/a", "max_bad_records": 2, "on_rewrite": "replace"}, "ok"),
        ({"encoding": "utf-8", "date_format": "%d.%m.%Y", "columns": {"n": "INT64"}}, "ok"),
        ({"rename": {"Qty": "n"}, "checks": {"not_null": "n"}}, "ok"),
        ({"null_values": "3"}, "outdated"),
        ({"rename": {"n": "qty"}}, "outdated"),
        ({"columns": {"n": "STRING"}}, "outdated"),
        ({"skip_footer": 1}, "outdated"),
        ({"mode": "merge", "primary_key": "day"}, "outdated"),
    ],
    ids=lambda value: "+".join(value) if isinstance(value, dict) else "",
)
def test_a_load_is_outdated_only_by_what_changes_its_rows(local, options, state):
    content = "day,n\n2025-03-03,3\n2025-03-03,4\n"
    local.loader()
    local.deliver("in/a.csv", content)
    local.loader(**options)
    assert (local.run().results, local.states()) == ([], {"f": state})
    assert local.project.redo().ok and local.states() == {"f": "ok"}
    redone = local.records()
    local.project.query("DROP TABLE t")
    local.run()
    assert redone == local.records()


def test_a_remedy_for_a_held_file_outdates_nothing(local):
    local.loader()
    local.deliver("in/a.csv", "id\n1\n")
    local.refuse("in/b.csv", "id\nx\n")
    local.loader(columns={"id": "STRING"})
    assert local.run().ok and local.states() == {"f": "ok"}


def test_a_corrected_key_rebuilds_the_table_and_its_report(site):
    report = [export("total", "SELECT SUM(n) AS n FROM t")]
    site.loader(then=report, mode="merge", primary_key="o")
    site.land("in/a.csv", "o,line,n\n1,1,10\n1,2,20\n")
    site.deliver("in/b.csv", "o,line,n\n1,1,5\n")
    site.loader(then=report, mode="merge", primary_key=["o", "line"])
    assert site.run().outdated == 2
    site.remove("in/b.csv")
    assert "in/b.csv is gone" in str(site.project.redo().results[0].problems[0])
    assert site.rows() == [(1, 1, 5)] and site.states() == {"f": "outdated"}
    site.land("in/b.csv", "o,line,n\n1,1,5\n")
    assert site.project.redo().ok
    assert site.rows() == [(1, 1, 5), (1, 2, 20)] and site.reports() == {"total": ["25"]}


def test_a_rebuild_that_would_hold_a_file_changes_nothing(local):
    local.loader(mode="merge", primary_key="o")
    local.land("in/a.csv", "o,line\n1,1\n")
    local.deliver("in/b.csv", "o,line\n2,\n")
    local.loader(mode="merge", primary_key=["o", "line"])
    assert "in/b.csv, line 2" in str(local.project.redo().results[0].problems[0])
    assert local.rows() == [(1, 1), (2, None)]


def test_a_dropped_table_is_loaded_again_and_so_are_the_steps_after_it(local):
    report = [export("total", "SELECT SUM(n) AS n FROM t")]
    local.loader(then=report)
    local.deliver("in/a.csv", "n\n10\n-999\n")
    local.loader(then=report, null_values="-999")
    local.project.query("DROP TABLE t")
    local.run()
    assert local.reports() == {"total": ["10"]} and local.states() == {"f": "ok"}


def test_two_sheets_of_a_workbook_fill_one_table(local):
    def land(**sheets):
        book = Workbook()
        for name, n in sheets.items():
            sheet = book.create_sheet(name)
            sheet.append(["n"])
            sheet.append([n])
        book.save(local.folder / "book.xlsx")

    def define(*sheets):
        steps = [{"load": {"table": "t", "sheet": s, "on_rewrite": "replace"}} for s in sheets]
        local.define({"f": {"trigger": {"file": "book.xlsx"}, "steps": steps}})
        local.run()

    land(North=1, South=2)
    define("North")
    define("South", "North")
    assert local.rows() == [(1,), (2,)]
    land(North=1, South=3)
    local.run()
    assert local.rows() == [(1,), (3,)]


def test_a_schedule_keeps_its_place_through_edits(local):
    def define(name, cron, *steps):
        local.define({name: {"trigger": {"schedule": cron}, "steps": list(steps)}})

    def run_on(day):
        local.now = dt.datetime(2025, 3, day, 9, tzinfo=dt.UTC)
        return local.project.run()

    log = sql("log", "SELECT @run_date AS day", mode="append")
    define("f", "0 6 * * *", export("{run_date}", "SELECT @run_date AS day FROM missing"), log)
    assert not (run_on(3).ok or run_on(4).ok)
    define(
        "g",
        "0 6 * * *",
        sql("first", "SELECT 1 AS v"),
        export("{run_date}_", "SELECT @run_date AS day"),
        log,
    )
    assert run_on(5).ok and len(local.reports()) == 3
    define("g", "0 7 * * *", log)
    assert run_on(5).ok and run_on(6).ok
    assert [day.day for (day,) in local.rows("SELECT day FROM log")] == [3, 4, 5, 6]


def test_an_edit_of_a_scheduled_report_remakes_the_latest_slot_only(site):
    def define(n):
        steps = [export("{run_date}", f"SELECT {n} AS n, @run_date AS day")]
        site.define({"f": {"trigger": {"schedule": "0 6 * * *"}, "steps": steps}})

    define(1)
    for day in (3, 4):
        site.now = dt.datetime(2025, 3, day, 9, tzinfo=dt.UTC)
        site.run()
    define(2)
    assert outcomes(site.project.wake(feeds=None)) == [("export", "done")]
    (outdated,) = json.loads(site.cli("status", "--json").out)["feeds"][0]["outdated"]
    assert outdated["values"] == {"run_date": "2025-03-03"}
    site.project.redo()
    assert [rows[0][0] for rows in site.reports().values()] == ["2", "2"]
    assert site.states() == {"f": "ok"}


def test_the_files_that_a_replace_passed_over_come_in_under_another_mode(local):
    local.loader(DAILY, mode="replace", files="latest")
    land_days(local, 3, 4)
    local.run()
    local.loader(DAILY)
    assert local.run().outdated == 2 and local.project.redo().ok
    assert local.rows("SELECT n FROM t") == [(3,), (4,)]


def test_a_correction_that_meets_other_keys_names_redo(local):
    local.loader(DAILY, mode="merge", primary_key="n", on_rewrite="replace")
    land_days(local, 3, 4)
    local.run()
    local.loader(DAILY, mode="merge", primary_key=["n", "day"], on_rewrite="replace")
    land_days(local, 4, n=3)
    assert "`bqfeed redo`" in local.trouble() and local.project.redo().ok
    assert (local.rows("SELECT n FROM t"), local.states()) == ([(3,), (3,)], {"f": "ok"})


@pytest.mark.parametrize("moment", ["@run_time", "@run_date"])
def test_another_time_zone_repeats_no_slot(local, moment):
    for zone in ("UTC", "Pacific/Honolulu", "UTC"):
        log = sql("log", f"SELECT {moment} AS moment", mode="append")
        trigger = {"schedule": "0 * * * *", "timezone": zone}
        local.define(
            {"f": {"trigger": trigger, "steps": [log, export("n", f"SELECT '{zone}' AS z")]}}
        )
        local.now = dt.datetime(2025, 3, 3, 6, 30, tzinfo=dt.UTC)
        local.run()
        assert len(local.rows("SELECT * FROM log")) == 1


def daily_at_six(site, *steps):
    """Runs two days, the first time."""
    site.define({"f": {"trigger": {"schedule": "0 6 * * *"}, "steps": list(steps)}})
    for day in (4,) if site.now else (3, 4):
        site.now = dt.datetime(2025, 3, day, 9, tzinfo=dt.UTC)
        site.run()


def test_a_scheduled_query_that_begins_to_append_repeats_no_slot(local):
    daily_at_six(local, sql("u", "SELECT @run_date AS day", mode="merge", primary_key="day"))
    daily_at_six(local, sql("u", "SELECT @run_date AS day", mode="append"))
    assert len(local.rows("SELECT day FROM u")) == 2


def test_redo_takes_past_slots_through_a_work_table_that_is_new(local):
    daily_at_six(local, export("{run_date}", "SELECT @run_date AS day"))
    daily_at_six(
        local, sql("w", "SELECT @run_date AS day"), export("{run_date}", "SELECT day FROM w")
    )
    assert local.project.redo().ok
    assert local.reports() == {day: [day] for day in ("2025-03-03", "2025-03-04")}
