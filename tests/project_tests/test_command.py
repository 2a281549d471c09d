"""`bqfeed test`: it passes what is right, and says what is wrong."""

import json
import shutil

import pytest

from bqfeed.cli.arguments import EXAMPLES

ONCE = "deliveries: together\n"


@pytest.mark.parametrize("name", sorted(p.parent.name for p in EXAMPLES.glob("*/feeds.yaml")))
def test_each_example_ships_a_test_that_passes(local, name):
    shutil.copytree(EXAMPLES / name, local.folder, dirs_exist_ok=True)
    said = local.cli("test")
    assert said.status == 0, said.out + said.err
    assert "together, shuffled, repeated, interrupted" in said.out
    assert not (local.folder / ".bqfeed").exists()


def give(site, files):
    for path, text in files.items():
        site.write(f"tests/one/{path}", text)


def test_a_difference_shows_the_rows_and_update_mends_it(local):
    local.loader(then=[{"export": {"query": "SELECT id FROM t ORDER BY id", "to": "out/t.csv"}}])
    given = 'id,note,price\n1,"a, ""b""\nc",12.50\n2,,3\n'
    give(local, {"test.yaml": ONCE, "given/in/a.csv": given})
    assert "It expects nothing" in local.cli("test").out
    expected = '\ufeffPrice,id,note\r\n3,2,""\r\n12.500,1,"a, ""b""\nc"\r\n'
    give(
        local,
        {
            "expected/tables/main.t.csv": expected,
            "expected/tables/gone.csv": "id\n",
            "expected/files/out/t.csv": "id\n2\n1\n",
        },
    )
    said = local.cli("test")
    assert said.status == 1
    assert '      id,note,price\n    - 2,"",3\n    + 2,,3\n' in said.out
    assert "No feed made the table main.gone" in said.out and "another order" in said.out
    assert local.cli("test", "--update").out.count("updated") == 3
    assert (
        json.loads(local.cli("test", "tests/one/", "--update", "--json").out)["tests"][0]["updated"]
        == []
    )
    assert not (local.folder / "out").exists()


def test_a_result_that_depends_on_the_order_of_files_fails(local):
    local.loader(
        "in/{n}.csv", [{"export": {"query": "SELECT COUNT(*) AS n FROM t", "to": "out/{n}.csv"}}]
    )
    give(local, {"given/in/1.csv": "id\n1\n", "given/in/2.csv": "id\n2\n"})
    said = local.cli("test", "--update")
    assert said.status == 1 and "(delivery: shuffled)" in said.out
    assert "The files came as: in/2.csv, in/1.csv" in said.out and "+ 1" in said.out


def test_a_script_that_is_not_safe_to_repeat_fails_when_interrupted(local):
    local.loader(then=[{"sql": {"query": "INSERT INTO log VALUES (1)"}}])
    give(local, {"given.sql": "CREATE TABLE log (n INT64)", "given/in/a.csv": "id\n1\n"})
    said = local.cli("test", "--update")
    assert said.status == 1 and "(delivery: interrupted)" in said.out


def test_held_files_are_expected_by_name_and_a_failure_never_is(local):
    local.loader()
    give(
        local,
        {
            "test.yaml": ONCE,
            "given/in/a.csv": "id,n\n1,1\n2,2,2\n",
            "expected/held.txt": "in/b.csv\n",
        },
    )
    said = local.cli("test").out
    assert "- in/b.csv was not held." in said and "+ Held: in/a.csv, line 3" in said
    assert local.cli("test", "--update").status == 0
    give(local, {"given/in/b.csv": "id,n\n1,1\n"})
    local.loader(then=[{"sql": {"query": "SELECT absent FROM t", "table": "u"}}])
    said = local.cli("test", "--update")
    assert said.status == 1 and "The feed f failed" in said.out and "updated" not in said.out


def test_downloads_are_given_the_clock_is_set_and_nothing_is_sent(local, web):
    query = "SELECT [STRUCT(id)] AS ids, @run_date AS day, GENERATE_UUID() AS tag FROM t"
    steps = [
        {"fetch": {"url": web.serve("/data", "id\n9\n"), "to": "in/{run_date}.csv"}},
        {"load": {"table": "t"}},
        {"sql": {"query": query, "table": "u"}},
    ]
    exports = [
        {"export": {"from": "t", "to": f"out/t.{kind}"}} for kind in ("xlsx", "parquet", "csv.gz")
    ]
    daily = {"trigger": {"schedule": "0 6 * * *"}, "steps": steps, "notify": web.url}
    local.define({"f": daily, "named": {"steps": exports}})
    settings = "now: 2025-03-04 07:00\nrun: named\nignore_columns: tag\ndeliveries: repeated\n"
    give(local, {"test.yaml": settings, "given/in/2025-03-04.csv": "id\n1\n"})
    assert local.cli("test", "--update").status == 0
    nested = (local.folder / "tests/one/expected/tables/main.u.jsonl").read_text()
    assert json.loads(nested) == {"ids": [{"id": 1}], "day": "2025-03-04"}
    give(local, {"given/in/2025-03-04.csv": "id\n2\n"})
    assert len(json.loads(local.cli("test", "--json").out)["tests"][0]["differences"]) == 5
    assert web.requests == []


def test_a_javascript_library_comes_from_the_project(local):
    local.write("lib/twice.js", "function twice(x) { return 2 * x }")
    query = """
        CREATE TEMP FUNCTION f(x FLOAT64) RETURNS FLOAT64 LANGUAGE js
        OPTIONS (library = ['lib/twice.js']) AS 'return twice(x)';
        SELECT f(n) AS n FROM t"""
    local.loader(then=[{"sql": {"query": query, "table": "u"}}])
    files = {"given/in/a.csv": "n\n2\n", "expected/tables/u.csv": "n\n4\n"}
    give(local, files | {"test.yaml": ONCE})
    assert local.cli("test").status == 0
    (local.folder / "lib/twice.js").unlink()
    assert 'no JavaScript library "lib/twice.js"' in local.cli("test").out


@pytest.mark.parametrize(
    ("files", "arguments", "status", "words"),
    [
        ({}, [], 2, "has no tests"),
        ({"test.yaml": ""}, ["on"], 2, 'Closest match: "one"'),
        ({"test.yaml": "now: soon\n"}, [], 2, "tests/one/test.yaml:1:"),
        ({"test.yaml": "run: g\n"}, [], 2, 'no feed "g"'),
        ({"test.yaml": "ignore: a\n"}, [], 2, "ignore_columns"),
        ({"given.sql": "SELECT * FROM absent"}, [], 1, "given.sql"),
        (
            {"given/in/a.csv": "id\n1\n", "expected/tables/t.csv": 'id\n"1\n'},
            [],
            1,
            "line 2 has a quote",
        ),
        ({"given/in/a.csv": "id\n1\n", "expected/tables/t.csv": "ID,x\n"}, [], 1, "- column x"),
        (
            {"given/in/a.csv": "id\n1\n", "expected/tables/t.jsonl": "[\n"},
            [],
            1,
            "not a JSON object",
        ),
    ],
)
def test_mistakes_in_a_test_are_explained(local, files, arguments, status, words):
    local.loader()
    give(local, files)
    said = local.cli("test", *arguments)
    assert said.status == status and words in said.out + said.err
