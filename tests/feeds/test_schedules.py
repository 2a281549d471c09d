"""Slots, time zones, missed slots and backfill."""

import datetime as dt

import pytest
from crashes import crashing
from feeds.steps import land_days, sql
from sites import outcomes

LOG = {
    "sql": {"query": "SELECT @run_time AS slot, @run_date AS day", "table": "t", "mode": "append"}
}


def utc(*parts):
    return dt.datetime(2025, *parts, tzinfo=dt.UTC)


def schedule(site, cron, *steps, timezone="UTC"):
    site.define({"f": {"trigger": {"schedule": cron, "timezone": timezone}, "steps": list(steps)}})


def run_at(site, *parts, **options):
    site.now = utc(*parts)
    return site.run(**options)


def slots(site):
    return [slot for (slot,) in site.rows("SELECT slot FROM t ORDER BY slot")]


def test_a_new_feed_runs_its_latest_slot_and_then_every_missed_one(site):
    schedule(site, "0 1 * * *", LOG, timezone="Asia/Tokyo")
    run_at(site, 3, 4, 16, 0)
    assert run_at(site, 3, 5, 15, 59).results == []
    run_at(site, 3, 6, 17, 0)
    assert site.rows("SELECT slot, day FROM t") == [
        (utc(3, day, 16), dt.date(2025, 3, day + 1)) for day in (4, 5, 6)
    ]


def test_only_the_latest_missed_slot_runs_when_the_time_is_not_used(local):
    schedule(
        local, "0 * * * *", {"sql": {"query": "SELECT 1 AS v", "table": "t", "mode": "append"}}
    )
    run_at(local, 3, 4, 0, 30)
    run_at(local, 3, 9, 0, 30)
    assert local.rows("SELECT v FROM t") == [(1,), (1,)]


@pytest.mark.parametrize(
    ("start", "expected"),
    [
        # 02:30 does not exist on 30 March in Paris, and comes twice on 26 October.
        ((3, 29, 12), [utc(3, 29, 1, 30), utc(3, 30, 1, 0), utc(3, 31, 0, 30)]),
        ((10, 25, 12), [utc(10, 25, 0, 30), utc(10, 26, 0, 30), utc(10, 27, 1, 30)]),
    ],
)
def test_a_daily_slot_runs_once_on_the_days_that_the_clocks_change(local, start, expected):
    schedule(local, "30 2 * * *", LOG, timezone="Europe/Paris")
    for hours in (0, 12.25, 12.75, 13.25, 13.75, 14.25, 48):
        local.now = utc(*start) + dt.timedelta(hours=hours)
        local.run()
    assert slots(local) == expected


def test_a_scheduled_load_waits_for_its_slot_or_for_force(site):
    schedule(site, "0 6 * * *", {"load": {"from": "in/*.csv", "table": "t"}})
    site.land("in/a.csv", "id\n1\n")
    run_at(site, 3, 4, 7)
    site.land("in/b.csv", "id\n2\n")
    assert run_at(site, 3, 4, 8).results == []
    assert site.project.status()[0].pending[0].files == 1
    run_at(site, 3, 4, 8, force=True)
    assert site.rows() == [(1,), (2,)]


def test_a_held_file_holds_up_no_slot(local):
    schedule(
        local,
        "0 6 * * *",
        {"load": {"from": "in/*.csv", "table": "t"}},
        {"export": {"from": "t", "to": "out/{run_date}.csv"}},
    )
    local.land("in/good.csv", "id\n1\n")
    local.now = utc(3, 4, 7)
    local.refuse("in/bad.csv", "id\n1,2\n")
    assert local.run().results == []
    assert not run_at(local, 3, 5, 7).ok
    assert list(local.files("out")) == ["out/2025-03-04.csv", "out/2025-03-05.csv"]
    assert outcomes(local.project.retry())[0] == ("load", "held")


def test_a_failed_slot_stays_owed_until_it_succeeds_or_is_skipped(local):
    query = "SELECT IF(@run_date = '2025-03-05', ERROR('not today'), @run_time) AS slot"
    schedule(local, "0 0 * * *", {"sql": LOG["sql"] | {"query": query}})
    run_at(local, 3, 4, 1)
    local.now = utc(3, 6, 1)
    assert "not today" in local.trouble()
    assert slots(local) == [utc(3, 4), utc(3, 6)]
    assert "not today" in local.trouble()
    local.project.skip("f")
    local.run()
    assert local.project.status()[0].state == "ok"


def test_backfill_resumes_and_repeats_nothing(site):
    schedule(site, "0 0 * * *", LOG)
    run_at(site, 3, 4, 1)
    days = dt.date(2025, 3, 2), dt.date(2025, 3, 9)
    with crashing("after commit"):
        site.project.backfill("f", *days)
    assert site.project.backfill("f", *days).ok
    assert slots(site) == [utc(3, 2), utc(3, 3), utc(3, 4)]


def test_a_feed_with_no_trigger_runs_only_when_named_and_resumes(local):
    step = {"sql": {"query": "SELECT 1 AS v", "table": "t", "mode": "append"}}
    local.define({"f": {"steps": [step, {"export": {"from": "t", "to": "out/a.csv"}}]}})
    assert local.run().results == []
    with crashing("after commit"):
        local.run("f")
    local.run("f")
    assert local.rows("SELECT v FROM t") == [(1,)]
    local.run("f")
    assert local.rows("SELECT v FROM t") == [(1,), (1,)]


@pytest.mark.parametrize("cron", ["0 5 * * *", "0 7 * * *"])
def test_a_corrected_file_reopens_its_day_after_the_hour_was_edited(local, cron):
    load = {"table": "t", "from": "in/{run_date:%Y%m%d}.csv", "on_rewrite": "replace"}
    own = sql(
        "u", "SELECT * FROM t WHERE day = @run_date", mode="replace_partitions", partition_by="day"
    )
    local.now = dt.datetime(2025, 3, 3, 9, tzinfo=dt.UTC)
    land_days(local, 3)
    for schedule in ("0 6 * * *", cron):
        local.define({"f": {"trigger": {"schedule": schedule}, "steps": [{"load": load}, own]}})
        local.run()
    land_days(local, 3, n=30)
    assert local.run().ok and local.rows("SELECT n FROM u") == [(30,)]
