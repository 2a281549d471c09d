from decimal import Decimal

import pytest

from bqfeed.embedded.catalog import STAGING_PREFIX
from bqfeed.schema import Partitioning, TableName

ORDERS = TableName("shop", "orders")


@pytest.fixture
def shop(db):
    db.rows("""
        CREATE TABLE shop.orders (id INT64 NOT NULL, state STRING DEFAULT 'new', total NUMERIC);
        INSERT shop.orders VALUES (1, 'paid', 1.5), (2, DEFAULT, NULL)""")
    return db


def orders(db):
    return db.rows("SELECT id, state FROM shop.orders ORDER BY id")


@pytest.mark.parametrize(
    "name", ["`my-project.shop.orders`", "my-project-1.shop.orders", "`p`.`shop`.orders"]
)
def test_the_project_in_a_name_is_ignored(shop, name):
    assert shop.value(f"SELECT MAX(orders.id) FROM {name}") == 2


def test_a_whole_name_qualifies_a_column(shop):
    assert shop.value("SELECT MAX(`p.shop.orders`.id) FROM `p.shop.orders`") == 2


def test_a_table_records_its_layout(db):
    db.rows("""CREATE TABLE shop.orders (id INT64, `at` TIMESTAMP, PRIMARY KEY (id) NOT ENFORCED)
               PARTITION BY TIMESTAMP_TRUNC(`at`, MONTH) CLUSTER BY id
               OPTIONS (description = 'x', labels = [('team', 'a')]);
               CREATE TABLE shop.copy LIKE shop.orders""")
    table, copy = map(db.catalog.table, (ORDERS, TableName("shop", "copy")))
    assert (table.partitioning, table.clustering) == (Partitioning("at", "MONTH"), ("id",))
    assert (table.labels, copy.partitioning) == ({"team": "a"}, table.partitioning)


def test_writing_keeps_the_identity_and_replacing_does_not(shop):
    before = shop.catalog.table(ORDERS)
    shop.rows("UPDATE shop.orders SET total = 2 WHERE id = 1")
    written = shop.catalog.table(ORDERS)
    assert written.identity == before.identity and written.modified > before.modified
    shop.rows("CREATE OR REPLACE TABLE shop.orders AS SELECT id + 1 AS id, state FROM shop.orders")
    assert shop.catalog.table(ORDERS).identity != before.identity
    assert orders(shop) == [(2, "paid"), (3, "new")]


@pytest.mark.parametrize(
    ("sql", "message"),
    [
        ("INSERT shop.orders (id) VALUES (3), (NULL)", 'The required column "id" cannot be NULL'),
        ("INSERT shop.orders (id) VALUES ('3')", "must be INT64, not STRING"),
        ("INSERT shop.orders (id) SELECT 1.0", "must be INT64, not FLOAT64"),
        ("INSERT shop.orders VALUES (3)", "1 values for 3 columns"),
        ("INSERT shop.orders (idd) VALUES (3)", 'no column "idd"'),
        ("UPDATE shop.orders SET id = 1", "must have a WHERE"),
        ("UPDATE shop.orders SET id = 1, ID = 2 WHERE TRUE", "set twice"),
        ("UPDATE shop.orders SET id = DIV(1, id - 2) WHERE TRUE", "Division by zero"),
        ("UPDATE shop.orders SET id = n FROM UNNEST([5, 6]) AS n WHERE id = 1", "at most one"),
        (
            "MERGE shop.orders USING UNNEST([1, 1]) AS n ON id = n WHEN MATCHED THEN DELETE",
            "at most one source row",
        ),
        ("CREATE TABLE shop.orders (a INT64)", "already exists"),
        ("CREATE OR REPLACE TABLE shop.orders AS SELECT 1 / 0 AS a", "Division by zero"),
        ("CREATE OR REPLACE TABLE shop.orders AS SELECT 1", "needs a name"),
        ("CREATE OR REPLACE TABLE shop.orders AS SELECT 1 AS a, 2 AS A", "more than one column"),
        ("CREATE OR REPLACE TABLE shop.orders (a STRING) PARTITION BY a", "cannot be partitioned"),
        ("CREATE OR REPLACE VIEW shop.orders AS SELECT 1 AS a", "already exists"),
        ("DROP VIEW shop.orders", "is not a view"),
        ("DROP SCHEMA shop", "not empty"),
        ("ALTER TABLE shop.orders ALTER COLUMN total SET DATA TYPE INT64", "cannot become"),
    ],
)
def test_a_statement_that_fails_changes_nothing(shop, sql, message):
    before = shop.catalog.table(ORDERS)
    assert message in shop.failure(sql).message
    assert (shop.catalog.table(ORDERS), orders(shop)) == (before, [(1, "paid"), (2, "new")])


def test_merge(shop):
    shop.rows("""
        INSERT shop.orders (id) VALUES (3), (4);
        MERGE INTO shop.orders AS t
        USING (SELECT * FROM UNNEST([STRUCT(1 AS id, 'gone' AS state), (2, 'sent'), (5, 'a')])) AS s
        ON t.id = s.id
        WHEN MATCHED AND s.state = 'gone' THEN DELETE
        WHEN MATCHED THEN UPDATE SET t.state = (SELECT UPPER(s.state))
        WHEN NOT MATCHED THEN INSERT (id, state) VALUES (id, state)
        WHEN NOT MATCHED BY SOURCE AND id IN (SELECT 3) THEN UPDATE SET state = 'old'""")
    assert orders(shop) == [(2, "SENT"), (3, "old"), (4, "new"), (5, "a")]


def test_merge_can_insert_whole_rows_that_repeat(shop):
    shop.rows("""MERGE shop.orders USING (SELECT a.* FROM shop.orders a, UNNEST([1, 2])) ON FALSE
                 WHEN NOT MATCHED THEN INSERT ROW WHEN NOT MATCHED BY SOURCE THEN DELETE""")
    assert orders(shop) == [(1, "paid"), (1, "paid"), (2, "new"), (2, "new")]


def test_update_and_delete_with_other_tables(shop):
    shop.rows("""
        CREATE TEMP TABLE news AS SELECT 1 AS id, 'sent' AS state;
        UPDATE shop.orders o SET state = n.state FROM news n WHERE o.id = n.id;
        DELETE shop.orders o WHERE NOT EXISTS (SELECT 1 FROM news WHERE id = o.id)""")
    assert orders(shop) == [(1, "sent")]
    assert shop.rows("TRUNCATE TABLE shop.orders; SELECT @@row_count") == [(1,)]


def test_nested_columns(db):
    db.rows("""CREATE TABLE t (s STRUCT<a INT64, b STRUCT<c DATE, d INT64>>, l ARRAY<INT64>);
               INSERT t VALUES (STRUCT(1 AS b, (NULL, 2) AS a), NULL);
               UPDATE t SET s.b.d = s.a + 5, t.s.a = 0 WHERE TRUE""")
    assert db.rows("SELECT s.a, s.b.d, ARRAY_LENGTH(l) FROM t") == [(0, 6, 0)]
    assert "NULL element" in db.failure("UPDATE t SET l = [NULL] WHERE TRUE").message
    assert "DEFAULT for a member" in db.failure("UPDATE t SET s.a = DEFAULT WHERE TRUE").message


def test_types_with_parameters(db):
    db.rows("CREATE TABLE t (n NUMERIC(4, 2), s STRING(2)); INSERT t VALUES (1.005, 'éé')")
    assert db.value("SELECT n / 3 FROM t") == Decimal("0.336666667")
    assert "overflow" in db.failure("INSERT t (n) VALUES (100)").message
    assert "too long" in db.failure("INSERT t (s) VALUES ('abc')").message


def test_alter_table(shop):
    identity = shop.catalog.table(ORDERS).identity
    shop.rows("""
        ALTER TABLE shop.orders ADD COLUMN tags ARRAY<STRING>, ADD COLUMN IF NOT EXISTS id INT64;
        ALTER TABLE shop.orders DROP COLUMN total, RENAME COLUMN state TO status;
        ALTER TABLE shop.orders ALTER COLUMN id SET DATA TYPE FLOAT64;
        ALTER TABLE shop.orders SET OPTIONS (labels = [('a', 'b')]);
        ALTER TABLE shop.orders RENAME TO sales""")
    table = shop.catalog.table(TableName("shop", "sales"))
    columns = [f"{field.name} {field.type_text}" for field in table.fields]
    assert columns == ["id FLOAT64", "status STRING", "tags ARRAY<STRING>"]
    assert (table.identity, table.labels) == (identity, {"a": "b"})


def test_staged_tables_are_invisible(db):
    db.engine.execute(f"CREATE TABLE {STAGING_PREFIX}1 AS SELECT 1 AS a")
    assert "There is no table" in db.failure(f"SELECT * FROM {STAGING_PREFIX}1").message
    assert "No table matches" in db.failure("SELECT * FROM `_*`").message


def test_views_and_functions_survive_in_the_file(connect, tmp_path):
    first = connect(tmp_path / "data.duckdb")
    first.rows("""CREATE TABLE t AS SELECT 'robert' AS name;
                  CREATE FUNCTION lib.code(s STRING) AS (SOUNDEX(INITCAP(s)));
                  CREATE VIEW other.v (code) AS SELECT lib.code(name) FROM t""")
    first.engine.close()
    second = connect(tmp_path / "data.duckdb")
    assert second.rows("INSERT t VALUES ('al'); SELECT code FROM other.v ORDER BY 1") == [
        ("A400",),
        ("R163",),
    ]
    assert second.catalog.table(TableName("other", "v")).kind == "VIEW"
    second.rows("DROP SCHEMA lib CASCADE")
    assert "In the view other.v: There is no function" in str(second.failure("FROM other.v"))


@pytest.mark.parametrize(
    "sql",
    [
        "CREATE VIEW v AS SELECT @p AS a",
        "DECLARE n DEFAULT 1; CREATE VIEW v AS SELECT n",
        "CREATE TEMP TABLE t (a INT64); CREATE VIEW v AS SELECT a FROM t",
        "CREATE TEMP FUNCTION f() AS (1); CREATE VIEW v AS SELECT f() AS a",
        "CREATE TEMP FUNCTION f() AS (1); CREATE FUNCTION g() AS (f())",
        "DECLARE n DEFAULT 1; CREATE FUNCTION g() AS (n)",
    ],
)
def test_what_lasts_cannot_use_what_does_not(db, sql):
    assert db.failure(sql, p=1).location


@pytest.fixture
def days(db):
    db.rows("""
        CREATE TABLE ga.events_20200101 AS SELECT 1 AS id, [STRUCT('a' AS k)] AS p, 0 AS dropped;
        CREATE TABLE ga.events_20200102 AS
            SELECT 'x' AS added, [STRUCT(5 AS v, 'b' AS k)] p, 2 id""")
    return db


def test_a_wildcard_has_the_newest_tables_columns(days):
    assert days.rows("SELECT *, e._table_suffix AS day FROM `p.ga.events_*` AS e ORDER BY id") == [
        (None, [{"v": None, "k": "a"}], 1, "20200101"),
        ("x", [{"v": 5, "k": "b"}], 2, "20200102"),
    ]


@pytest.mark.parametrize(
    ("condition", "read"),
    [
        ("_TABLE_SUFFIX = FORMAT_DATE('%Y%m%d', DATE_SUB('2020-01-03', INTERVAL 1 DAY))", [2]),
        ("k > '' AND (PARSE_DATE('%Y%m%d', _TABLE_SUFFIX) < '2020-01-02' AND TRUE)", [1]),
        ("_TABLE_SUFFIX BETWEEN '2021' AND '2022'", []),
        ("_TABLE_SUFFIX = '20200101' OR id = 2", [1, 2]),
    ],
)
def test_a_wildcard_reads_only_the_tables_that_the_filter_allows(days, condition, read):
    sql = f"SELECT id FROM ga.events_*, UNNEST(p) WHERE {condition} ORDER BY id"
    select = days.translator().run(sql, {})
    assert [day for day in (1, 2) if f'"events_2020010{day}"' in select] == read
    assert days.read(select) == [(day,) for day in read]


def test_a_wildcard_on_the_outer_side_of_a_join(days):
    sql = """SELECT n FROM UNNEST([1, 3]) AS n LEFT JOIN `ga.events_*` ON id = n
             WHERE _TABLE_SUFFIX IS NULL"""
    assert days.rows(sql) == [(3,)]


def test_a_wildcard_cannot_match_a_view(days):
    days.rows("CREATE VIEW ga.events_all AS SELECT 1 AS id")
    assert "matches the view" in days.failure("SELECT * FROM `ga.events_*`").message


def test_the_case_of_a_dataset_or_a_stored_function_counts(shop):
    assert 'Write "shop.orders"' in shop.failure("SELECT * FROM Shop.orders").hint
    shop.rows("CREATE FUNCTION shop.twice(n INT64) AS (2 * n)")
    assert shop.value("SELECT shop.twice(2)") == 4
    for name in "shop.Twice", "SHOP.twice":
        assert name in shop.failure(f"SELECT {name}(2)").message
