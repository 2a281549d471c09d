"""`bqfeed preview`."""

import json

import oracle
import pytest

from bqfeed.preview import Bar, preview_step, preview_table

NUMBERS = """SELECT n, IF(n <= 5, NULL, IF(n <= 70, 'low', 'high')) AS band, n / 4 AS part,
    DATE_ADD(DATE '2025-01-01', INTERVAL n DAY) AS day, [n, n] AS pair, STRUCT(n > 90 AS top) AS box
    FROM UNNEST(GENERATE_ARRAY(1, 100)) AS n"""


def test_a_recipe_is_shown_after_any_transform_and_nothing_is_written(site):
    site.write(
        "f.sql", "CREATE FUNCTION main.twice(x INT64) AS (x * 2) OPTIONS (description = 'Doubles.')"
    )
    transforms = [{"set": {"n": "main.twice(n)"}}, {"sort": "n DESC"}, {"filter": "FALSE"}]
    recipe = {"query": NUMBERS, "table": "t", "transforms": transforms}
    site.define({"f": {"steps": [{"recipe": recipe}]}}, functions="f.sql")
    preview = preview_step(site.project, "f", after=2, rows=1)
    assert (
        preview.row_count,
        preview.after,
        "step_1_set" in preview.sql,
        "filter" in preview.sql,
    ) == (100, 2, True, False)
    assert preview.rows == [[200, "high", 25.0, "2025-04-11", [100, 100], {"top": True}]]
    assert [
        (c.type, c.nulls, c.distinct, c.min, c.max, c.histogram[0]) for c in preview.columns
    ] == [
        ("INT64", 0, 100, "2", "200", Bar("2 to 21", 10)),
        ("STRING", 5, 2, "high", "low", Bar("low", 65)),
        ("FLOAT64", 0, 100, "0.25", "25", Bar("0.25 to 2.725", 10)),
        ("DATE", 0, 100, "2025-01-02", "2025-04-11", Bar("2025-01-02 to 2025-01-11", 10)),
        ("ARRAY<INT64>", 0, 100, "2", "2", Bar("2", 100)),
        ("STRUCT<top BOOL>", 0, 2, None, None, Bar('{"top":false}', 90)),
    ]
    assert all(sum(bar.count for bar in c.histogram) + c.nulls == 100 for c in preview.columns)
    assert preview_step(site.project, "f").row_count == 0
    if site.is_cloud:
        assert not [
            each
            for each in site.bigquery.list_datasets()
            if each.dataset_id.startswith(site.prefix)
        ]
    else:
        with site.project.working() as run:
            assert run.warehouse.select("SELECT table_name FROM duckdb_tables()") == []


def test_extreme_values_have_a_profile_whose_sql_googles_engine_accepts(local):
    local.project.query("""CREATE TABLE t AS SELECT
        IF(n = 1, -9223372036854775808, 9223372036854775807 - n) AS whole,
        CASE n WHEN 1 THEN IEEE_DIVIDE(0, 0) WHEN 2 THEN IEEE_DIVIDE(1, 0)
          WHEN 3 THEN -1e308 ELSE 1e308 / n END AS part,
        DATETIME_ADD(DATETIME '0001-01-01', INTERVAL n * 499 YEAR) AS wall,
        TIMESTAMP_SECONDS(n) AS moment,
        TIME(n, 0, 0) AS clock, CAST(n AS NUMERIC) AS exact, b'\\xff' AS raw,
        JSON 'null' AS doc, CAST(NULL AS STRING) AS blank,
        [STRUCT(n)] AS list, STRUCT(n > 1 AS big) AS box
        FROM UNNEST(GENERATE_ARRAY(1, 20)) AS n""")
    project, tables = local.project, {"main.t": local.table().fields}
    query = project.warehouse.query

    def judged(sql, parameters):
        oracle.analyze(sql, tables)
        return query(sql, parameters)

    project.warehouse.query = judged
    columns = preview_table(project, "t").columns
    counted = [sum(bar.count for bar in column.histogram) for column in columns]
    assert counted == [20, 18, 20, 20, 10, 20, 20, 20, 0, 20, 20]
    assert (columns[0].min, columns[1].min, columns[8].nulls) == (
        "-9223372036854775808",
        "-1e+308",
        20,
    )


def test_columns_with_no_name_have_a_profile(local):
    query = "SELECT UPPER(w), COUNT(*) AS n, [w] FROM UNNEST(['a', 'a']) AS w GROUP BY w LIMIT 5"
    local.define({"f": {"steps": [{"export": {"query": query, "to": "out.jsonl"}}]}})
    project = local.project
    ask = project.warehouse.query
    project.warehouse.query = lambda sql, values: (oracle.analyze(sql), ask(sql, values))[1]
    columns = preview_step(project, "f").columns
    assert [(c.name, c.max) for c in columns] == [("f0_", "A"), ("n", "2"), ("f1_", "1")]


def test_the_command_uses_the_latest_values_and_keeps_text_harmless(local):
    export = {"export": {"query": "SELECT word, @day AS day FROM t", "to": "out/{day}.csv"}}
    local.loader("in/{day:%Y%m%d}.csv", then=[export])
    assert "--param day=VALUE" in local.cli("preview", "f").err
    local.land("in/20250301.csv", "word,n\nplain,1\n")
    assert "`bqfeed run`" in local.cli("preview", "f").err
    local.deliver("in/20250302.csv", "word,n\n\x1b[31mred,1\n")
    shown = local.cli("preview", "f")
    assert shown.status == 0 and shown.out.startswith("f: export  day=2025-03-02\n")
    assert "\\x1b[31mred" in shown.out and "(2 rows)" in shown.out
    given = json.loads(
        local.cli("preview", "f", "--param", "day=2020-01-01", "--rows", "1", "--json").out
    )
    assert [row[1] for row in given["rows"]] == ["2020-01-01"]
    assert "as it stands" in local.cli("preview", "f", "--step", "load").out


@pytest.mark.parametrize(
    ("arguments", "said"),
    [
        (["g"], 'There is no feed "g".'),
        (["f", "--step", "tdy"], 'Closest match: "tidy".'),
        (["f", "--after", "2"], "has no transform 2"),
        (["f", "--param", "x=1"], 'There is no variable "x"'),
        (["f", "--step", "sql"], "script that writes"),
    ],
)
def test_what_cannot_be_previewed_is_refused(local, arguments, said):
    recipe = {"name": "tidy", "query": "SELECT 1 AS n", "table": "t", "transforms": ["deduplicate"]}
    script = {"query": "CREATE TABLE made AS SELECT 1 AS n; SELECT 1"}
    local.define({"f": {"steps": [{"sql": script}, {"recipe": recipe}]}})
    result = local.cli("preview", *arguments)
    assert result.status == 2 and said in result.err
    assert local.table("made") is None
