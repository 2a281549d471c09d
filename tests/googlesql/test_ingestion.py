import datetime as dt

import pytest

from bqfeed.schema import TableName

MARCH_1 = dt.datetime(2025, 3, 1, tzinfo=dt.UTC)


@pytest.fixture
def events(db):
    db.rows("""
        CREATE TABLE events (id INT64) PARTITION BY _PARTITIONDATE;
        INSERT events (_PARTITIONTIME, id) VALUES ('2025-03-01', 1), ('2025-03-02', 2)""")
    return db


def test_rows_are_found_by_their_partition_which_a_star_leaves_out(events):
    assert events.rows("SELECT * FROM events WHERE _PARTITIONTIME = '2025-03-01'") == [(1,)]
    assert events.rows("SELECT e FROM events AS e WHERE e._partitiondate > '2025-03-01'") == [
        ({"id": 2},)
    ]
    assert events.value("SELECT MIN(_PARTITIONTIME) FROM events") == MARCH_1
    table = events.catalog.table(TableName("main", "events"))
    assert ([field.name for field in table.fields], table.partitioning) == (["id"], None)


@pytest.mark.parametrize(
    ("by", "unit"),
    [
        ("DATE(_PARTITIONTIME)", "DAY"),
        ("TIMESTAMP_TRUNC(_PARTITIONTIME, HOUR)", "HOUR"),
        ("DATE_TRUNC(_PARTITIONDATE, MONTH)", "MONTH"),
    ],
)
def test_a_new_row_is_in_the_present_partition(db, by, unit):
    now = f"TIMESTAMP_TRUNC(CURRENT_TIMESTAMP(), {unit})"
    before = db.value(f"SELECT {now}")
    db.rows(f"CREATE TABLE t (id INT64) PARTITION BY {by}; INSERT t (id) VALUES (1)")
    assert db.value("SELECT _PARTITIONTIME AS pt FROM t") in (before, db.value(f"SELECT {now}"))


def test_rows_are_moved_and_deleted_by_their_partition(events):
    events.rows("""
        UPDATE events SET _PARTITIONTIME = '2025-03-05' WHERE id = 1;
        DELETE events WHERE _PARTITIONDATE = '2025-03-02';
        ALTER TABLE events ADD COLUMN note STRING""")
    assert events.rows("SELECT *, _PARTITIONDATE AS day FROM events") == [
        (1, None, dt.date(2025, 3, 5))
    ]


def test_a_table_like_it_is_partitioned_so_and_a_query_of_it_is_not(events):
    events.rows("CREATE TABLE alike LIKE events; CREATE TABLE made AS SELECT * FROM events")
    assert events.value("SELECT COUNT(_PARTITIONTIME) FROM alike") == 0
    assert "partitioned by it" in events.failure("SELECT COUNT(_PARTITIONTIME) FROM made").message


@pytest.mark.parametrize(
    ("sql", "told"),
    [
        ("INSERT events (_PARTITIONTIME, id) VALUES ('2025-03-01 12:00:00', 3)", "whole day"),
        ("UPDATE events SET _PARTITIONTIME = '2025-03-01 12:00:00' WHERE TRUE", "whole day"),
        ("INSERT events (_PARTITIONDATE, id) VALUES ('2025-03-01', 3)", "cannot be set"),
        ("INSERT events VALUES (3)", "must name columns"),
        ("SELECT _PARTITIONTIME FROM events", "for itself"),
        ("SELECT _TABLE_SUFFIX FROM `main.ev*`", "for itself"),
        ("CREATE TABLE t (_partition_no INT64)", "for itself"),
        ("CREATE TABLE t PARTITION BY _PARTITIONDATE AS SELECT 1 AS id", "cannot be partitioned"),
        ("CREATE TABLE t COPY events", "not supported locally"),
    ],
)
def test_what_bigquery_would_not_take_fails(events, sql, told):
    assert told in events.failure(sql).message
    assert events.rows("SELECT id FROM events ORDER BY id") == [(1,), (2,)]
