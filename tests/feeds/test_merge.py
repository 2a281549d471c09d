"""Modes merge and history: the table depends on which changes arrived, never on when."""

import base64
import datetime as dt
from decimal import Decimal

import pytest
from writers import avro, jsonl

from bqfeed.schema import TableName

MERGE = {"mode": "merge", "primary_key": "id", "sequence_by": "seq", "delete_when": "op = 'D'"}


def changes(*lines):
    return "id,seq,op,v\n" + "".join(f"{line}\n" for line in lines)


def test_late_changes_neither_overwrite_nor_bring_back(site):
    site.loader(**MERGE)
    site.deliver("in/c.csv", changes("1,7,U,shipped", "2,4,D,", "3,1,D,"))
    site.deliver("in/a.csv", changes("1,5,I,packed", "2,3,I,new", "3,2,I,again"))
    assert site.rows("SELECT id, v FROM t") == [(1, "shipped"), (3, "again")]
    assert site.table().clustering == ("id",)


def test_ties_go_to_the_later_path_then_the_later_line(site):
    site.loader(**MERGE)
    site.deliver("in/10.csv", changes("1,1,U,ten early", "1,1,U,ten late"))
    site.deliver("in/9.csv", changes("1,1,U,nine"))
    assert site.rows("SELECT v FROM t") == [("ten late",)]


@pytest.mark.parametrize("mode", ["merge", "history"])
def test_columns_may_have_any_short_name(site, mode):
    site.loader(
        mode=mode,
        primary_key="t",
        sequence_by="s",
        delete_when="d = 1",
        ignore_null_updates=mode == "history",
        checks={"not_null": "r"},
    )
    site.deliver("in/a.csv", "t,s,c,d,k,l,m,n,r\n1,1,0,0,0,0,0,0,0\n")
    site.deliver("in/b.csv", "t,s,c,d,k,l,m,n,r\n1,2,5,0,0,0,0,0,0\n")
    assert site.rows("SELECT c FROM t WHERE s = 2") == [(5,)]


def test_composite_keys_and_sequences(site):
    site.loader(mode="merge", primary_key=["shop", "id"], sequence_by=["day", "n"])
    site.deliver("in/a.csv", "shop,id,day,n,v\nx,1,2025-03-05,1,new\ny,1,2025-03-04,1,old\n")
    site.deliver("in/b.csv", "shop,id,day,n,v\nx,1,2025-03-04,9,old\ny,1,2025-03-04,2,new\n")
    assert site.rows("SELECT shop, v FROM t") == [("x", "new"), ("y", "new")]


@pytest.mark.parametrize("line", [",2,U,x", "2,,U,x"])
def test_a_null_key_or_sequence_holds_the_file(local, line):
    local.loader(**MERGE)
    local.land("in/good.csv", changes("9,1,I,x"))
    assert "in/a.csv, line 3" in local.refuse("in/a.csv", changes("1,1,I,x", line))
    assert local.rows("SELECT id FROM t") == [(9,)]


def test_a_file_that_lacks_a_column_blanks_nothing(site):
    site.loader(**MERGE)
    site.deliver("in/1.csv", changes("1,1,I,kept", "2,1,I,gone"))
    site.deliver("in/2.csv", "id,seq,op\n2,2,D\n3,1,I\n")
    assert 'no column "v"' in site.refuse("in/3.csv", "id,seq,op\n1,2,U\n")
    site.loader(**MERGE, ignore_null_updates=True)
    site.run()
    assert site.rows("SELECT id, seq, v FROM t") == [(1, 2, "kept"), (3, 1, None)]


def test_a_table_loaded_by_other_means_is_taken_over(site):
    site.project.query(
        "CREATE TABLE t AS SELECT 1 AS id, 5 AS seq, 'mine' AS v UNION ALL SELECT 2, 5, 'mine'"
        " UNION ALL SELECT 3, 5, 'mine'"
    )
    site.loader(**MERGE, on_schema_change="ignore")
    site.deliver("in/b.csv", changes("1,4,U,older", "2,6,U,b", "3,6,D,"))
    site.deliver("in/a.csv", changes("2,6,U,a", "3,5,U,back"))
    assert site.rows("SELECT * FROM t") == [(1, 5, "mine"), (2, 6, "b")]


def test_dropping_the_table_voids_its_tombstones(site):
    site.loader(**MERGE)
    site.deliver("in/b.csv", changes("1,2,D,", "2,1,I,x"))
    site.remove("in/b.csv")
    site.project.query("DROP TABLE t")
    site.deliver("in/a.csv", changes("1,1,I,x"))
    assert site.rows("SELECT id FROM t") == [(1,)]


def test_a_late_change_splits_the_right_interval(site):
    site.loader(**MERGE | {"mode": "history"})
    site.deliver("in/a.csv", changes("1,10,I,a", "1,40,D,", "1,50,I,d"))
    site.deliver("in/b.csv", changes("1,20,U,b"))
    assert site.rows("SELECT v, valid_from, valid_to FROM t") == [
        ("a", 10, 20),
        ("b", 20, 40),
        ("d", 50, None),
    ]


def test_history_takes_over_versions_and_gaps(local):
    local.project.query(
        "CREATE TABLE t AS SELECT 1 AS id, 'a' AS v, 10 AS valid_from, 30 AS valid_to"
    )
    local.loader(**MERGE | {"mode": "history"})
    local.deliver("in/a.csv", changes("1,20,U,b"))
    assert local.rows("SELECT v, valid_from, valid_to FROM t") == [("a", 10, 20), ("b", 20, 30)]


def test_a_grown_file_takes_back_the_row_that_was_cut_short(local):
    local.loader(mode="history", primary_key="id", sequence_by="seq")
    local.deliver("in/a.csv", "id,seq\n1,10\n1,2")
    local.deliver("in/a.csv", "id,seq\n1,10\n1,20\n")
    assert local.rows("SELECT valid_from, valid_to FROM t") == [(10, 20), (20, None)]


def test_dms_files_need_only_ordinary_options(local):
    columns = {"op": "STRING", "id": "INT64", "v": "STRING"}
    local.loader(
        mode="merge", primary_key="id", delete_when="op = 'D'", header=False, columns=columns
    )
    local.deliver("in/20250304-120000000.csv", "U,1,new\nD,2,x\n")
    local.deliver("in/20250303-120000000.csv", "I,1,old\nI,2,x\n")
    assert local.rows("SELECT id, v FROM t") == [(1, "new")]


def debezium(op, lsn, before=None, after=None):
    return {"op": op, "before": before, "after": after, "source": {"lsn": lsn, "ts_ms": lsn * 1000}}


def test_debezium_in_any_order(site):
    site.loader(mode="merge", primary_key="id", envelope="debezium")
    unavailable = "__debezium_unavailable_value"
    site.deliver("in/a.jsonl", jsonl([
        debezium("u", 100, after={"id": 1, "n": 2, "body": unavailable}),
        debezium("u", 101, after={"id": 2, "n": 2, "body": None}),
        debezium("d", 102, before={"id": 3}),
        None,
        debezium("u", 103, before={"id": 4}, after={"id": 5, "n": 2, "body": "moved"}),
    ]))  # fmt: skip
    site.deliver(
        "in/b.jsonl",
        jsonl(debezium("r", 99, after={"id": id, "n": 1, "body": "long"}) for id in (1, 2, 3, 4)),
    )
    assert site.rows() == [(1, 2, "long"), (2, 2, None), (5, 2, "moved")]


def test_debezium_logical_types_and_history(local):
    names = {
        "day": "io.debezium.time.Date",
        "at": "io.debezium.time.MicroTimestamp",
        "cost": "org.apache.kafka.connect.data.Decimal",
    }
    fields = [
        {"field": field, "name": name, "parameters": {"scale": "2"}}
        for field, name in names.items()
    ]
    after = {
        "id": 1,
        "day": 1,
        "at": 5,
        "cost": base64.b64encode((-1234).to_bytes(2, signed=True)).decode(),
    }
    local.loader(mode="history", primary_key="id", envelope="debezium")
    local.deliver(
        "in/a.json",
        jsonl(
            [
                {
                    "schema": {"fields": [{"field": "after", "fields": fields}]},
                    "payload": debezium("c", 7, after=after),
                }
            ]
        ),
    )
    since = dt.datetime(1970, 1, 1, 0, 0, 7, tzinfo=dt.UTC)
    assert local.rows() == [
        (
            1,
            dt.date(1970, 1, 2),
            dt.datetime(1970, 1, 1, 0, 0, 0, 5),
            Decimal("-12.34"),
            since,
            None,
        )
    ]
    assert "line 1" in local.refuse("in/b.json", jsonl([{"id": 1}]))


def test_datastream_in_json_and_avro(site):
    def event(position, kind, id, v):
        keys = [1700000000000, "mysql-bin.000009", position]
        return {
            "source_timestamp": 1700000000000,
            "sort_keys": keys,
            "source_metadata": {"change_type": kind},
            "payload": {"id": id, "v": v},
        }

    def record(name, **fields):
        return {
            "type": "record",
            "name": name,
            "fields": [{"name": key, "type": type} for key, type in fields.items()],
        }

    fields = {
        "source_timestamp": {"type": "long", "logicalType": "timestamp-millis"},
        "sort_keys": {"type": "array", "items": ["string", "long"]},
        "source_metadata": record("Metadata", change_type="string"),
        "payload": record("Payload", id="long", v="string"),
    }
    site.loader(mode="merge", primary_key="id", envelope="datastream")
    site.deliver(
        "in/a.avro",
        avro(
            fields,
            [event(1000, "UPDATE-INSERT", 2, "moved"), event(1000, "UPDATE-DELETE", 1, "first")],
        ),
    )
    site.deliver(
        "in/b.jsonl", jsonl([event(999, "INSERT", 1, "first"), event(998, "DELETE", 2, "x")])
    )
    assert site.rows() == [(2, "moved")]


def test_batch_window_gathers_files_for_a_service_only(local):
    local.define(
        {
            "f": {
                "trigger": {"file": "in/*"},
                "batch_window": "5m",
                "steps": [{"load": {"table": "t", **MERGE}}],
            }
        }
    )
    local.land("in/a.csv", changes("1,1,I,x"))
    waiting = local.project.wake(paths=["in/a.csv"])
    assert waiting.results == []
    local.land("in/b.csv", changes("2,1,I,x"))
    local.now = waiting.wake_at
    assert [result.files for result in local.project.wake(paths=["in/b.csv"]).results] == [2]
    assert local.deliver("in/c.csv", changes("3,1,I,x")).results[0].files == 1


def test_large_merges_leave_no_heap_of_deleted_rows(local):
    local.loader(mode="merge", primary_key="id", sequence_by="seq")
    for seq in range(3):
        # Three rows in four, so that no stored block is deleted whole.
        ids = (n for n in range(260_000) if n % 4 or not seq)
        local.deliver(f"in/{seq}.csv", "id,seq\n" + "".join(f"{n},{seq}\n" for n in ids))
    warehouse = local.project.warehouse
    with warehouse.session():
        stored = warehouse.select(
            "SELECT estimated_size FROM duckdb_tables() WHERE table_name = 't'"
        )
    assert stored[0][0] < 400_000  # with no repacking, 455,000


LOGGED = [
    MERGE | {"ignore_null_updates": True},
    MERGE | {"mode": "history", "ignore_null_updates": True},
]


def beside(site):
    """All that bqfeed keeps beside the tables, as text."""
    warehouse, dataset = site.project.warehouse, site.project.config.environment.state_dataset
    with warehouse.session():
        tables = warehouse.tables(warehouse.locate(TableName(dataset, "")))
        return str(
            [warehouse.select(f"SELECT * FROM {warehouse.dialect.table(t.name)}") for t in tables]
        )


@pytest.mark.parametrize("options", LOGGED, ids=lambda options: options["mode"])
def test_the_table_is_the_truth(site, options):
    site.loader(**options)
    site.deliver("in/a.csv", changes("1,1,I,Lodnon", "1,3,U,", "2,2,I,Zelda", "3,1,I,"))
    assert "Zelda" not in beside(site) and "Lodnon" not in beside(site)
    site.project.query("""
        UPDATE t SET v = 'London' WHERE id = 1; UPDATE t SET v = 'mine' WHERE id = 3;
        DELETE FROM t WHERE id = 2""")
    site.deliver("in/b.csv", changes("1,2,U,", "1,4,U,", "2,3,U,", "3,2,U,"))
    assert site.rows("SELECT DISTINCT id, v FROM t") == [(1, "London"), (2, None), (3, "mine")]


@pytest.mark.parametrize("mode", ["merge", "history"])
def test_a_change_may_give_one_member_of_a_struct(site, mode):
    site.loader(mode=mode, primary_key="id", sequence_by="n", ignore_null_updates=True)
    for n, home in ((3, {"city": "Berne"}), (1, {"city": "Bern", "zip": "A"}), (2, {"zip": "B"})):
        site.deliver(f"in/{n}.jsonl", jsonl([{"id": 1, "n": n, "home": home}, {"id": 2, "n": n}]))
    assert site.rows("SELECT home FROM t WHERE n = 3") == [
        (None,),
        ({"city": "Berne", "zip": "B"},),
    ]


def test_a_table_that_is_made_anew_from_its_rows_is_the_same_table(site):
    site.loader(**MERGE)
    site.land("in/a.csv", changes("1,1,I,x", "2,1,I,x"))
    site.deliver("in/b.csv", changes("1,3,D,"))
    site.remove("in/b.csv")
    site.project.query("CREATE OR REPLACE TABLE t AS SELECT * FROM t")
    assert site.run().results == []
    site.deliver("in/c.csv", changes("1,2,U,late", "2,2,U,y"))
    assert site.rows("SELECT id, v FROM t") == [(2, "y")] and site.run().results == []


def test_a_merge_does_not_destroy_versions_and_a_dropped_table_leaves_nothing(site):
    site.loader(**MERGE | {"mode": "history"})
    site.deliver("in/a.csv", changes("7654321,1,I,x", "7654321,2,U,y", "1,1,I,x", "9999999,1,I,x"))
    site.loader(**MERGE, ignore_null_updates=True)
    assert "would destroy" in site.refuse("in/b.csv", changes("7654321,3,U,z"))
    for path in ("in/a.csv", "in/b.csv"):
        site.remove(path)
    site.project.query("DROP TABLE t")
    assert site.run().ok and "7654321" not in beside(site)


def test_versions_of_one_moment_that_come_again(site):
    def event(lsn):
        return debezium("u", lsn, after={"id": 1, "n": lsn}) | {"source": {"lsn": lsn, "ts_ms": 5}}

    site.loader(mode="history", primary_key="id", envelope="debezium")
    for name, positions in enumerate([(5, 1, 3, 4), (3,), (2, 1), (4, 6)]):
        site.deliver(f"in/{name}.jsonl", jsonl(map(event, positions)))
    assert site.rows("SELECT n, valid_to IS NULL FROM t") == [(n, n == 6) for n in range(1, 7)]


@pytest.mark.parametrize("keys", [{"sequence_by": "at"}, {}])
@pytest.mark.parametrize("op", ["D", "U"])
def test_a_large_first_file_may_delete(site, monkeypatch, keys, op):
    monkeypatch.setattr("bqfeed.steps.load.file_writing._WORTH_A_SECOND_READING", 0)
    site.loader(
        "in/{day:%Y%m%d}.csv", mode="merge", primary_key="id", delete_when="op = 'D'", **keys
    )
    site.deliver("in/20250302.csv", f"id,at,op\n1,5,{op}\n2,5,U\n")
    site.deliver("in/20250301.csv", "id,at,op\n1,4,I\n2,4,I\n3,4,I\n")
    assert site.rows("SELECT id, op FROM t") == [*[(1, "U")] * (op == "U"), (2, "U"), (3, "I")]


@pytest.mark.parametrize("keys", [{"sequence_by": "at"}, {}, {"snapshot": True}])
@pytest.mark.parametrize("repeat", ["", "1,5,last\n"])
def test_a_large_first_batch_ends_as_a_small_one_would(site, monkeypatch, keys, repeat):
    monkeypatch.setattr("bqfeed.steps.load.file_writing._WORTH_A_SECOND_READING", 0)
    site.loader("in/{day:%Y%m%d}.csv", mode="merge", primary_key="id", **keys)
    site.deliver("in/20250302.csv", f"id,at,state\n1,5,first\n2,5,first\n{repeat}")
    site.deliver("in/20250301.csv", "id,at,state\n1,5,late\n2,5,late\n")
    assert site.rows("SELECT id, state FROM t") == [
        (1, "last" if repeat else "first"),
        (2, "first"),
    ]
