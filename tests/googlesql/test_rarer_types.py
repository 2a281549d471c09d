"""What the reference engine cannot judge: places, and the description of a dataset."""

import pytest


def test_a_point_has_coordinates_and_text(db):
    rows = db.rows("""
        SELECT p, ST_X(p), ST_Y(p), ST_ASTEXT(p), TO_JSON_STRING([p])
        FROM UNNEST([ST_GEOGPOINT(370, 52.4), ST_GEOGFROMTEXT('point (-1.5 2)')]) p""")
    assert rows == [
        ("POINT(10 52.4)", 10, 52.4, "POINT(10 52.4)", '["POINT(10 52.4)"]'),
        ("POINT(-1.5 2)", -1.5, 2, "POINT(-1.5 2)", '["POINT(-1.5 2)"]'),
    ]


def test_a_degree_of_the_equator_is_111_kilometres(db):
    ends = "ST_GEOGPOINT(179.5, 0), ST_GEOGPOINT(x, 0)"
    ((metres, near, far),) = db.rows(f"""
        SELECT ST_DISTANCE({ends}), ST_DWITHIN({ends}, 112e3), ST_DWITHIN({ends}, 111e3)
        FROM UNNEST([-179.5]) x""")
    assert (metres, near, far) == (pytest.approx(111195.101, abs=0.001), True, False)


@pytest.mark.parametrize(
    ("sql", "message"),
    [
        ("ST_GEOGPOINT(0, 91)", "latitude from -90 to 90"),
        ("ST_GEOGFROMTEXT('POINT(0 91)')", "Bad GEOGRAPHY value"),
        ("ST_GEOGFROMTEXT('Amsterdam')", "Bad GEOGRAPHY value"),
        ("ST_X(ST_GEOGFROMTEXT('LINESTRING(0 0, 1 1)'))", "only a point"),
        ("ST_DISTANCE(p, ST_GEOGFROMTEXT('LINESTRING(0 0, 1 1)'))", "only between points"),
        ("p = p", "cannot be compared"),
        ("COUNT(DISTINCT p)", "GEOGRAPHY"),
        ("DISTINCT p", "GEOGRAPHY"),
        ("MAX(p)", "no order"),
        ("CAST(p AS STRING)", "cannot be cast"),
    ],
)
def test_what_bigquery_would_not_do_with_a_place_fails(db, sql, message):
    assert message in str(db.failure(f"SELECT {sql} FROM UNNEST([ST_GEOGPOINT(1, 1)]) p"))


def test_a_number_column_can_become_bignumeric(db):
    db.rows("CREATE TABLE t AS SELECT -7 AS a, NUMERIC '0.5' AS b")
    for column in "ab":
        db.rows(f"ALTER TABLE t ALTER COLUMN {column} SET DATA TYPE BIGNUMERIC")
    assert db.rows("SELECT a, b, TYPEOF(a) FROM t") == [(-7, 0.5, "BIGNUMERIC")]


def test_a_dataset_describes_its_tables_and_columns(db):
    db.rows("""
        CREATE SCHEMA empty;
        CREATE TABLE shop.orders (id INT64 NOT NULL, day DATE, lines ARRAY<STRUCT<n BIGNUMERIC>>)
        PARTITION BY day CLUSTER BY id;
        CREATE VIEW shop.ids AS SELECT id FROM shop.orders""")
    tables = "SELECT table_catalog, table_name, table_type FROM {}.INFORMATION_SCHEMA.TABLES"
    assert db.rows(tables.format("acme.shop") + " ORDER BY 2") == [
        ("acme", "ids", "VIEW"),
        ("acme", "orders", "BASE TABLE"),
    ]
    assert db.rows(tables.format("empty")) == []
    assert "no dataset" in str(db.failure(tables.format("absent")))
    assert "cloud environment" in db.failure(tables.format("`region-eu`")).hint
    assert db.rows("""
        SELECT * EXCEPT (table_catalog, table_schema, table_name)
        FROM `shop.INFORMATION_SCHEMA.COLUMNS` WHERE table_name = 'orders' ORDER BY 2""") == [
        ("id", 1, "NO", "INT64", "NO", 1),
        ("day", 2, "YES", "DATE", "YES", None),
        ("lines", 3, "NO", "ARRAY<STRUCT<n BIGNUMERIC>>", "NO", None),
    ]
