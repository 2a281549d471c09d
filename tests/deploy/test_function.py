"""What the function acknowledges, what it asks to get again, and what that costs."""

import datetime as dt
import json
import time
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import pytest
from deploy.deployed import file_event, in_process, landed, push, table_event

from bqfeed.errors import TransientError
from bqfeed.gcp.jobs import Jobs
from bqfeed.gcp.store import BucketStore
from bqfeed.project import Project
from bqfeed.run import Run


@pytest.fixture
def site(emulators, cloud, web, monkeypatch):
    monkeypatch.setenv("WORKFLOWS_EMULATOR_HOST", web.url)
    cloud.loader()
    return cloud


@pytest.fixture
def wakes(monkeypatch):
    """The batches that were asked of Project. `before` holds things to do ahead of each."""
    wake = Project.wake

    def spy(project, **how):
        seen.calls.append(how)
        if seen.before:
            seen.before.pop(0)()
        return wake(project, **how)

    seen = SimpleNamespace(calls=[], before=[])
    monkeypatch.setattr(Project, "wake", spy)
    return seen


def test_a_burst_becomes_two_batches_and_lists_nothing(site, wakes, monkeypatch):
    monkeypatch.setattr("bqfeed.gcp.warehouse._MOST_GLANCED", -1)
    events = [landed(site, f"in/{number}.csv", f"n\n{number}\n") for number in range(60)]
    other = in_process(site)

    def rest_of_burst():
        with ThreadPoolExecutor(4) as pool:
            assert {reply.status for reply in pool.map(other, events[1:] * 2)} == {200}

    listed, original = [], BucketStore.list
    monkeypatch.setattr(
        BucketStore,
        "list",
        lambda s, prefix, **k: listed.append(prefix) or original(s, prefix, **k),
    )
    queries, submit = [], Jobs.query
    monkeypatch.setattr(
        Jobs, "query", lambda jobs, sql, *a, **k: queries.append(sql) or submit(jobs, sql, *a, **k)
    )
    wakes.before.append(rest_of_burst)
    assert in_process(site)(events[0]).status == 200
    assert [len(batch["paths"]) for batch in wakes.calls] == [1, 59]
    assert not [prefix for prefix in listed if not prefix.startswith(".bqfeed/")]
    # The ledger is clustered by item, so to ask by name costs the same however long it is.
    looks = [sql for sql in queries if "QUALIFY" in sql and "ledger" in sql]
    assert looks and all("item IN" in sql and "STARTS_WITH" not in sql for sql in looks)
    assert site.rows("SELECT COUNT(*), COUNT(DISTINCT n) FROM t") == [(60, 60)]
    assert site.files(".bqfeed/inbox") == {}


def test_the_redelivery_after_a_crash_answers_for_those_acknowledged(site, wakes):
    first, second = (landed(site, f"in/{number}.csv", f"n\n{number}\n") for number in (1, 2))

    def killed():
        assert in_process(site)(second).status == 200
        # A process that is killed releases nothing.
        patch.setattr("bqfeed.function.inbox.Inbox.release", lambda *_: None)
        raise SystemExit

    wakes.before.append(killed)
    with pytest.MonkeyPatch.context() as patch, pytest.raises(SystemExit):
        in_process(site)(first)
    assert any(path.endswith(".lease") for path in site.files(".bqfeed/inbox"))
    assert in_process(site)(first).status == 200
    assert site.rows() == [(1,), (2,)]


def test_a_feed_that_kills_its_workers_is_told_of_and_rested(site, wakes, web):
    load = {"trigger": {"file": "in/*"}, "steps": [{"load": {"table": "t"}}]}
    site.define({"f": load | {"notify": web.serve("/hook", "ok")}})
    event = landed(site, "in/1.csv", "n\n1\n")

    def killed():
        patch.setattr("bqfeed.function.inbox.Inbox.release", lambda *_: None)
        raise SystemExit

    for _ in range(2):
        wakes.before.append(killed)
        with pytest.MonkeyPatch.context() as patch, pytest.raises(SystemExit):
            in_process(site)(event)
    for later in (event, push({"sweep": True})):
        assert in_process(site)(later).status == 200
    assert len(wakes.calls) == 2
    assert [b"killed 2 times" in request.body for request in web.requests] == [True]
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("time.time", lambda now=time.time: now() + 3601)
        assert in_process(site)(push({"sweep": True})).status == 200
    assert site.rows() == [(1,)]


def test_an_alert_that_is_refused_is_logged_as_an_error(site, web, capsys):
    load = {"trigger": {"file": "in/*"}, "steps": [{"load": {"table": "t"}}]}
    site.define({"f": load | {"notify": web.serve("/hook", (400,))}})
    in_process(site)(landed(site, "in/1.csv", "n,m\n2,2,2\n"))
    entries = map(json.loads, capsys.readouterr().out.splitlines())
    assert [e["severity"] for e in entries if "answered 400" in e["message"]] == ["ERROR"]


def test_it_asks_again_only_where_that_can_help(site, monkeypatch, no_pauses, capsys):
    send, event = in_process(site), landed(site, "in/1.csv", "n,m\n1,1\n")

    def outage(*_, **__):
        raise TransientError("BigQuery is away.")

    with monkeypatch.context() as patch:
        patch.setattr(Jobs, "query", outage)
        assert send(event).status == 503
    with monkeypatch.context() as patch:
        patch.setenv("BQFEED_TIMEOUT", "0")
        assert send(event).status == 503
        assert send({"feed": "f"}).status == 503
    assert send(event).status == 200
    capsys.readouterr()
    assert send(landed(site, "in/2.csv", "n,m\n2,2,2\n")).status == 200
    (entry,) = map(json.loads, capsys.readouterr().out.splitlines())
    assert (entry["severity"], entry["outcome"]) == ("ERROR", "held")
    assert "in/2.csv, line 2" in entry["message"]

    site.land("in/lost.csv", "n,m\n3,3\n")
    assert send(push({"sweep": True})).status == 200
    assert site.rows() == [(1, 1), (3, 3)]


@pytest.mark.parametrize("runner", ["function", "workflow"])
def test_the_next_call_carries_on_from_the_deadline(site, monkeypatch, runner):
    exports = [{"export": {"from": "t", "to": "out/{name}.csv"}}]
    feed = {"trigger": {"file": "in/{name}.csv"}, "steps": [{"load": {"table": "t"}}, *exports]}
    site.define({"f": feed | {"runner": runner}})
    tell = Run.tell

    def slow(run, task, outcome, **facts):
        tell(run, task, outcome, **facts)
        run.deadline = 0 if outcome == "done" else run.deadline

    monkeypatch.setattr(Run, "tell", slow)
    send, event = in_process(site), landed(site, "in/a.csv", "n\n1\n")
    if runner == "function":
        assert send(event).status == 503
    else:
        event = {"feed": "f", "step": "export"}
        assert send(event).body["again"]
    assert (site.rows(), site.files("out")) == ([(1,)], {})
    reply = send(event)
    assert reply.status == 200 and not reply.body.get("again")
    assert (site.rows(), list(site.files("out"))) == ([(1,)], ["out/a.csv"])


def test_a_sweep_leaves_a_workflows_held_file_announced(site, web):
    steps = [{"load": {"table": "t"}}]
    feed = {"trigger": {"file": "in/*"}, "runner": "workflow", "steps": steps}
    site.define({"f": feed | {"notify": web.serve("/hook", "")}})
    site.land("in/a.csv", "n,m\n1,1,1\n")
    send = in_process(site)
    (outcome,) = send({"feed": "f", "step": "load"}).body["outcomes"]
    assert (outcome["outcome"], len(web.requests)) == ("held", 1)
    assert (send(push({"sweep": True})).status, len(web.requests)) == (200, 1)


def test_a_batch_window_keeps_one_event_as_its_timer(site, wakes, monkeypatch):
    feed = {"trigger": {"file": "in/*"}, "batch_window": "10m", "steps": [{"load": {"table": "t"}}]}
    site.define({"f": feed})
    send, first = in_process(site), landed(site, "in/1.csv", "n\n1\n")
    assert send(first).status == 503
    assert send(landed(site, "in/2.csv", "n\n2\n")).status == 200
    assert send(first).status == 503
    assert len(wakes.calls) == 1

    later = dt.datetime.now(dt.UTC) + dt.timedelta(minutes=11)
    clock = SimpleNamespace(time=later.timestamp, monotonic=time.monotonic)
    for module in ("inbox", "worker"):
        monkeypatch.setattr(f"bqfeed.function.{module}.time", clock)
    monkeypatch.setitem(Project.__init__.__kwdefaults__, "clock", lambda: later)
    assert in_process(site)(first).status == 200
    assert len(wakes.calls) == 2
    assert site.rows() == [(1,), (2,)]


def test_a_workflow_is_started_again_for_what_it_missed(site, web, monkeypatch):
    steps = [{"load": {"table": "t"}}]
    site.define({"f": {"trigger": {"file": "in/*"}, "runner": "workflow", "steps": steps}})
    statuses = [503, 200, 200]
    monkeypatch.setattr(web, "answer", lambda request: request.send(statuses.pop(0), "{}"))
    send, sweep = in_process(site), {"sweep": True}
    assert send(push(sweep)).status == 200
    assert len(statuses) == 3

    site.land("in/lost.csv", "n\n1\n")
    assert [send(push(sweep)).status for _ in range(3)] == [503, 200, 200]
    assert len(statuses) == 1

    # An event that comes during the last step is acknowledged, and gets the next execution.
    def late(project, **how):
        monkeypatch.setattr(Project, "wake", wake)
        report = wake(project, **how)
        assert in_process(site)(landed(site, "in/late.csv", "n\n2\n")).status == 200
        assert len(statuses) == 1
        return report

    wake = Project.wake
    monkeypatch.setattr(Project, "wake", late)
    assert send({"feed": "f", "step": "load"}).body["outcomes"][0]["rows"] == 1
    assert statuses == []


def test_what_matches_no_feed_costs_no_request(prod):
    prod.bucket, prod.prefix = "acme-feeds", "x"
    prod.environment["storage"] += "/x"
    prod.define(
        {
            "f": {"trigger": {"file": "**"}, "steps": [{"load": {"table": "t"}}]},
            "g": {"trigger": {"table": "other.u"}, "steps": [{"sql": {"query": "SELECT 1"}}]},
        }
    )
    send = in_process(prod)
    for event in (
        file_event(prod, ".bqfeed/notes/a.json"),
        file_event(prod, "in/a.csv.part"),
        file_event(prod, "in/a.csv", "OBJECT_DELETE"),
        push(bucketId="acme-feeds", objectId="y/a.csv", eventType="OBJECT_FINALIZE"),
        table_event(prod, "u"),
        push({"feed": "removed"}),
        push(),
        [],
    ):
        reply = send(event)
        assert (reply.status, reply.body) == (200, {"feeds": []})


@pytest.mark.parametrize(
    ("body", "status", "words"),
    [
        (b"\xff", 400, "not JSON"),
        ({"feed": "ff"}, 400, 'Closest match: "f"'),
        ({"feed": 1}, 400, "cannot be read"),
        ({"feed": "f", "forced": True}, 400, "forced"),
        ({"feed": "f", "step": "lod"}, 400, 'Closest match: "load"'),
    ],
)
def test_a_bad_call_is_explained(prod, body, status, words):
    send = in_process(prod)
    reply = send(body)
    assert reply.status == status
    assert words in " ".join(reply.body["problems"][0].values())
    assert send({"feed": "f"}, "GET").status == 405


def test_a_job_is_started_once_for_a_burst_and_does_all_of_it(site, web, monkeypatch):
    from bqfeed.function.job import run_job

    monkeypatch.setenv("JOBS_EMULATOR_HOST", web.url)
    monkeypatch.setattr(
        web, "answer", lambda request: (starts.append(request.path), request.send(200))
    )
    starts, steps = [], [{"load": {"table": "t"}}]
    site.define({"f": {"trigger": {"file": "in/*"}, "runner": "job", "steps": steps}})
    send = in_process(site)
    assert [send(landed(site, f"in/{n}.csv", f"n\n{n}\n")).status for n in (1, 2)] == [200, 200]
    assert len(starts) == 1 and starts[0].endswith("-f:run") and site.table() is None
    assert run_job(site.folder, site.env, "f") == 0 and site.rows() == [(1,), (2,)]
    assert (send(push({"sweep": True})).status, len(starts)) == (200, 1)

    site.land("in/3.csv", "n\n3\n")
    assert (send(push({"sweep": True})).status, len(starts)) == (200, 2)
    assert run_job(site.folder, site.env, "f") == 0 and len(site.rows()) == 3
