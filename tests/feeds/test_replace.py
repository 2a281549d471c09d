"""Modes replace, replace_partitions and external."""

import datetime as dt

import pytest
from msgspec.structs import replace
from sites import outcomes
from writers import jsonl, parquet


def test_the_table_follows_its_file_even_back_to_earlier_content(site):
    site.loader("in/stock.csv", mode="replace")
    for qty in (4, 5, 4):
        site.deliver("in/stock.csv", f"id,qty\n1,{qty}\n")
        assert site.rows("SELECT * FROM t") == [(1, qty)]


def test_rows_that_are_being_replaced_do_not_stand_in_the_way_of_a_new_type(site):
    site.loader("in/*", mode="replace", files="latest")
    site.deliver("in/a.csv", "id,qty\n1,some\n2,many\n3,few\n")
    site.loader("in/*", mode="replace", files="latest", columns={"qty": "INT64"})
    assert "allow_shrink" in site.refuse("in/b.csv", "id,qty\n1,5\n")
    assert site.rows("SELECT qty FROM t") == [("few",), ("many",), ("some",)]
    site.land("in/c.csv", "id,qty\n1,5\n2,60\n")
    site.project.run()
    assert site.rows("SELECT id, qty FROM t") == [(1, 5), (2, 60)]


@pytest.mark.parametrize("content", ["id\n", "id\n1\n"])
def test_a_shrunken_file_needs_allow_shrink(site, content):
    site.loader("in/a.csv", mode="replace")
    site.deliver("in/a.csv", "id\n1\n2\n3\n")
    assert "allow_shrink" in site.refuse("in/a.csv", content)
    assert len(site.rows("SELECT * FROM t")) == 3
    site.loader("in/a.csv", mode="replace", allow_shrink=True)
    site.run()
    assert len(site.rows("SELECT * FROM t")) == content.count("\n") - 1


@pytest.mark.parametrize("catalogue", [{"rows": 900}, {"rows": 0, "is_streamed": True}])
def test_a_shrink_is_judged_by_the_rows_that_are_there(site, monkeypatch, catalogue):
    site.loader("in/a.csv", mode="replace")
    site.deliver("in/a.csv", "id\n1\n2\n3\n")
    warehouse = type(site.project.warehouse)
    truth = warehouse.table

    def misreported(self, name):
        table = truth(self, name)
        return replace(table, **catalogue) if name.table == "t" else table

    monkeypatch.setattr(warehouse, "table", misreported)
    site.deliver("in/a.csv", "id\n4\n5\n6\n")
    assert "replace the 3 rows" in site.refuse("in/a.csv", "id\n7\n")


def test_json_with_no_records_is_a_shrink_too(local):
    local.loader("in/a.json", mode="replace")
    local.deliver("in/a.json", '[{"id": 1}]')
    assert "allow_shrink" in local.refuse("in/a.json", "[]")
    local.loader("in/a.json", mode="replace", allow_shrink=True)
    local.run()
    assert local.rows("SELECT * FROM t") == []


def test_only_the_greatest_path_counts_whenever_it_comes(site):
    site.loader(mode="replace", files="latest")
    site.land("in/v2.csv", "v\n2\n")
    assert outcomes(site.deliver("in/v10.csv", "v\n10\n")) == [
        ("load", "done"),
        ("load", "superseded"),
    ]
    assert outcomes(site.deliver("in/v9.csv", "v\n9\n")) == [("load", "superseded")]
    assert site.rows("SELECT * FROM t") == [(10,)]


def test_dates_count_before_paths(local):
    local.loader("in/{day:%m-%d-%Y}.csv", mode="replace")
    local.deliver("in/01-02-2025.csv", "v\n2025\n")
    local.deliver("in/12-31-2024.csv", "v\n2024\n")
    assert local.rows("SELECT * FROM t") == [(2025,)]


def test_when_the_latest_file_is_held_the_one_before_it_loads(local):
    local.loader(mode="replace", files="latest")
    local.land("in/1.csv", "v\n1\n")
    local.refuse("in/2.csv", "v\n2,2\n")
    assert local.rows("SELECT * FROM t") == [(1,)]
    assert local.deliver("in/3.csv", "v\n3\n").waiting == 0


def test_another_pattern_takes_the_table_over(local):
    for name in ("z", "a", "z"):
        local.loader(f"in/{name}.csv", mode="replace")
        local.deliver(f"in/{name}.csv", f"v\n{name}\n")
        assert local.rows("SELECT * FROM t") == [(name,)]


def test_a_marker_makes_its_folder_one_delivery(site, monkeypatch):
    monkeypatch.setattr("bqfeed.pending.arrivals._MARKER_LEEWAY", 0)
    load = {"from": "in/{day:%Y%m%d}/*", "table": "t", "mode": "replace", "files": "all"}
    site.define({"f": {"trigger": {"file": "in/{day:%Y%m%d}/_SUCCESS"}, "steps": [{"load": load}]}})
    site.deliver("in/20250301/part-1.csv", "id\n1\n")
    assert site.table() is None
    site.deliver("in/20250301/_SUCCESS", "")
    site.land("in/20250302/part-1.csv", "id\n2\n")
    site.land("in/20250302/part-2.csv", "id\n3,3\n")
    assert "It waits for in/20250302/part-2.csv" in site.refuse("in/20250302/_SUCCESS", "")
    assert site.rows("SELECT * FROM t") == [(1,)]
    site.deliver("in/20250302/part-2.csv", "id\n3\n")
    assert site.rows("SELECT * FROM t") == [(2,), (3,)]


def test_an_event_for_one_part_loads_the_whole_delivery(local):
    local.loader(mode="replace", files="all")
    local.deliver("in/1.csv", "id\n1\n")
    local.land("in/2.csv", "id\n2\n")
    assert local.project.wake(paths=["in/2.csv"]).ok
    assert local.rows("SELECT * FROM t") == [(1,), (2,)]


@pytest.mark.parametrize(
    "options",
    [
        {"mode": "append"},
        {"mode": "replace"},
        {"mode": "replace_partitions", "partition_by": "day"},
        {"mode": "merge", "primary_key": "id"},
        {"mode": "merge", "primary_key": "id", "ignore_null_updates": True},
    ],
    ids=lambda options: " ".join(options) + options["mode"],
)
def test_a_table_that_the_user_made_keeps_its_layout(site, options):
    site.project.query("""
        CREATE TABLE t (id INT64 NOT NULL, day DATE, note STRING) PARTITION BY day CLUSTER BY id
        OPTIONS (description = 'Mine')""")
    before = site.table()
    site.loader("in/a.csv", **options)
    site.deliver("in/a.csv", "day,id\n2025-03-04,1\n")
    after = site.table()
    assert site.rows("SELECT * FROM t") == [(1, dt.date(2025, 3, 4), None)]
    assert (after.identity, after.fields, after.partitioning, after.clustering) == (
        before.identity,
        before.fields,
        before.partitioning,
        ("id",),
    )
    if site.is_cloud:
        assert site.bigquery.get_table(str(after.name)).description == "Mine"


def test_partitions_are_swapped_whole_and_never_by_an_older_delivery(site):
    site.loader(mode="replace_partitions", partition_by="DATE_TRUNC(day, MONTH)", files="latest")
    site.deliver("in/1.csv", "day,v\n2025-01-05,1\n2025-02-05,1\n2025-02-06,1\n,1\n")
    site.land("in/4.csv", "day,v\n2025-02-20,4\n")
    site.deliver("in/3.csv", "day,v\n2025-02-10,3\n,3\n")
    site.deliver("in/2.csv", "day,v\n2025-02-07,2\n2025-03-01,2\n,2\n")
    assert site.rows("SELECT EXTRACT(MONTH FROM day), v FROM t") == [
        (1, 1),
        (2, 4),
        (3, 2),
        (None, 3),
    ]


def test_parts_with_the_same_variables_fill_a_partition_together(local):
    local.loader(
        "in/{day:%Y%m%d}_*.csv", mode="replace_partitions", partition_by="day", path_columns="day"
    )
    local.deliver("in/20250304_a.csv", "v\n1\n")
    local.deliver("in/20250304_b.csv", "v\n2\n")
    local.deliver("in/20250304_a.csv", "v\n3\n")
    assert local.rows("SELECT v FROM t") == [(2,), (3,)]


@pytest.mark.parametrize(
    ("extension", "write"),
    [
        ("csv", lambda id: f"id;zip\n{id};007\n"),
        ("jsonl", lambda id: jsonl([{"id": id, "zip": "007"}])),
        ("parquet", lambda id: parquet({"id": [id], "zip": ["007"]})),
    ],
)
def test_an_external_table_reads_the_files_in_place(site, extension, write):
    site.loader(f"in/*.{extension}", mode="external")
    site.deliver(f"in/1.{extension}", write(1))
    site.deliver(f"in/2.{extension}", write(2))
    assert site.run().results == []
    site.land(f"in/3.{extension}", write(3))
    assert (site.table().kind, site.types()) == ("EXTERNAL", {"id": "INT64", "zip": "STRING"})
    if site.is_cloud:  # the emulator's external tables give no rows
        config = site.bigquery.get_table(str(site.table().name)).external_data_configuration
        assert config.source_uris == [f"gs://{site.bucket}/{site.prefix}/in/*.{extension}"]
    else:
        assert site.rows("SELECT * FROM t") == [(1, "007"), (2, "007"), (3, "007")]


def test_an_external_table_refuses_columns_that_have_moved(local):
    local.loader(mode="external")
    local.land("in/1.csv", "a,b\n1,2\n")
    assert "one format and layout" in local.refuse("in/2.csv", "b,a\n1,2\n")
