import pytest


@pytest.mark.parametrize(
    ("script", "result"),
    [
        ("DECLARE a, b INT64 DEFAULT 2; SET a = a * b; SELECT a + b", 6),
        ("DECLARE d DATE DEFAULT '2020-01-01'; SELECT EXTRACT(YEAR FROM d)", 2020),
        (
            "DECLARE a INT64; DECLARE b STRING; SET (a, b) = (SELECT AS STRUCT 1, 'x'); SELECT b",
            "x",
        ),
        ("DECLARE a DEFAULT 1; DECLARE b DEFAULT 2; SET (a, b) = (b, a); SELECT [a, b]", [2, 1]),
        ("DECLARE l DEFAULT (SELECT ARRAY_AGG(STRUCT(1 AS x)) FROM UNNEST([1])); SELECT l[0].x", 1),
        ("DECLARE r DEFAULT RAND(); SELECT r = r", True),
        ("DECLARE x DEFAULT 1; SELECT x FROM (SELECT 2 AS x)", 2),
        ("DECLARE n DEFAULT 1; SELECT 7 FROM UNNEST([1, 2]) LIMIT n", 7),
        ("IF 1 > 2 THEN SELECT 1; ELSEIF NULL THEN SELECT 2; ELSE SELECT 3; END IF", 3),
        ("CASE 2 WHEN 1 THEN SELECT 'a'; WHEN 2 THEN SELECT 'b'; END CASE", "b"),
        ("DECLARE n DEFAULT 0; WHILE n < 5 DO SET n = n + 2; END WHILE; SELECT n", 6),
        ("DECLARE n DEFAULT 9; REPEAT SET n = n + 1; UNTIL n > 0 END REPEAT; SELECT n", 10),
        (
            """DECLARE s DEFAULT '';
               FOR r IN (SELECT x FROM UNNEST(['d', 'c', 'b', 'a']) AS x ORDER BY x) DO
                 IF r.x = 'b' THEN CONTINUE; ELSEIF r.x = 'd' THEN BREAK; END IF;
                 SET s = s || r.x;
               END FOR;
               SELECT s""",
            "ac",
        ),
        ("SELECT 1; LOOP RETURN; END LOOP; SELECT 2", 1),
        ("BEGIN DECLARE a DEFAULT 1; END; BEGIN DECLARE a DEFAULT 2; SELECT a; END", 2),
        (
            "BEGIN SELECT 1 / 0; EXCEPTION WHEN ERROR THEN SELECT @@error.message; END",
            "Division by zero.",
        ),
        ("EXECUTE IMMEDIATE FORMAT('SELECT @a + %d', 2) USING 1 AS a", 3),
        ("DECLARE n INT64; EXECUTE IMMEDIATE 'SELECT 4' INTO n; SELECT n", 4),
        (
            """CREATE TEMP TABLE t AS SELECT 1 AS a;
               CREATE OR REPLACE TEMP TABLE t AS SELECT a + 1 AS a FROM _SESSION.t;
               SELECT a FROM t""",
            2,
        ),
    ],
)
def test_a_scripts_result(db, script, result):
    assert db.value(script) == result


@pytest.mark.parametrize(
    ("script", "text"),
    [
        ("SELECT 1;\nSELECT ERROR('first');\nSELECT 2", "line 2, column 1  first"),
        ("ASSERT 1 > 2 AS 'too few'", "too few"),
        ("ASSERT NULL", "Assertion failed: NULL"),
        ("BEGIN RAISE USING MESSAGE = 'a'; EXCEPTION WHEN ERROR THEN RAISE; END", "column 7  a"),
        (
            """BEGIN RAISE USING MESSAGE = 'outer'; EXCEPTION WHEN ERROR THEN
                 BEGIN RAISE USING MESSAGE = 'inner'; EXCEPTION WHEN ERROR THEN END;
                 ASSERT @@error.message = 'outer' AS 'lost';
                 RAISE;
               END""",
            "column 7  outer",
        ),
        ("DECLARE a INT64; SET a = 'x'", "must be INT64"),
        ("SET a = 1", "not declared"),
        ("SELECT 1; DECLARE a INT64", "at the start"),
        ("BREAK", "only allowed inside a loop"),
        ("COMMIT", "not open"),
        ("BEGIN; CREATE TABLE t (a INT64)", "Only temporary"),
        ("EXECUTE IMMEDIATE 'SELEC 1'", "In EXECUTE IMMEDIATE: Syntax error"),
    ],
)
def test_a_scripts_failure(db, script, text):
    assert text in str(db.failure(script))


def test_a_syntax_error_stops_the_script_before_it_starts(db):
    db.failure("CREATE TABLE t (a INT64); SELEC 1")
    assert "no table" in db.failure("SELECT * FROM t").message


@pytest.mark.parametrize(
    ("script", "rows"),
    [
        ("BEGIN TRANSACTION; INSERT t VALUES (1); COMMIT TRANSACTION", [(1,)]),
        ("BEGIN; INSERT t VALUES (1); ROLLBACK; INSERT t VALUES (2)", [(2,)]),
        ("BEGIN; INSERT t VALUES (1)", []),
        ("BEGIN; CREATE TEMP TABLE u AS SELECT 3 AS a; INSERT t FROM u; COMMIT", [(3,)]),
        (
            "BEGIN; INSERT t SELECT 4; UPDATE t SET a = INSTR('a', 'a', 1, a) WHERE TRUE; COMMIT",
            [(0,)],
        ),
        (
            """BEGIN
                 BEGIN TRANSACTION; INSERT t VALUES (1); INSERT t VALUES (DIV(1, 0)); COMMIT;
               EXCEPTION WHEN ERROR THEN
                 SELECT @@error.message; ROLLBACK TRANSACTION; INSERT t VALUES (5);
               END""",
            [(5,)],
        ),
    ],
)
def test_transactions(db, script, rows):
    db.rows("CREATE TABLE t (a INT64)")
    assert db.rows(script) is None
    assert db.rows("SELECT * FROM t") == rows


def test_sessions_share_nothing_and_leave_nothing(db):
    script = "DECLARE n DEFAULT @n + 0; CREATE TEMP TABLE t AS SELECT n AS a; SELECT a + n FROM t"
    sessions = db.translator(), db.translator()
    selects = [session.run(script, {"n": n}) for n, session in enumerate(sessions, 1)]
    assert list(map(db.read, selects)) == [[(2,)], [(4,)]]
    for session in sessions:
        session.close()
    left = "SELECT table_name FROM duckdb_tables() UNION ALL SELECT name FROM duckdb_variables()"
    assert db.engine.execute(left) == []
