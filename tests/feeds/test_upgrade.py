"""A ledger of format 1 opens whole: nothing is repeated, forgotten or called outdated."""

import json
import time

import pytest
from crashes import POINTS, crashing
from feeds.steps import DAILY, done, export, land_days, script, sql
from feeds.test_merge import beside

from bqfeed.digest import fingerprint
from bqfeed.ledger import Ledger
from bqfeed.ledger.table import LedgerTable
from bqfeed.writing.memory import side_name

OF_DAY = "FROM t WHERE day = @day"
STEPS = [
    sql("m", f"SELECT day, n {OF_DAY}", mode="append"),
    script(f"INSERT book SELECT n {OF_DAY}"),
    export("{day}", f"SELECT n {OF_DAY}"),
]
LEDGER = """
    CREATE SCHEMA IF NOT EXISTS `{dataset}`;
    CREATE TABLE `{dataset}.ledger` (
        target STRING, item STRING, kind STRING, outcome STRING, feed STRING, step STRING,
        run STRING, row_count INT64, recorded_at TIMESTAMP, detail STRING)
    OPTIONS (labels = [('bqfeed_format', '1')]);
    INSERT `{dataset}.ledger` VALUES {rows}"""


def format_1_rows(site, day, label):
    """What the first format has once the day's file has been through the steps."""

    store, t, m = site.project.store, site.table("t"), site.table("m")
    blob, out = store.stat(f"in/202503{day:02}.csv"), f"out/2025-03-{day:02}.csv"
    file = {"stamp": store.digest(blob), "version": blob.version}
    values = {"day": f"2025-03-{day:02}"}
    query, script_key = "query into main.m", "script on main.book"
    appended = "values:" + fingerprint(str(m.name), f"file {DAILY}", values, [])
    loaded = {
        "size": blob.size,
        "commit": day,
        "label": blob.path,
        "owes": "export to out/{day}.csv",
    }
    return [
        (str(t.name), blob.path, "file", file | loaded | {"identity": t.identity}),
        (str(t.name), f"memory:{t.name}", "note", {"identity": t.identity}),
        (query, blob.path, "file",
         file | {"identity": m.identity, "destination": str(m.name), "values": values}),
        (query, appended, "note", {"identity": m.identity, "label": label}),
        (str(m.name), f"memory:{m.name}", "note", {"identity": m.identity}),
        (script_key, blob.path, "file", file | {"values": values}),
        ("export to out/{day}.csv", blob.path, "file",
         file | {"destination": out, "values": values}),
        ("export to out/{day}.csv", f"latest:{out}", "note",
         {"note": {"rank": f"2025-03-{day:02}\t\t", "item": blob.path}}),
    ]  # fmt: skip


def with_format_1(site):
    site.loader(DAILY, STEPS, on_rewrite="replace")
    land_days(site, 3, 4)
    labels = {3: "day=2025-03-03 2aefa9e3", 4: "day=2025-03-04 4bd68c8c"}
    days = "FROM UNNEST([3, 4]) AS n"
    site.project.query(f"""
        CREATE TABLE t AS SELECT DATE(2025, 3, n) AS day, n,
            CONCAT('in/2025030', CAST(n AS STRING), '.csv') AS _source_file {days};
        CREATE TABLE m AS SELECT DATE(2025, 3, n) AS day, n,
            IF(n = 3, '{labels[3]}', '{labels[4]}') AS _source_run {days};
        CREATE TABLE book AS SELECT n {days}""")
    rows = [row for day, label in labels.items() for row in format_1_rows(site, day, label)]
    start = time.time_ns() // 1000
    values = (
        f"({target!r}, {item!r}, {kind!r}, 'done', 'f', '', 'earlier', 1,"
        f" TIMESTAMP_MICROS({start + at}), {json.dumps(detail)!r})"
        for at, (target, item, kind, detail) in enumerate(rows)
    )
    dataset = site.project.config.environment.state_dataset
    site.project.query(LEDGER.format(dataset=dataset, rows=", ".join(values)))
    return site


def format_of(site):
    dataset = site.project.config.environment.state_dataset
    return site.table(f"{dataset}.ledger").labels["bqfeed_format"]


def goes_on_rightly(site):
    assert site.run().results == [] and format_of(site) == "2"
    assert site.states() == {"f": "ok"}
    land_days(site, 3, n=30)
    assert done(site.run()) == ["t", "m", "", "out/2025-03-03.csv"]
    assert site.rows("SELECT n FROM m") == [(30,), (4,)]


def test_nothing_is_done_again_and_a_correction_takes_back_the_old_rows(site):
    with_format_1(site)
    assert site.states() == {"f": "ok"} and format_of(site) == "1"
    goes_on_rightly(site)


@pytest.mark.parametrize("point", POINTS)
def test_an_upgrade_that_is_cut_short_is_finished_by_the_next_run(local, point):
    with_format_1(local)
    with crashing(point):
        local.project.run()
    assert format_of(local) == "1"
    goes_on_rightly(local)


def test_a_rival_may_upgrade_and_work_meanwhile(cloud, monkeypatch):
    with_format_1(cloud)
    mark = LedgerTable.mark_upgraded

    def after_a_rival(table):
        land_days(cloud, 5)
        assert cloud.start("run").wait() == 0
        mark(table)

    with monkeypatch.context() as patch:
        patch.setattr(LedgerTable, "mark_upgraded", after_a_rival)
        assert cloud.run().results == []
    assert cloud.rows("SELECT n FROM book") == [(3,), (4,), (5,)]
    assert cloud.states() == {"f": "ok"}


def test_an_edit_after_the_upgrade_is_seen(local):
    with_format_1(local).run()
    edited = [*STEPS[:2], export("{day}", f"SELECT -n AS n {OF_DAY}")]
    local.loader(DAILY, edited, on_rewrite="replace")
    assert local.run().outdated == 1 and local.reports() == {"2025-03-04": ["-4"]}


@pytest.mark.parametrize("point", POINTS)
def test_a_change_log_with_values_comes_to_hold_only_their_order(site, point):
    site.loader(mode="merge", primary_key="id", sequence_by="v", ignore_null_updates=True)
    site.project.query("CREATE TABLE t AS SELECT 1 AS id, 5 AS v, 'Zelda' AS name, 'gold' AS plan")
    table, warehouse = site.table(), site.project.warehouse
    dataset = site.project.config.environment.state_dataset
    log = side_name(Ledger(warehouse, dataset), "changes", table.name, table.identity)
    memory = "('t', 'memory:t', 'note', 'done', '', '', '', 0, TIMESTAMP_MICROS(1), '{}')"
    site.project.query(LEDGER.format(dataset=dataset, rows=memory))
    site.project.query(f"""
        CREATE TABLE `{log}` (id INT64, v INT64, name STRING, plan STRING, _source_file STRING,
            _bqfeed_rank STRING, _bqfeed_commit INT64, _bqfeed_line INT64, _bqfeed_is_delete BOOL);
        INSERT `{log}` VALUES (1, 1, 'Zelda', 'free', 'a', 'a', 1, 1, FALSE),
            (1, 5, NULL, 'gold', 'a', 'a', 1, 2, FALSE),
            (2, 5, NULL, NULL, 'a', 'a', 1, 3, TRUE)""")
    with crashing(point, commit=2):
        site.project.run()
    site.run()
    assert "Zelda" not in beside(site)
    site.deliver("in/late.csv", "id,v,name,plan\n1,3,Zed,silver\n2,3,Bo,free\n")
    assert site.rows("SELECT * FROM t") == [(1, 5, "Zed", "gold")]
