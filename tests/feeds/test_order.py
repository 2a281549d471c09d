"""Feeds run in the order of what they read and write, and `status` says what waits and why."""

import datetime as dt

import pytest
from feeds.steps import DAILY, done, export, land_days, sql

PRICED = "SELECT SUM(n * price) AS n FROM t CROSS JOIN {}"


def loads(pattern, table, *then, **options):
    return {"trigger": {"file": pattern}, "steps": [{"load": {"table": table, **options}}, *then]}


def at(site, day, hour=7):
    site.now = dt.datetime(2025, 3, day, hour, tzinfo=dt.UTC)


@pytest.mark.parametrize("lookup", ["prices", "price_view"])
def test_a_report_comes_after_its_lookup_and_follows_it(site, lookup):
    site.project.query("CREATE TABLE prices (price INT64)")
    site.project.query("CREATE VIEW main.price_view AS SELECT price FROM main.prices")
    site.define({
        "orders": loads(DAILY, "t", export("total", PRICED.format(lookup))),
        "prices": loads("prices.csv", "prices", mode="replace"),
    })  # fmt: skip
    land_days(site, 3)
    site.land("prices.csv", "price\n10\n")
    assert done(site.project.wake(paths=["in/20250303.csv"])) == ["t", "prices", "out/total.csv"]
    site.land("prices.csv", "price\n100\n")
    site.project.wake(paths=["prices.csv"])
    assert site.reports() == {"total": ["300"]}


def chain(site):
    site.define({
        "report": {"trigger": {"schedule": "0 6 * * *"}, "steps": [
            export("{run_date}", "SELECT n FROM total")]},
        "total": {"trigger": {"table": "t"}, "steps": [sql("total", "SELECT SUM(n) AS n FROM t")]},
        "load": loads(DAILY, "t"),
    })  # fmt: skip
    land_days(site, 1)
    at(site, 3)
    site.run()
    land_days(site, 2)
    at(site, 4)


def test_a_scheduled_report_takes_the_due_work_first_and_a_held_file_does_not_stop_it(local):
    chain(local)
    local.land("in/20250303.csv", "day,n\n2025-03-03,many\n")
    local.project.wake(feeds=["report"])
    assert local.reports() == {"2025-03-03": ["1"], "2025-03-04": ["3"]}


def test_a_report_waits_for_due_work_that_is_not_its_runs_to_do(local):
    chain(local)
    report = local.project.wake(feeds=["report"], among=["report"])
    assert (report.results, report.blocked) == ([], 1) and report.wake_at
    assert (
        "main.total has due work in the feed total"
        in local.project.status("report")[0].pending[0].reason
    )


def test_feeds_may_read_each_others_tables(local):
    local.project.query("CREATE TABLE a (n INT64); CREATE TABLE b (n INT64)")
    local.define({
        name: loads(f"{name}/*", name, export(name, "SELECT n FROM a UNION ALL SELECT n FROM b"))
        for name in "ab"
    })  # fmt: skip
    local.land("a/1.csv", "n\n1\n")
    local.deliver("b/1.csv", "n\n1\n")
    assert local.reports()["b"] == ["1", "1"]
    local.run()
    assert local.run().results == []


def test_a_day_waits_for_another_feeds_held_file_of_that_day(local):
    report = export("{day}", "SELECT COUNT(*) AS n FROM refunds WHERE day = @day")
    local.define(
        {"sales": loads(DAILY, "t", report), "refunds": loads("back/{day:%Y%m%d}.csv", "refunds")}
    )
    land_days(local, 3, 4)
    local.land("back/20250303.csv", "day,n\n2025-03-03,1\n")
    local.refuse("back/20250304.csv", "day,n\n2025-03-04,1,1\n")
    assert list(local.reports()) == ["2025-03-03"]
    assert "in the feed refunds" in local.cli("status", "sales").out
    local.deliver("back/20250304.csv", "day,n\n2025-03-04,1\n")
    assert local.reports()["2025-03-04"] == ["1"]


def test_status_says_why_work_will_run_and_writes_nothing(site):
    site.loader(DAILY, [export("{day}", "SELECT n FROM t WHERE day = @day")])
    land_days(site, 3)
    said = site.cli("status", "f")
    assert said.status == 0 and "It has not been done yet." in said.out
    assert "It comes after the step load." in said.out
    assert site.table("bqfeed_state.ledger") is None and site.files(".bqfeed/notes") == {}
    site.run()
    assert "f is up to date. It waits for a change in the file in/" in site.cli("status", "f").out


def test_a_held_file_stops_no_report_after_a_marker(local):
    steps = [
        {"load": {"from": "in/*.csv", "table": "t"}},
        export("total", "SELECT SUM(n) AS n FROM t"),
    ]
    local.define({"f": {"trigger": {"file": "in/ready"}, "steps": steps}})
    for number, n in enumerate((1, "x", 10)):
        local.land(f"in/{number}.csv", f"n\n{n}\n")
        local.land("in/ready", str(number))
        report = local.project.run()
    assert local.reports() == {"total": ["11"]} and not report.ok


def test_a_slot_stays_owed_until_its_file_comes_and_hears_of_a_correction(site):
    load = {"load": {"from": "in/{run_date:%Y%m%d}.csv", "table": "t", "on_rewrite": "replace"}}
    report = export("{run_date}", "SELECT n FROM t WHERE day = @run_date")
    site.define({"f": {"trigger": {"schedule": "0 6 * * *"}, "steps": [load, report]}})
    land_days(site, 3, 5)
    for day in (3, 5):
        at(site, day)
        site.run()
    assert "No file matches in/20250304.csv yet." in [
        p.reason for p in site.project.status()[0].pending
    ]
    land_days(site, 4)
    land_days(site, 3, n=30)
    site.run()
    assert list(site.reports().values()) == [["30"], ["4"], ["5"]] and site.states() == {"f": "ok"}


def test_skip_gives_up_a_slot_whose_file_will_never_come(local):
    load = {"load": {"from": "in/{run_date:%Y%m%d}.csv", "table": "t"}}
    local.define({"f": {"trigger": {"schedule": "0 6 * * *"}, "steps": [load]}})
    at(local, 3)
    local.run()
    assert local.states() == {"f": "pending"}
    local.project.skip("f")
    local.run()
    assert local.states() == {"f": "ok"}


def test_a_clock_that_was_ahead_stops_no_schedule(local):
    steps = [export("day", "SELECT @run_date AS day")]
    local.define({"f": {"trigger": {"schedule": "0 6 * * *"}, "steps": steps}})
    local.now = dt.datetime(2099, 1, 1, tzinfo=dt.UTC)
    local.run()
    at(local, 3)
    local.run()
    assert local.reports() == {"day": ["2025-03-03"]}


def test_retry_downloads_a_held_day_again(local, web):
    fetch = {"url": f"{web.url}/{{run_date}}", "to": "in/{run_date}.csv"}
    steps = [{"fetch": fetch}, {"load": {"table": "t"}}]
    local.define({"f": {"trigger": {"schedule": "0 6 * * *"}, "steps": steps}})
    web.serve("/2025-03-03", "<!DOCTYPE html>\n<html>Sign in</html>", "n\n3\n")
    web.serve("/2025-03-04", "n\n4\n")
    for day in (3, 4):
        at(local, day)
        assert not local.project.run().ok
    assert local.project.retry().ok and local.rows() == [(3,), (4,)]


def test_an_unchanged_download_stops_no_report_on_other_tables(local, web):
    steps = [
        {"fetch": {"url": web.serve("/a", "price\n2\n"), "to": "in/a.csv"}},
        {"load": {"table": "prices", "mode": "replace"}},
        export("total", PRICED.format("prices")),
    ]
    local.define({"f": {"trigger": {"schedule": "0 6 * * *"}, "steps": steps}})
    for day in (3, 4):
        local.project.query(f"CREATE OR REPLACE TABLE t AS SELECT {day} AS n")
        at(local, day)
        local.run()
    assert local.reports() == {"total": ["8"]}
