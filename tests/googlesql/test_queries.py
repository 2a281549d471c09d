import datetime as dt
import math
from decimal import Decimal

import pytest

from bqfeed.errors import QueryError
from bqfeed.schema import Field


def test_columns_keep_their_case_and_have_bigquerys_names(db):
    sql = "SELECT 1, S.pageURL, 2 AS `My Col`, (3, 'a'), 4 AS a, 5 AS a FROM (SELECT 'u' pageUrl) s"
    fields = db.translator().describe(sql, {})
    assert [field.name for field in fields] == ["f0_", "pageURL", "My Col", "f1_", "a", "a"]
    assert fields[3].type_text == "STRUCT<_field_1 INT64, _field_2 STRING>"


@pytest.mark.parametrize(
    ("expression", "type"),
    [
        ("NULL", "INT64"),
        ("[]", "ARRAY<INT64>"),
        ("UPPER(NULL)", "STRING"),
        ("SPLIT(NULL)", "ARRAY<STRING>"),
        ("DATE_TRUNC(CURRENT_DATE, MONTH)", "DATE"),
        ("CURRENT_DATETIME('Asia/Tokyo')", "DATETIME"),
        ("NUMERIC '1' / 3", "NUMERIC"),
        ("JSON_QUERY_ARRAY(JSON '[]')", "ARRAY<JSON>"),
        ("TO_JSON(RAND())", "JSON"),
        ("(SELECT SUM(x) FROM UNNEST([1]) AS x)", "INT64"),
    ],
)
def test_result_types(db, expression, type):
    (field,) = db.translator().describe(f"SELECT {expression}", {})
    assert field.type_text == type


def test_a_query_of_structs_has_their_members_as_columns(db):
    assert db.rows("SELECT AS STRUCT 1 AS a, 2 AS b") == [(1, 2)]


@pytest.mark.parametrize(
    "value",
    [
        None,
        True,
        -(2**63),
        1e-300,
        math.inf,
        Decimal("-1.000000001"),
        "it's \\ \0 $0 <<x(y)>> '); DROP TABLE t; --",
        b"\0\xff'",
        dt.date(1, 1, 1),
        dt.time(1, 2, 3, 4),
        dt.datetime(2020, 1, 2, 3, 4, 5, 6),
        dt.datetime(2020, 1, 2, tzinfo=dt.timezone(dt.timedelta(hours=5))),
        ["a", None, "b"],
        [],
    ],
    ids=repr,
)
def test_a_parameter_comes_back_as_it_was_given(db, value):
    assert db.value("SELECT @Given", given=value, unused=object()) == value
    assert db.value("SELECT ANY_VALUE(x) FROM (SELECT IF(TRUE, @v, NULL) AS x)", v=value) == value


@pytest.mark.parametrize("text", ["$0 $1 $*", "<<sum($0)>>", "SELECT _c1", "'", "\\", "\0"])
def test_text_that_looks_like_a_template_stays_text(db, text):
    sql = """SELECT STRING_AGG(x, @t ORDER BY x), MAX(CONCAT(x, @t)), MAX(earlier),
                    (SELECT MAX(@t) FROM UNNEST([1, 2]))
             FROM (SELECT x, LAG(x, 5, @t) OVER (ORDER BY x) AS earlier
                   FROM UNNEST(['a', 'b']) AS x)"""
    assert db.rows(sql, t=text) == [(f"a{text}b", f"b{text}", text, text)]


def test_a_text_parameter_can_be_a_date(db):
    assert db.value("SELECT DATE '2020-01-02' > @day", day="2020-01-01") is True


def test_an_expression_over_given_columns(db):
    db.rows("CREATE FUNCTION twice(x INT64) AS (x * 2)")
    fields = [Field("Op", "STRING"), Field("n", "INT64")]
    sql = db.translator().expression("op = @op AND twice(N) > 3", fields, {"op": "D"})
    assert db.read(f"SELECT {sql} FROM (VALUES ('D', 2), ('D', 1)) t(op, n)") == [(True,), (False,)]
    with pytest.raises(QueryError, match='Closest match: "Op"'):
        db.translator().expression("opp = 'D'", fields, {})


def test_describe_writes_nothing(db):
    db.rows("CREATE TABLE t AS SELECT 1 AS a")
    script = "DECLARE n DEFAULT 2; CREATE TEMP FUNCTION f() AS (1.5); SELECT a + n AS b, f() FROM t"
    assert db.translator().describe(script, {}) == (Field("b", "INT64"), Field("f0_", "FLOAT64"))
    assert db.translator().describe("DELETE t WHERE TRUE; DROP TABLE t", {}) == ()
    assert db.rows("SELECT * FROM t") == [(1,)]


@pytest.mark.parametrize(
    ("sql", "location", "message"),
    [
        ("SELECT 1,\n  read_csv('/x')", "line 2, column 3", "The function read_csv is not"),
        ("SELECT * FROM read_text('x')", "line 1, column 15", "The table function read_text"),
        ("SELECT ST_AREA(NULL)", "line 1, column 8", "The function ST_AREA is not"),
        ("SELECT CAST(NULL AS RANGE<DATE>)", "line 1, column 21", "The type RANGE is not"),
        ("SELECT 1 FROM a TABLESAMPLE SYSTEM (1 PERCENT)", "line 1, column 17", "TABLESAMPLE"),
        ("SELECT ?", "line 1, column 8", "A positional parameter is not"),
        ("SELECT SAFE.RAND()", "line 1, column 8", "SAFE. on a function that is random"),
        ("CREATE MODEL m", "line 1, column 1", "CREATE MODEL is not"),
        ("EXPORT DATA OPTIONS () AS SELECT 1", "line 1, column 1", "EXPORT DATA is not"),
    ],
)
def test_what_is_not_known_to_match_is_refused_by_name(db, sql, location, message):
    error = db.failure(sql)
    assert (error.location, error.message[: len(message)]) == (location, message)
    assert "cloud environment" in error.hint


@pytest.mark.parametrize(
    ("sql", "text"),
    [
        ("SELECT nme FROM (SELECT 1 AS name)", 'column 8  Unrecognized name "nme".\n  Closest'),
        ("SELECT 1 * 'a'", "column 10  The operator * cannot take (INT64, STRING)."),
        ("SELECT 1 FROM", "column 14  Syntax error: expected a name but found the end"),
        (
            "SELECT 1::INT",
            'column 9  Syntax error: expected the end of the statement but found ":"',
        ),
        ("SELECT PARSE_DATE('%G-%V-%u', '2020-01-9')", "is not a DATE"),
        ("SELECT PARSE_DATE('%Y-%U', '2020-99')", "is not a DATE"),
        ("SELECT ERROR('')", "ERROR was called with no message."),
        ("SELECT INTERVAL '1-2' WEEK TO MONTH", "Bad INTERVAL value: 1-2"),
        ("SELECT 1 UNION ALL SELECT 2 ORDER BY 'a'", "no literal but a column's number"),
        pytest.param("SELECT " + "9" * 5000, "does not fit INT64", id="5,000 digits"),
        ("SELECT @day", "There is no parameter @day."),
        ("SELECT * FROM `/etc/x.csv`", "There is no table"),
        ("SELECT * FROM duckdb_settings", "There is no table"),
        ("ATTACH 'x.db'", "expected a statement"),
        ("SELECT " + "(" * 5000 + "1" + ")" * 5000, "nested too deeply"),
        ("SELECT CAST(x AS INT64) FROM UNNEST(['1.5']) AS x", "Bad INT64 value: 1.5"),
        ("SELECT 1 / x FROM UNNEST([0]) AS x", "Division by zero."),
        ("SELECT x + 1 FROM UNNEST([9223372036854775807]) AS x", "INT64 overflow"),
        ("SELECT PARSE_DATE('%b', x) FROM UNNEST(['no']) AS x", '"no" is not a DATE of the format'),
    ],
    ids=lambda text: text[:30],
)
def test_failures_speak_of_the_users_sql(db, sql, text):
    assert text in str(db.failure(sql))


def test_a_random_value_is_drawn_once(db):
    sql = """CREATE TEMP FUNCTION gap(x FLOAT64) AS (x - x);
             SELECT COUNTIF(gap(RAND()) != 0), COUNTIF(r != r), COUNT(DISTINCT r) > 1,
                    COUNTIF(WITH(u AS GENERATE_UUID(), u != u))
             FROM (SELECT RAND() AS r FROM UNNEST(GENERATE_ARRAY(1, 100)))"""
    assert db.rows(sql) == [(0, 0, True, 0)]


def test_nested_calls_do_not_multiply_the_sql(db):
    sql = "x"
    for _ in range(25):
        sql = f"SUBSTR(CAST(CAST({sql} AS FLOAT64) * 1.0 AS STRING), 1, 9)"
    select = db.translator().run(f"SELECT {sql} FROM UNNEST(['1.5']) AS x", {})
    assert len(select) < 100_000
    assert db.read(select) == [("1.5",)]


def test_an_endless_recursion_fails(db):
    sql = "WITH RECURSIVE r AS (SELECT 1 AS n UNION ALL SELECT n FROM r) SELECT COUNT(*) FROM r"
    assert "more than 500 rounds" in db.failure(sql).message


def test_a_long_union(db):
    union = " UNION ALL ".join(f"SELECT {n} AS n" for n in range(1200))
    assert db.value(f"SELECT COUNT(DISTINCT n) FROM ({union})") == 1200


def test_arrays_are_read_without_a_join(db):
    db.rows("CREATE TABLE t AS SELECT [STRUCT('k' AS key, [1, 2] AS items)] AS params")
    sql = """SELECT (SELECT key FROM UNNEST(params) WHERE key = 'k'), n, o,
                    (SELECT COUNT(*) FROM p.items), EXISTS (SELECT 1 FROM t.params)
             FROM t, UNNEST(params) AS p LEFT JOIN p.items AS n WITH OFFSET AS o ON n > 1"""
    select = db.translator().run(sql, {})
    assert "JOIN" not in db.engine.execute(f"EXPLAIN {select}")[0][1].upper()
    assert db.read(select) == [("k", 2, 1, 2, True)]


# The reference engine lacks these, so the answers follow BigQuery's documentation.
@pytest.mark.parametrize(
    ("sql", "expected"),
    [
        ("ARRAY(SELECT DISTINCT x FROM UNNEST([3, 1, 3, 2]) AS x)", [3, 1, 2]),
        ("[MAX_BY(x, -x), MIN_BY(x, -x)] FROM UNNEST([1, 2, NULL]) AS x", [1, 2]),
        ("APPROX_COUNT_DISTINCT(x) FROM UNNEST([1, 1, 2, NULL]) AS x", 2),
        ("APPROX_QUANTILES(x, 2) FROM UNNEST([1, 1, 1, 4, 5, 6, 7, 8, 9, NULL]) x", [1, 5, 9]),
        ("APPROX_QUANTILES(x, 2 RESPECT NULLS) FROM UNNEST([3, 4, NULL]) AS x", [None, 3, 4]),
        ("APPROX_TOP_COUNT(x, 1) FROM UNNEST(['a', NULL, NULL]) x", [{"value": None, "count": 2}]),
        ("APPROX_TOP_SUM(x > 2, x, 1) FROM UNNEST([1, 2, 4]) AS x", [{"value": True, "sum": 4}]),
        ("[CONTAINS_SUBSTR('a Ⅸ', 'ix'), CONTAINS_SUBSTR((1, ['b']), 'c')]", [True, False]),
        ("CONTAINS_SUBSTR(('a', NULL), 'c')", None),
        ("NORMALIZE_AND_CASEFOLD('ﬁ²', NFKC)", "fi2"),
        ("FROM_BASE32(TO_BASE32(b'abcde\\xff'))", b"abcde\xff"),
        ("FORMAT_TIME('%k|%l|%P|%-M', TIME '03:04:05')", " 3| 3|am|4"),
        ("FORMAT_DATE('%Y|%E4Y', DATE '0045-01-01')", "45|0045"),
        ("PARSE_DATE('%A %F', 'Wednesday 2020-01-01')", dt.date(2020, 1, 1)),
        ("PARSE_DATE('%G-%V-%u', '2020-53-7')", dt.date(2021, 1, 3)),
        ("TYPEOF([STRUCT(1.5 AS a)])", "ARRAY<STRUCT<a FLOAT64>>"),
    ],
)
def test_documented_answers(db, sql, expected):
    assert db.value(f"SELECT {sql}") == expected


def test_a_column_named_as_its_table_is_hidden_only_by_a_name_of_its_own(db):
    db.rows("CREATE TABLE stats.rain AS SELECT 40 AS rain")
    assert db.value("SELECT rain FROM `acme.stats.rain`") == 40
    assert db.value("SELECT rain FROM stats.rain") == {"rain": 40}


def test_a_doubled_apostrophe_is_no_escape(db):
    assert "\\'" in db.failure("SELECT 'O''Brien'").hint
    assert db.value("SELECT 'O' 'Brien'") == "OBrien"


def test_json_text_is_read_past_a_trailing_comma(db):
    text = '{"a": {"b": [1, ],}, "c": "x,}"}'
    assert db.value("SELECT JSON_VALUE(t, '$.c') FROM UNNEST([@text]) t", text=text) == "x,}"


def test_the_case_of_a_tables_name_counts(db):
    db.rows("CREATE TABLE Orders AS SELECT 1 AS id")
    assert 'Write "Orders"' in db.failure("SELECT ID FROM orders").hint
