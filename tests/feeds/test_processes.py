"""Real processes: racing, killed, interrupted, and short of disk."""

import random
import resource
import signal
import time

import duckdb
import pytest

import bqfeed

ROWS = 20_000


def batch(number):
    return "id,batch\n" + "".join(f"{id},{number}\n" for id in range(ROWS))


def test_racing_and_killed_runs_end_as_one_clean_run(site):
    rng = random.Random(1)
    sizes = "SELECT batch, COUNT(*) FROM t GROUP BY batch"
    site.loader()
    site.land("in/0.csv", batch(0))
    began = time.monotonic()
    assert site.start("run").wait() == 0
    length, rounds = time.monotonic() - began, 3 if site.is_cloud else 8
    for number in range(1, rounds):
        site.land(f"in/{number}.csv", batch(number))
        racers = [site.start("run") for _ in range(2)]
        time.sleep(rng.uniform(0.5, 1.3) * length)
        for racer in racers:
            racer.kill()
            racer.communicate()
        assert {count for _, count in site.rows(sizes)} == {ROWS}
    site.run()
    assert site.rows(sizes) == [(number, ROWS) for number in range(rounds)]


def test_a_command_waits_for_the_warehouse_and_can_be_stopped(local):
    local.loader()
    local.land("in/a.csv", batch(0))
    with local.project.stream("SELECT 1"):
        waiting, stopped = local.start("run"), local.start("run")
        assert "Waiting" in waiting.stderr.readline() and "Waiting" in stopped.stderr.readline()
        stopped.send_signal(signal.SIGINT)
        assert (stopped.communicate()[1].startswith("Stopped."), stopped.returncode) == (True, 130)
    assert waiting.wait() == 0
    assert local.rows("SELECT COUNT(*) FROM t") == [(ROWS,)]


def test_a_run_waits_for_a_program_that_has_the_warehouse_open(local):
    local.loader()
    local.deliver("in/a.csv", "id\n1\n")
    local.land("in/b.csv", "id\n2\n")
    with duckdb.connect(local.folder / ".bqfeed/warehouse.duckdb", read_only=True):
        run = local.start("run")
        assert "Waiting for another program" in run.stderr.readline()
    assert run.wait() == 0 and local.rows() == [(1,), (2,)]


def test_a_program_that_has_the_warehouse_open_itself_is_told_so(local):
    local.loader()
    local.deliver("in/a.csv", "id\n1\n")
    with (
        duckdb.connect(local.folder / ".bqfeed/warehouse.duckdb"),
        pytest.raises(bqfeed.Error, match="has the warehouse open already"),
    ):
        local.rows()
    assert local.rows() == [(1,)]


def test_a_run_that_ends_before_it_uses_the_warehouse_leaves_it_free(local, monkeypatch):
    local.loader()
    local.land("in/a.csv", "id\n1\n")
    with monkeypatch.context() as patch, pytest.raises(ZeroDivisionError):
        patch.setattr("bqfeed.project.install_functions", lambda *_, **__: 1 / 0)
        local.project.run()
    other = local.start("run")
    assert (other.communicate(timeout=60)[1], other.returncode) == ("", 0)
    assert local.rows() == [(1,)]


def test_a_full_disk_is_a_message_and_loses_nothing(local):
    local.loader()
    local.deliver("in/0.csv", batch(0))
    rng = random.Random(1)
    local.land(
        "in/1.csv", "id,batch\n" + "".join(f"{rng.getrandbits(60)},1\n" for _ in range(600_000))
    )
    most = (local.folder / ".bqfeed" / "warehouse.duckdb").stat().st_size + 100_000
    process = local.start(
        "run", preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (most, most))
    )
    message = process.communicate()[1]
    assert process.returncode == 1 and "disk" in message and "Traceback" not in message
    local.run()
    assert local.rows("SELECT COUNT(*) FROM t") == [(ROWS + 600_000,)]


def test_a_table_written_by_another_program_fires_its_trigger(local):
    import duckdb

    local.define(
        {"f": {"trigger": {"table": "t"}, "steps": [{"export": {"from": "t", "to": "out/t.csv"}}]}}
    )
    local.run()
    for sql, expected in {
        "CREATE TABLE t AS SELECT 1 AS v": b"v\n1\n",
        "UPDATE t SET v = 2": b"v\n2\n",
        "CREATE TABLE u (v INT)": None,
    }.items():
        with duckdb.connect(local.folder / ".bqfeed" / "warehouse.duckdb") as connection:
            connection.execute(sql)
        report = local.run()
        assert local.files("out")["out/t.csv"] == expected if expected else report.results == []


@pytest.mark.parametrize(
    ("command", "left"),
    [
        (["undo", "in/2.csv"], [(1, 1), (2, 1)]),
        (["redo", "t"], [(1, 2), (2, 2)]),
        (["erase", "t", "--where", "id = 1"], [(2, 2)]),
    ],
    ids=["undo", "redo", "erase"],
)
def test_mending_that_is_killed_at_any_instant_beside_other_runs(site, command, left):
    report = {"export": {"query": "SELECT SUM(v) AS n FROM t", "to": "out/sum.csv"}}
    site.loader(then=[report], mode="merge", primary_key="id", sequence_by="v")
    for v in (1, 2):
        site.deliver(f"in/{v}.csv", f"id,v\n1,{v}\n2,{v}\n")
    new = [(id, 0) for id in range(10, 12 if site.is_cloud else 16)]
    for turn, (id, v) in enumerate(new):
        site.land(f"in/{id}.csv", f"id,v\n{id},{v}\n")
        mending, rival = site.start(*command, "--yes"), site.start("run")
        time.sleep((2 + 2 * turn) if site.is_cloud else 0.3 + turn / 12)
        mending.kill()
        assert rival.communicate() and rival.returncode == 0 and mending.communicate()
        assert site.rows("SELECT id, v FROM t WHERE id < 10") in (left, [(1, 2), (2, 2)])
    assert site.cli(*command, "--yes").status == 0
    assert sorted(site.rows()) == left + new
    assert site.reports() == {"sum": [str(sum(v for _, v in left))]}
