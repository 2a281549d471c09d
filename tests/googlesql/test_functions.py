"""The user's own functions."""

import datetime as dt
import math
from decimal import Decimal

import pytest

from bqfeed.googlesql import javascript


@pytest.mark.parametrize(
    ("definition", "call", "result"),
    [
        ("f(x FLOAT64) AS (x / 2)", "f(1)", 0.5),
        ("f(x INT64) RETURNS NUMERIC AS (x)", "f(1)", Decimal(1)),
        ("f(a INT64, b INT64) AS (a - b)", "f(b => 1, a => 3)", 2),
        (
            "f(a ANY TYPE) AS (a[OFFSET(ARRAY_LENGTH(a) - 1)])",
            "(f([1, 2]), f(['a'])) = (2, 'a')",
            True,
        ),
        (
            "f(s STRUCT<a INT64, b DATE>) AS (s.b + s.a)",
            "f((1, '2020-01-01'))",
            dt.date(2020, 1, 2),
        ),
        ("f(x ANY TYPE) AS (FORMAT('%T', x))", "f(DATE '2020-01-01')", 'DATE "2020-01-01"'),
        ("f(a ARRAY<STRUCT<x FLOAT64, y DATE>>) AS (a[0].x)", "f([(1, '2020-01-01')])", 1.0),
        ("f(x INT64) AS (DIV(1, x))", "SAFE.f(0)", None),
        ("f(x INT64) AS (x + 1)", "f(f(SUM(x))) FROM UNNEST([1, 2]) AS x", 5),
        (
            "f(x INT64) AS ((SELECT MAX(y) FROM UNNEST([x, 3]) y))",
            "f(y) FROM UNNEST([5]) y GROUP BY f(y)",
            5,
        ),
        (
            "f(a ANY TYPE) AS ((SELECT x FROM UNNEST(a) x GROUP BY x ORDER BY -COUNT(*) LIMIT 1))",
            "ARRAY(SELECT f([n, 2, n]) + f(ones) FROM UNNEST([7]) n) FROM (SELECT [1] AS ones)",
            [8],
        ),
        (
            "f(a ANY TYPE) AS ((WITH s AS (SELECT x FROM UNNEST(a) AS x) SELECT AVG(x) FROM s))",
            "f(ARRAY_AGG(x)) FROM UNNEST([1, 2]) AS x",
            1.5,
        ),
    ],
)
def test_sql_functions(db, definition, call, result):
    assert db.value(f"CREATE TEMP FUNCTION {definition}; SELECT {call}") == result


def test_a_persistent_function_sees_its_helpers_latest_form(db):
    db.rows("""CREATE FUNCTION lib.inner_(x ANY TYPE) AS (x + 1);
               CREATE FUNCTION `p.lib.outer_`(x INT64) AS (p.lib.inner_(x) * 2);
               CREATE FUNCTION IF NOT EXISTS lib.outer_() AS (0);
               CREATE OR REPLACE FUNCTION lib.inner_(x ANY TYPE) AS (x + 2)""")
    assert db.value("SELECT `p`.lib.outer_(1)") == 6
    assert "no function" in db.failure("DROP FUNCTION lib.outer_; SELECT lib.outer_(1)").message


def test_a_table_function(db):
    db.rows("""CREATE TABLE FUNCTION lib.upto(n INT64) RETURNS TABLE<x FLOAT64>
               AS SELECT x, 0 AS other FROM UNNEST(GENERATE_ARRAY(1, n)) AS x""")
    assert db.rows("SELECT * FROM lib.upto(1 + 1) ORDER BY x") == [(1.0,), (2.0,)]


@pytest.mark.parametrize(
    ("script", "text"),
    [
        ("CREATE FUNCTION f(x INT64) AS (y)", 'column 32  Unrecognized name "y"'),
        ("CREATE FUNCTION f() RETURNS INT64 AS ('a')", "must be INT64"),
        (
            "CREATE FUNCTION f(x ANY TYPE) AS (x + 1);\nSELECT f('a')",
            "line 2, column 8  In main.f:",
        ),
        ("CREATE FUNCTION f(x ANY TYPE) AS (f(x)); SELECT f(1)", "refers to itself"),
        ("CREATE FUNCTION f(x INT64) AS (x); SELECT f(1, 2)", "takes (x INT64)"),
        ("CREATE FUNCTION f(x INT64) AS (x); SELECT f(1.5)", "must be INT64"),
        ("CREATE FUNCTION f() AS (1); CREATE FUNCTION f() AS (2)", "already exists"),
    ],
)
def test_faults_in_sql_functions(db, script, text):
    assert text in str(db.failure(script))


def js(signature, body, call, options=""):
    return (
        f'CREATE TEMP FUNCTION f{signature} LANGUAGE js {options} AS r"""{body}"""; SELECT {call}'
    )


@pytest.mark.parametrize(
    ("type", "argument", "seen"),
    [
        ("INT64", "9223372036854775807", "string 9223372036854775807"),
        ("FLOAT64", "CAST('-inf' AS FLOAT64)", "number -Infinity"),
        ("NUMERIC", "10", "number 10"),
        ("NUMERIC", "1.50", "string 1.5"),
        ("BOOL", "FALSE", "boolean false"),
        ("BYTES", "b'a'", "string YQ=="),
        ("STRING", "NULL", "object null"),
        ("DATE", "'1970-01-02'", "object 86400000"),
        ("TIMESTAMP", "'1970-01-01 00:00:01.5'", "object 1500"),
        ("JSON", "JSON '[1]'", "object 1"),
    ],
)
def test_how_arguments_reach_javascript(db, type, argument, seen):
    body = "return `${typeof x} ${x instanceof Date ? +x : x}`"
    assert db.value(js(f"(x {type}) RETURNS STRING", body, f"f({argument})")) == seen


@pytest.mark.parametrize(
    ("type", "body", "result"),
    [
        ("INT64", "return '9223372036854775807'", 2**63 - 1),
        ("INT64", "return 2n ** 40n", 2**40),
        ("INT64", "return 2.5", 3),
        ("FLOAT64", "return 1 / 0", math.inf),
        ("NUMERIC", "return 0.25", Decimal("0.25")),
        ("STRING", "return 'a\\n\"é😀'", 'a\n"é😀'),
        ("STRING", "return 'null'", "null"),
        ("STRING", "", None),
        ("BOOL", "return null", None),
        ("BYTES", "return 'YQ=='", b"a"),
        ("DATE", "return new Date(86400000)", dt.date(1970, 1, 2)),
        ("TIMESTAMP", "return new Date(1)", dt.datetime(1970, 1, 1, 0, 0, 0, 1000, dt.UTC)),
        ("JSON", "return {a: [1]}", '{"a":[1]}'),
        ("JSON", "return () => 1", None),
        ("ARRAY<FLOAT64>", "return new Float64Array([1.5])", [1.5]),
        ("STRUCT<__proto__ BOOL>", "return {['__proto__']: 1}", {"__proto__": True}),
        ("ARRAY<STRUCT<a INT64, b ARRAY<STRING>>>", "return [{a: 1, c: 2}]", [{"a": 1, "b": None}]),
        ("STRING", "return Promise.resolve('later')", "later"),
        (
            "STRING",
            "return [typeof require, typeof fetch, typeof process] + ''",
            "undefined," * 2 + "undefined",
        ),
    ],
)
def test_how_results_leave_javascript(db, type, body, result):
    assert db.value(js(f"() RETURNS {type}", body, "f()")) == result


def test_nested_values_there_and_back_in_many_batches(db):
    type = "ARRAY<STRUCT<n INT64, s STRUCT<t STRING, f FLOAT64>>>"
    call = """COUNTIF(f([(n, (CAST(n AS STRING), n / 3))])[0] = (n, (CAST(n AS STRING), n / 3)))
              FROM UNNEST(GENERATE_ARRAY(1, 5000)) AS n"""
    assert db.value(js(f"(x {type}) RETURNS {type}", "return x", call)) == 5000


def test_a_random_function_is_called_for_each_row(db):
    call = "COUNT(DISTINCT f()) FROM UNNEST([1, 2, 3])"
    assert db.value(js("() RETURNS FLOAT64", "return Math.random()", call)) == 3


def test_a_library_is_read_from_the_project(db):
    (db.folder / "lib").mkdir()
    (db.folder / "lib/shout.js").write_text("function shout(s) { return s + '!' } // end")
    call = "(s STRING) RETURNS STRING", "return shout(s)", "f('a')"
    assert db.value(js(*call, "OPTIONS (library = ['gs://bucket/lib/shout.js'])")) == "a!"
    for missing in "lib/none.js", "../shout.js":
        assert (
            "no JavaScript library"
            in db.failure(js(*call, f"OPTIONS (library = '{missing}')")).message
        )


@pytest.mark.parametrize(
    ("body", "text"),
    [
        ("throw new Error('boom')", "The JavaScript function f failed: Error: boom"),
        ("return (", "The JavaScript function f failed: SyntaxError"),
        ("return 'abc'", "the result abc is not of type INT64"),
        ("return new Promise(() => {})", "never settled"),
        ("while (true) {}", "The JavaScript function f failed: it ran for more than"),
        ("const a = []; while (true) a.push(new Array(1e5).fill(1))", "it needed more than 32 MB"),
        ("return new Uint8Array(2 ** 30).length", "more memory than is allowed"),
    ],
)
def test_failures_name_the_function(db, body, text, monkeypatch):
    monkeypatch.setattr(javascript, "MEMORY", 32 << 20)
    if "ran for" in text:
        monkeypatch.setattr(javascript, "SECONDS", 0.5)
    assert text in db.failure(js("() RETURNS INT64", body, "f()")).message
