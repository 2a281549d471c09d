"""The project's `functions` files."""

import pytest

from bqfeed.sqltext import routines

STEP = {"query": "SELECT 3 AS n", "table": "t"}


def calling(site, expression):
    recipe = STEP | {"transforms": [{"set": {"n": expression}}]}
    site.define({"f": {"steps": [{"recipe": recipe}]}}, functions=["functions/*.sql"])


def test_functions_are_installed_callees_first_and_again_when_they_change(site):
    site.write(
        "functions/a.sql", "CREATE FUNCTION main.outer_one(x INT64) AS (main.inner_one(x) + 1);"
    )
    site.write(
        "functions/b.sql", "CREATE FUNCTION IF NOT EXISTS main.inner_one(x INT64) AS (x * 10)"
    )
    site.write(
        "functions/c.sql",
        "-- Only for queries.\nCREATE TEMP FUNCTION twice(x ANY TYPE) AS (x + x);",
    )
    calling(site, "twice(main.outer_one(n))")
    site.run("f")
    assert site.records() == [{"n": 62}]
    site.write(
        "functions/b.sql", "CREATE FUNCTION IF NOT EXISTS main.inner_one(x INT64) AS (x * 100)"
    )
    assert site.rows("SELECT main.outer_one(1), twice(1.5)") == [(101, 3.0)]


SCALED = """CREATE FUNCTION main.scaled(x FLOAT64) RETURNS FLOAT64 LANGUAGE js
    OPTIONS (library = ['lib/scale.js']) AS 'return scale(x);'"""


def test_javascript_uses_a_library_from_storage_and_its_error_names_it(local):
    local.land(
        "lib/scale.js",
        "function scale(x) { if (x > 5) throw new Error('too large'); return x * 7; }",
    )
    local.write("functions/a.sql", SCALED)
    calling(local, "main.scaled(n)")
    local.run("f")
    assert local.records() == [{"n": 21}]
    calling(local, "main.scaled(n + 3)")
    said = local.trouble("f", force=True)
    assert "too large" in said and "main.scaled" in said
    assert local.records() == [{"n": 21}]


def test_bigquery_is_given_a_librarys_address_in_the_bucket(cloud):
    # The emulator loads no libraries.
    cloud.write("functions/a.sql", SCALED)
    calling(cloud, "n")
    cloud.project.query("SELECT 1")
    option = f"library = ['gs://{cloud.bucket}/{cloud.prefix}/lib/scale.js']"
    assert any(
        option in getattr(job, "query", "") for job in cloud.bigquery.list_jobs(max_results=10)
    )


def test_unchanged_files_are_not_run_again_unless_the_run_is_forced(local):
    local.write("functions/a.sql", "CREATE FUNCTION main.f(x INT64) AS (x + 1)")
    calling(local, "main.f(n)")
    local.run("f")
    local.project.query("CREATE OR REPLACE FUNCTION main.f(x INT64) AS (0)")
    assert local.rows("SELECT main.f(1)") == [(0,)]
    local.run("f", force=True)
    assert local.records() == [{"n": 4}]


def test_temporary_functions_reach_every_kind_of_step(local):
    local.write(
        "functions/a.sql",
        "CREATE TEMP FUNCTION one() AS (1);\nCREATE TEMP FUNCTION two() AS (one() + one())",
    )
    steps = [
        {"sql": {"query": "SELECT two() AS n", "table": "t"}},
        {"sql": {"query": "DECLARE x INT64 DEFAULT 5; INSERT INTO t SELECT x + two()"}},
        {
            "export": {
                "query": """CREATE TEMP FUNCTION two() AS (20);
                    SELECT n * two() AS n FROM t ORDER BY n""",
                "to": "out/a.csv",
            }
        },
    ]
    local.define({"f": {"steps": steps}}, functions=["functions/*.sql"])
    local.run("f")
    assert local.files("out") == {"out/a.csv": b"n\n40\n140\n"}
    assert "line 2, column 8" in local.cli("query", "SELECT two(),\n       nothing").err


@pytest.mark.parametrize("temp", ["", "TEMP"])
def test_a_mistake_in_a_function_names_its_file_and_line(local, temp):
    local.write(
        "functions/a.sql",
        f"CREATE TEMP FUNCTION\nunused() AS (1);\nCREATE {temp} FUNCTION f(x INT64)\nAS (x +)",
    )
    calling(local, "f(n)")
    assert "functions/a.sql, line 4" in local.trouble("f")


@pytest.mark.parametrize(
    ("options", "left"),
    [
        ("OPTIONS (description = 'a, b')", ""),
        ("OPTIONS (description = 'a', library = ['x', 'y'])", "OPTIONS ( library = ['x', 'y'])"),
        ("OPTIONS (library = ['x', 'y'], description = 'a')", "OPTIONS (library = ['x', 'y'])"),
    ],
)
def test_a_stand_in_has_no_description(options, left):
    (routine,) = routines.routines_in(f"CREATE FUNCTION `p-1`.d.f() {options} AS '';")
    assert routine.name == "d.f"
    assert routines.as_temporary(routine, "d_f") == f"CREATE TEMP FUNCTION d_f() {left} AS '';"


def test_only_a_librarys_path_is_given_an_address():
    sql = """CREATE FUNCTION f()
        OPTIONS (description = 'a.js', library = ['{}', "gs://b/c.js"]) AS 'a.js';"""
    assert routines.with_libraries(sql.format("a.js"), "gs://x/{}".format) == sql.format(
        "gs://x/a.js"
    )
