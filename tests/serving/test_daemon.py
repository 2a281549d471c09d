"""`bqfeed serve` answers files, tables and the clock, for as long as it runs."""

import datetime as dt
import json
import os
import shutil
import signal
import socket
import sys
import threading

import pytest
from serving.daemons import serving, until

from bqfeed import Project, TransientError
from bqfeed.serving.daemon import Daemon

REPORT = {"export": {"query": "SELECT COUNT(*) AS n FROM t", "to": "out/n.csv"}}
LOADS = {"trigger": {"file": "in/*"}, "steps": [{"load": {"table": "t"}}]}
linux_only = pytest.mark.skipif(sys.platform != "linux", reason="only Linux tells of open files")


def loaded(daemon):
    return sum(result.files for result in daemon.heard.done("load"))


def test_files_and_another_commands_write_set_feeds_off(site):
    site.define({"f": LOADS, "report": {"trigger": {"table": "t"}, "steps": [REPORT]}})
    site.land("in/before.csv", "id\n1\n")
    with serving(site) as daemon:
        until(lambda: daemon.heard.done("export"))
        site.land("in/a.csv", "id\n2\n")
        until(lambda: loaded(daemon) == 2)
        if not site.is_cloud:  # the emulator does not note the time of a later write
            report = site.folder / "out/n.csv"
            until(lambda: report.read_text() == "n\n2\n")
            site.project.query("INSERT INTO t (id) VALUES (3)")
            until(lambda: report.read_text() == "n\n3\n")


@linux_only
@pytest.mark.parametrize("poll", [None, 0.05])
def test_a_file_is_not_taken_while_it_is_open_even_by_a_sweep(local, poll):
    local.loader()
    (local.folder / "in").mkdir()
    with (local.folder / "in/early.csv").open("w") as early:
        print("id\n1", end="", file=early, flush=True)
        with serving(local, settle=0.05, sweep=0.05, poll=poll) as daemon:
            with (local.folder / "in/late.csv").open("w") as late:
                print("id\n2", end="", file=late, flush=True)
                for name in ("a.csv.part", "~$book.xlsx", ".hidden.csv"):
                    local.write(f"in/{name}", "id\n9\n")
                for number in (1, 2, 3):
                    local.write(f"in/{number}.csv", "id\n0" + "\n" * number)
                    until(lambda number=number: loaded(daemon) >= number)
                assert local.rows() == [(0,)] * 3
                late.write("2\n")
            early.write("1\n")
            early.close()
            until(lambda: loaded(daemon) >= 5)
    assert local.rows("SELECT id FROM t WHERE id > 0") == [(11,), (22,)]


def test_where_open_files_cannot_be_seen_only_a_quiet_or_renamed_file_is_taken(local, monkeypatch):
    monkeypatch.setattr("bqfeed.serving.settling.is_open_for_writing", lambda _: None)
    local.loader()
    local.write("in/recent.csv", "id\n1\n")
    with serving(local, settle=3600, sweep=0.05) as daemon:
        local.land("in/renamed.csv", "id\n2\n")
        until(lambda: loaded(daemon))
    assert local.rows() == [(2,)]
    with serving(local, settle=0.05) as daemon:
        until(lambda: loaded(daemon))
    assert local.rows() == [(1,), (2,)]


@linux_only
def test_a_part_that_is_finished_after_its_marker_is_still_loaded(local, monkeypatch):
    monkeypatch.setattr("bqfeed.pending.arrivals._MARKER_LEEWAY", 600)
    local.loader("in/{batch}/_SUCCESS", **{"from": "in/{batch}/*.csv"})
    local.write("in/1/a.csv", "id\n1\n")
    with serving(local, settle=0.05) as daemon:
        with (local.folder / "in/1/b.csv").open("w") as part:
            local.land("in/1/_SUCCESS", "")
            until(lambda: loaded(daemon))
            part.write("id\n2\n")
        until(lambda: loaded(daemon) == 2)
    assert local.rows() == [(1,), (2,)]


@linux_only
def test_odd_entries_in_a_folder_stop_nothing(local):
    local.loader()
    with serving(local, settle=0.05) as daemon:
        local.land("in/a.csv", "id\n1\n")
        until(lambda: loaded(daemon))
        local.land(os.fsdecode(b"in/caf\xe9.csv"), "id\n9\n")
        os.mkfifo(local.folder / "in/pipe.csv")
        (local.folder / "in/dangling.csv").symlink_to("absent")
        local.land("in/b.csv", "id\n2\n")
        until(lambda: loaded(daemon) == 2)
    assert local.rows() == [(1,), (2,)]


def test_a_folder_that_is_removed_or_moved_in_is_still_watched(local):
    local.loader("in/**/*.csv")
    with serving(local, settle=0.05) as daemon:
        local.write("elsewhere/a.csv", "id\n1\n")
        (local.folder / "elsewhere").rename(local.folder / "in/day")
        until(lambda: loaded(daemon) == 1)
        for number in (2, 3):
            shutil.rmtree(local.folder / "in")
            local.land(f"in/{number}.csv", f"id\n{number}\n")
            until(lambda number=number: loaded(daemon) == number)


def test_a_slow_download_holds_up_no_other_feed(local, web):
    may_answer = threading.Event()
    url = web.serve("/slow", lambda request: may_answer.wait(60) and request.send(200, "id\n2\n"))
    fetches = {"trigger": {"table": "t"}, "steps": [{"fetch": {"url": url, "to": "got/a.csv"}}]}
    takes = {"trigger": {"file": "got/*"}, "steps": [{"load": {"name": "take", "table": "u"}}]}
    local.define({"f": LOADS, "fetches": fetches, "takes": takes})
    with serving(local) as daemon:
        local.land("in/a.csv", "id\n1\n")
        until(lambda: web.requests)
        local.land("in/b.csv", "id\n3\n")
        until(lambda: loaded(daemon) == 2)
        assert "fetches" in daemon.activity.running and not daemon.heard.done("fetch")
        may_answer.set()
        until(lambda: daemon.heard.done("take"))


def test_a_schedule_runs_at_each_slot(local, monkeypatch):
    # Cron's shortest period is a minute, which is too long to wait.
    def each_second(_, moment, *, backwards=False):
        start = moment.replace(microsecond=0)
        return (start + dt.timedelta(seconds=-n if backwards else n + 1) for n in range(9))

    for module in ("serving.lanes", "pending.slots"):
        monkeypatch.setattr(f"bqfeed.{module}.slots_from", each_second)
    step = {"sql": {"query": "SELECT @run_time AS slot", "table": "t", "mode": "append"}}
    local.define({"f": {"trigger": {"schedule": "* * * * *"}, "steps": [step]}})
    with serving(local) as daemon:
        until(lambda: len(daemon.heard.done("sql")) >= 3)
    slots = [slot for (slot,) in local.rows("SELECT slot FROM t ORDER BY slot")]
    assert slots == [slots[0] + dt.timedelta(seconds=n) for n in range(len(slots))]


def test_a_batch_window_ends_with_no_further_event(local):
    local.define({"f": LOADS | {"batch_window": "0.5s"}})
    with serving(local) as daemon:
        local.land("in/a.csv", "id\n1\n")
        until(lambda: loaded(daemon))
    assert local.rows() == [(1,)]


def test_edits_are_followed_and_a_bad_one_changes_nothing(local):
    local.write("q.sql", "SELECT 1 AS n")
    then = [{"export": {"query_file": "q.sql", "to": "out/n.csv"}}]
    local.loader(then=then)
    with serving(local) as daemon:
        local.loader(mode="upsert")
        assert "feeds.yaml:1:" in str(until(lambda: daemon.fault))
        local.land("in/a.csv", "id\n1\n")
        until(lambda: daemon.heard.done("export"))
        local.loader("new/*", then)
        until(lambda: daemon.heard.notices.count("Reloaded feeds.yaml.") == 1)
        local.write("q.sql", "SELECT 22 AS n")
        until(lambda: daemon.heard.notices.count("Reloaded feeds.yaml.") == 2)
        local.land("new/b.csv", "id\n2\n")
        until(lambda: (local.folder / "out/n.csv").read_text() == "n\n22\n")
        assert daemon.fault is None


def test_an_edit_of_a_python_steps_module_makes_its_table_anew(local):
    local.write("own.py", "def rows(batch):\n    return [{'n': 1}]\n")
    local.loader(then=[{"python": {"call": "own:rows", "from": "t", "table": "u"}}])
    local.land("in/a.csv", "id\n1\n")
    with serving(local) as daemon:
        until(lambda: daemon.heard.done("python"))
        local.write("own.py", "def rows(batch):\n    return [{'n': 22}]\n")
        until(lambda: len(daemon.heard.done("python")) == 2)
    assert local.rows("SELECT n FROM u") == [(22,)]


def test_an_edit_made_while_the_last_one_is_read_is_followed_too(local, monkeypatch):
    def read_and_then_edit(daemon, project):
        monkeypatch.setattr(Daemon, "_read", read)
        project = read(daemon, project)
        local.define({"third": LOADS})
        return project

    read = Daemon._read
    with serving(local) as daemon:
        monkeypatch.setattr(Daemon, "_read", read_and_then_edit)
        local.define({"second": LOADS})
        until(lambda: daemon.heard.notices.count("Reloaded feeds.yaml.") == 2)
    assert list(daemon.config.feeds) == ["third"]


def test_polling_names_only_new_files_even_while_tables_cannot_be_listed(site, monkeypatch):
    def fail(_):
        raise TransientError("BigQuery is down.")

    def noted(project, **how):
        named.update(how["paths"])
        return wake(project, **how)

    site.loader()
    site.deliver("in/old.csv", "id\n1\n")
    named, wake = set(), Project.wake
    monkeypatch.setattr(Project, "wake", noted)
    monkeypatch.setattr("bqfeed.serving.polling.Poller.changed_tables", fail)
    with serving(site, poll=0.05, settle=0.05) as daemon:
        until(lambda: daemon._poller._files)
        site.land("in/new.csv", "id\n2\n")
        until(lambda: loaded(daemon) and named)
    assert named == {"in/new.csv"}


def test_silence_is_alerted_with_no_event(local, web):
    local.define({"f": LOADS | {"expect": "every 0.3s", "notify": web.serve("/hook", "ok")}})
    with serving(local, alerts=0.05):
        until(lambda: web.requests)
    assert [json.loads(each.body)["event"] for each in web.requests] == ["overdue"]


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGINT])
def test_the_command_logs_results_and_stops_on_a_signal(local, number):
    local.loader()
    with local.start("serve", "--port", "0", "--json") as server:
        try:
            assert "http://127.0.0.1:" in server.stderr.readline()
            local.land("in/a.csv", "id\n1\n")
            assert json.loads(server.stdout.readline())["rows"] == 1
        finally:
            server.send_signal(number)
        assert server.stderr.read().endswith("Stopped.\n")
    assert server.returncode == 0


def test_a_port_in_use_is_explained(local):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        said = local.cli("serve", "--port", str(taken.getsockname()[1]))
    assert said.status == 2 and "--port" in said.err
