"""`notify`: each failure, held file and recovery reaches the webhook once."""

import datetime as dt
import json
import logging
import socket

import pytest

from bqfeed.alerts.memory import Alert, Finding
from bqfeed.alerts.webhooks import payload
from bqfeed.report import Problem

BAD, GOOD = "id,qty\n1,2\n9,9,9\n", "id,qty\n1,2\n"
LOADS = {"trigger": {"file": "in/*"}, "steps": [{"load": {"table": "t"}}]}
NOON = dt.datetime(2031, 3, 3, 12, tzinfo=dt.UTC)


def alerts(web):
    """Those that have come since the last call."""
    bodies = [json.loads(each.body) for each in web.requests if each.path.startswith("/hook")]
    web.requests.clear()
    return bodies


def events(web):
    return [alert["event"] for alert in alerts(web)]


def test_a_held_file_and_its_recovery_are_told_once(site, web):
    site.define({"f": LOADS | {"notify": web.serve("/hook", "ok")}})
    site.refuse("in/a.csv", BAD)
    (alert,) = alerts(web)
    assert (alert["event"], alert["feed"], alert["problems"][0]["line"]) == ("held", "f", 3)
    assert "in/a.csv, line 3" in alert["text"]
    site.run()
    assert events(web) == []
    site.land("in/a.csv", GOOD)
    site.project.wake(paths=["in/a.csv"])
    (alert,) = alerts(web)
    assert alert["event"] == "recovered" and "No longer held: in/a.csv" in alert["text"]


def test_another_files_success_is_no_recovery(local, web):
    local.define({"f": LOADS | {"notify": web.serve("/hook", "ok")}})
    local.refuse("in/a.csv", BAD)
    local.land("in/b.csv", GOOD)
    local.project.wake(paths=["in/b.csv"])
    local.run()
    local.project.retry()
    assert events(web) == ["held"]
    assert local.cli("status").status == 1
    local.project.skip("in/a.csv")
    assert events(web) == ["recovered"]
    assert local.cli("status").status == 0


def test_many_held_files_make_one_message(local, web):
    local.define({"f": LOADS | {"notify": web.serve("/hook", "ok")}})
    for number in range(8):
        local.land(f"in/{number}.csv", BAD)
    local.trouble()
    (alert,) = alerts(web)
    assert "8 files are held" in alert["text"] and "And 3 more." in alert["text"]


def downloader(site, web, *answers):
    steps = [{"fetch": {"url": web.serve("/data", *answers), "to": "in/a.csv"}}]
    feed = {"trigger": {"schedule": "0 * * * *"}, "steps": steps, "expect": "every 1d"}
    site.define({"f": feed | {"notify": web.serve("/hook", "ok")}})


def test_a_failure_at_every_slot_is_told_once_and_an_unchanged_download_ends_it(local, web):
    downloader(local, web, GOOD, (404,), (404,), GOOD)
    told = []
    for hour in range(5):
        local.now = NOON + dt.timedelta(hours=hour)
        local.project.wake(feeds=["f"])
        told.append(events(web))
    assert told == [[], ["failed"], [], ["recovered"], []]


def test_alerts_ask_the_warehouse_nothing_when_there_is_nothing_to_do(site, web, monkeypatch):
    downloader(site, web, GOOD)
    site.now = NOON
    site.run()
    site.now += dt.timedelta(hours=1)
    project = site.project
    for method in ("select", "query", "transaction"):
        monkeypatch.setattr(project.warehouse, method, lambda *_: pytest.fail("It made a query."))
    assert [result.outcome for result in project.wake(feeds=["f"]).results] == ["unchanged"]
    assert project.wake(paths=["elsewhere.csv"]).results == []


def test_a_silent_webhook_is_told_from_one_that_cannot_be_reached(local, monkeypatch):
    monkeypatch.setattr("bqfeed.alerts.webhooks._SECONDS", 0.2)
    with socket.create_server(("127.0.0.1", 0)) as deaf, socket.socket() as shut:
        shut.bind(("127.0.0.1", 0))
        hooks = [f"http://127.0.0.1:{each.getsockname()[1]}/" for each in (deaf, shut)]
        local.define({"f": LOADS | {"notify": hooks}})
        local.land("in/a.csv", BAD)
        said = local.cli("run").err
    assert "webhook 1 of f is kept for the next run. It was silent for 0.2 s" in said
    assert "webhook 2 of f is kept for the next run. It cannot be reached" in said


def test_a_webhook_that_is_down_gets_its_alerts_later_and_in_order(local, web):
    hooks = [web.serve("/hook-down", (503,)), web.serve("/other", "ok")]
    local.define({"f": LOADS | {"notify": hooks}})
    local.land("in/a.csv", BAD)
    assert "webhook 1 of f is kept for the next run. It answered 503" in local.cli("run").err
    local.deliver("in/a.csv", GOOD)
    assert [each.path for each in web.requests].count("/other") == 2
    web.requests.clear()
    web.serve("/hook-down", "ok")
    local.run()
    assert [each.path for each in web.requests] == ["/hook-down"] * 2
    assert events(web) == ["held", "recovered"]


def test_a_crash_before_or_during_the_alert_loses_none(local, web, monkeypatch):
    def crash(*_, **__):
        raise KeyboardInterrupt

    local.define({"f": LOADS | {"notify": web.serve("/hook", "ok")}})
    local.land("in/a.csv", BAD)
    local.now = NOON
    for point in ("bqfeed.answering.send_alerts", "bqfeed.alerts.webhooks.post"):
        with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
            patch.setattr(point, crash)
            local.project.run()
    local.now += dt.timedelta(minutes=5)
    local.run()
    assert events(web) == ["held"]


def test_the_address_is_never_shown_or_stored(local, web, caplog):
    caplog.set_level(logging.DEBUG)
    local.define({"f": LOADS | {"notify": "${HOOK}"}})
    local.land("in/a.csv", BAD)
    assert "The secret HOOK is not set" in local.cli("run").err
    local.write(".env", f"HOOK={web.serve('/hook/quince', (500,))}\n")
    said = local.cli("run")
    assert events(web) == ["held"]
    assert "quince" not in said.out + said.err + caplog.text
    stored = [path for path in (local.folder / ".bqfeed").rglob("*") if path.is_file()]
    assert not [path for path in stored if b"quince" in path.read_bytes()]


def test_each_service_gets_its_own_shape_and_a_files_text_mentions_nobody():
    trouble = Finding("held", Problem("``` <!channel> <users/all> &"))
    alert = Alert("1", "hook", "held", [trouble], 1, 0)
    slack, chat = (
        payload(h, alert, "f", "prod") for h in ("hooks.slack.com", "chat.googleapis.com")
    )
    assert "&lt;!channel&gt; &lt;users/all&gt; &amp;" in slack["text"]
    assert list(chat) == ["text"] and "<users/" not in chat["text"]
    assert slack["text"].count("```") == chat["text"].count("```") == 2


def test_discord_and_teams_get_what_they_take():
    findings = [Finding("held", Problem(f"@everyone [x](http://x.test) {'a' * 900}"))] * 5
    alert = Alert("1", "hook", "held", findings, 5, 0)
    discord = payload("discord.com", alert, "f", "prod")
    assert len(discord["content"]) == 2000 and discord["allowed_mentions"] == {"parse": []}
    (attachment,) = payload("acme.webhook.office.com", alert, "f", "prod")["attachments"]
    runs = [run for block in attachment["content"]["body"] for run in block["inlines"]]
    assert {run["type"] for run in runs} == {"TextRun"} and "feed f" in runs[0]["text"]
