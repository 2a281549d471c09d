"""`expect`: a feed that has had no data for too long is overdue."""

import datetime as dt
import json

import pytest

from bqfeed.alerts.memory import AlertState
from bqfeed.alerts.silence import silence

LOADS = {"trigger": {"file": "in/*"}, "steps": [{"load": {"table": "t"}}]}


def at(text):
    """A day of March 2031, whose 3rd is a Monday and whose 30th puts Europe's clocks forward."""
    return dt.datetime.fromisoformat(f"2031-03-{text}+00:00")


@pytest.mark.parametrize(
    ("expect", "arrived", "now", "is_overdue"),
    [
        ("every 2h", "03 08:00", "03 10:00", False),
        ("every 2h", "03 08:00", "03 10:01", True),
        ("by 09:00 daily", "03 08:00", "04 08:59", False),
        ("by 09:00 daily", "03 08:00", "04 09:00", True),
        ("by 09:00 daily", "03 10:00", "04 09:00", True),
        ("by 09:00 daily", "04 09:30", "04 09:31", False),
        ("by 02:00 daily", "03 23:30", "04 02:00", False),
        ("by 18:00 daily", "04 00:10", "04 18:00", False),
        ("by 09:00 weekdays", "07 08:00", "09 23:00", False),
        ("by 09:00 weekdays", "07 08:00", "10 09:00", True),
        ("by 09:00 Mondays, Thursday", "03 08:00", "05 12:00", False),
        ("by 09:00 Mondays, Thursday", "03 08:00", "06 12:00", True),
        ("by 09:00 daily Europe/Paris", "28 07:00", "29 07:30", False),
        ("by 09:00 daily Europe/Paris", "29 07:00", "30 07:30", True),
    ],
)
def test_when_a_feed_is_overdue(local, expect, arrived, now, is_overdue):
    local.define({"f": LOADS | {"expect": expect}})
    pipeline = local.project.config.feeds["f"]
    assert bool(silence(pipeline, AlertState(arrived=at(arrived)), at(now))) == is_overdue


def test_silence_is_told_once_and_so_is_its_end(site, web):
    site.define({"f": LOADS | {"expect": "by 09:00 daily", "notify": web.serve("/hook", "ok")}})
    for moment in ("03 12:00", "04 08:00", "04 09:01", "04 10:00"):
        site.now = at(moment)
        site.project.wake(feeds=None)
        assert len(web.requests) == (site.now > at("04 09:00"))
    assert "none has come since 2031-03-03 12:00" in site.project.status()[0].overdue
    site.deliver("in/a.csv", "id\n1\n")
    assert [json.loads(each.body)["event"] for each in web.requests] == ["overdue", "recovered"]
    assert site.project.status()[0].state == "ok"


def test_a_report_on_old_data_is_no_arrival(local):
    steps = [
        {"load": {"from": "in/*", "table": "t"}},
        {"export": {"from": "t", "to": "{run_date}.csv"}},
    ]
    local.define(
        {"f": {"trigger": {"schedule": "0 6 * * *"}, "steps": steps, "expect": "every 30h"}}
    )
    local.now = at("03 06:00")
    local.deliver("in/a.csv", "id\n1\n")
    local.now = at("05 06:00")
    assert "done" in [result.outcome for result in local.run().results]
    assert local.project.status()[0].state == "overdue"


def test_status_exits_1_while_overdue_and_counts_data_from_before_expect_was_added(local):
    local.define({"f": LOADS})
    local.deliver("in/a.csv", "id\n1\n")
    local.define({"f": LOADS | {"expect": "every 1d"}})
    assert local.cli("status").status == 0
    local.define({"f": LOADS | {"expect": "every 0.000001s"}})
    status = local.cli("status")
    assert status.status == 1 and "the last came on" in status.out


@pytest.mark.parametrize(
    ("key", "value", "words"),
    [
        ("expect", "often", "does not say when"),
        ("expect", "every 2 fortnights", "not a duration"),
        ("expect", "every 0h", "no time between"),
        ("expect", "by 25:00 daily", "not a time of day"),
        ("expect", "by 09:00 someday", "not a day"),
        ("expect", "by 09:00 daily ../Mars", "not a time zone"),
        ("notify", "team@example.com", "No connection sends mail"),
        ("notify", "team", "no mail address"),
    ],
)
def test_mistakes_are_named_with_their_place(local, key, value, words):
    local.define({"f": LOADS | {key: value}})
    said = local.cli("check")
    assert said.status == 2 and said.err.startswith("feeds.yaml:1:") and words in said.err
