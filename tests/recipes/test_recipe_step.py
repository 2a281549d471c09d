"""The recipe step: its place among the other steps, its harder cases and its messages."""

import datetime as dt
import subprocess
import sys

import jsonschema
import pytest
from recipes.pages import EXAMPLES
from ruamel.yaml import YAML

import bqfeed
from bqfeed.spec.json_schema import json_schema

HEAD = """\
feeds:
  f:
    steps:
      - recipe:
          query: SELECT 1 AS id, 'tea' AS item, 2.5 AS price, [1, 2] AS sizes, STRUCT(3 AS w) AS box
          table: t
          transforms:
"""


def write(site, *lines):
    """The first transform is on line 8."""
    site.define(HEAD + "".join(f"            {line}\n" for line in lines))


def prepared(site, query, *transforms):
    site.define(
        {"f": {"steps": [{"recipe": {"query": query, "table": "t", "transforms": transforms}}]}}
    )
    site.run("f", force=True)
    return site.records()


def test_a_recipe_merges_each_days_table_with_variables_and_a_join(site):
    site.project.query("""
        CREATE TABLE main.rates_20250301 AS SELECT 'EUR' AS currency, 2 AS rate;
        CREATE TABLE main.sales_20250301 AS SELECT 1 AS id, 'EUR' AS currency, 10 AS amount""")
    recipe = {
        "from": "sales_{day:%Y%m%d}",
        "table": "t",
        "mode": "merge",
        "primary_key": "id",
        "transforms": [
            {"join": {"table": "rates_{day:%Y%m%d}", "on": "CURRENCY", "how": "inner"}},
            {"derive": {"day": "@day", "total": "amount * rate + @fee  -- in our money"}},
            {"select": ["id", "day", "total"]},
        ],
    }
    feed = {"trigger": {"table": "sales_{day:%Y%m%d}"}, "steps": [{"recipe": recipe}]}
    site.define({"f": feed}, vars={"fee": 1})
    site.run()
    assert site.records() == [{"day": dt.date(2025, 3, 1), "id": 1, "total": 21}]
    assert site.run().results == []


def test_a_wrong_column_is_found_at_its_line_before_a_row_is_read(site):
    write(site, "- rename: {item: product}", "- derive:", "    a: 1", "    b: UPPER(prodcut)")
    assert site.trouble("f") == (
        'feeds.yaml:11:17  There is no column "prodcut" here.\n  Closest match: "product".'
    )
    assert site.table() is None
    checked = site.cli("check")
    assert checked.status == 2 and 'feeds.yaml:11:17  There is no column "prodcut"' in checked.err


def test_loaded_rows_are_alike_whichever_file_they_came_from(local):
    recipe = {"from": "t", "table": "once", "mode": "append", "transforms": ["deduplicate"]}
    local.loader(then=[{"recipe": recipe | {"on_rewrite": "replace"}}])
    local.land("in/a.csv", "id,price\n1,2.5\n")
    local.deliver("in/b.csv", "id,price\n1,2.5\n2,\n")
    local.deliver("in/c.csv", "id,price\n2,\n")
    assert local.rows("SELECT id, price, _source_file FROM once") == [
        (1, 2.5, "in/a.csv"),
        (2, None, "in/b.csv"),
    ]


@pytest.mark.parametrize(
    ("lines", "said"),
    [
        (["- selct: id"], '8:15  There is no transform "selct".\n  Closest match: "select".'),
        (["- drop: []"], "8:15  drop is empty."),
        (["- derive"], "8:15  derive is empty."),
        (["- nest: {columns: id}"], '8:15  nest needs "as".'),
        (
            ["- nest: {colums: id, as: x}"],
            '8:22  nest has no option "colums".\n  Closest match: "columns".',
        ),
        (["- drop: id", "  select: item"], '9:15  "select" stands beside "drop".'),
        (
            ["- select: [id, item]", "- sort: [id, itme DESC]"],
            '9:26  There is no column "itme" here.',
        ),
        (
            ["- drop: id", "- filter: id > 1"],
            '9:23  There is no column "id" here.\n  An earlier transform',
        ),
        (["- derive: {a: IF(id, 1, 2)}"], "8:24  This expression lacks a closing )."),
        (["- filter: TRUE; DROP TABLE t"], 'cannot hold that ";"'),
        (["- filter: id = @dya"], "8:23  There is no variable @dya here."),
        (["- cast: {id: INTEGR}"], '8:22  BigQuery has no type "INTEGR".'),
        (["- extract: {column: item, pattern: (a)(b), as: x}"], "groups number 2, and `as` 1"),
        (["- fill: {columns: id, direction: down}"], "no order to fill down by"),
        (["- window: {values: {n: ROW_NUMBER()}}"], "no order for ROW_NUMBER"),
        (
            ["- sort: id", "- drop: id", "- deduplicate: item"],
            '10:15  The rows were sorted by "id"',
        ),
        (["- join: {table: 'a b.c.d.e', on: id}"], '8:22  "a b.c.d.e" is not the name of a table.'),
        (["- derive: {'a`b': 1}"], "cannot name a column"),
    ],
)
def test_what_feeds_yaml_alone_shows_to_be_wrong_stops_every_command(local, lines, said):
    write(local, *lines)
    result = local.cli("run")
    assert result.status == 2 and said in result.err


def test_columns_are_followed_from_one_recipe_into_the_next(local):
    write(local, "- select: [id, item]")
    text = (local.folder / "feeds.yaml").read_text().partition("environments")[0]
    local.define(text + "      - recipe: {from: main.t, table: u, transforms: [drop: price]}\n")
    with pytest.raises(bqfeed.ConfigError, match=r'9:\d+  There is no column "price"'):
        local.run("f")


@pytest.mark.parametrize(
    ("lines", "said"),
    [
        (["- derive: {PRICE: 1}"], '8:24  There is already a column "PRICE".\n  Use `set`'),
        (["- rename: {id: item}"], '8:24  There is already a column "item".'),
        (["- flatten: box"], '8:24  "box" is STRUCT<w INT64>, not an array.'),
        (["- unnest: sizes"], "Use `flatten`"),
        (
            ["- unnest: {column: box, fields: ww}"],
            '"box" has no field "ww".\n  Closest match: "w".',
        ),
        (
            ["- join: {table: others, on: id}"],
            'There is already a column "item".\n  Give a `prefix`',
        ),
        (["- join: {table: others, on: id = di}"], 'others has no column "di".'),
        (["- union: nowhere"], "feeds.yaml:8:22  "),
        (["- drop: id", "- filter: item + 1 > 2", "- drop: item"], "feeds.yaml:9:23  "),
        (["- derive:", "    a: (SELECT MAX(s) FROM UNNEST(sises) AS s)"], "feeds.yaml:9:17  "),
        (["- cast: {item: INT64}"], "tea"),
        (["- flatten: item"], "JSON array"),
    ],
)
def test_what_only_the_data_shows_is_placed_too(local, lines, said):
    local.project.query("CREATE TABLE others AS SELECT 1 AS id, 'pot' AS item")
    write(local, *lines)
    assert said in local.trouble("f")
    assert local.table() is None


def test_keywords_are_not_taken_for_columns_and_odd_names_stay_names(local):
    query = """SELECT DATE '2025-03-09' AS day, "it's a.b.c" AS `order`"""
    assert prepared(
        local,
        query,
        {"rename": {"order": "größe", "day": "from"}},
        {"replace": {"columns": "größe", "find": "it's ", "with": "\\'"}},
        {"split": {"column": "größe", "delimiter": ".", "as": ["select", "rest"]}},
        {"derive": {
            "week": "EXTRACT(ISOWEEK FROM DATE_ADD(`from`, INTERVAL 1 DAY))",
            "n": "SAFE_CAST(REGEXP_EXTRACT(rest, r'\\d') AS INT64) IS NULL AND 1e-3 < .5",
        }},
        {"drop": ["größe", "from"]},
    ) == [{"n": True, "rest": "b.c", "select": "\\'a", "week": 11}]  # fmt: skip


def test_arrays_of_arrays_of_arrays_come_apart_again(local):
    assert prepared(
        local,
        "SELECT 'a b' AS text",
        {"group": {"values": {"deep": "ARRAY_AGG([SPLIT(text, ' '), ['c']])"}}},
        *[{"flatten": "deep"}] * 3,
    ) == [{"deep": "a"}, {"deep": "b"}, {"deep": "c"}]


def test_json_opens_without_losing_what_is_nested(local):
    assert prepared(
        local,
        """SELECT 1 AS id, '[{"a": "x", "b c": [1]}, {"a": null}]' AS doc
        UNION ALL SELECT 2, NULL""",
        {"flatten": {"column": "doc", "keep_empty": False}},
        {"cast": {"doc": "JSON"}},
        {"unnest": {"column": "doc", "fields": ["a", "b c"]}},
    ) == [{"a": "x", "b c": "[1]", "id": 1}, {"a": None, "b c": None, "id": 1}]


def test_a_structs_fields_may_have_the_names_of_columns(local):
    assert prepared(
        local,
        "SELECT 1 AS id, [STRUCT(7 AS id)] AS lines",
        {"flatten": "lines"},
        {"unnest": {"column": "lines", "prefix": "line_"}},
    ) == [{"id": 1, "line_id": 7}]


def test_a_full_join_keeps_the_keys_of_both_sides(local):
    local.project.query("CREATE TABLE others AS SELECT 2 AS id, 'pot' AS item")
    assert prepared(
        local,
        "SELECT 1 AS id, 'tea' AS item",
        {"join": {"table": "others", "on": "id", "how": "full", "prefix": "other_"}},
    ) == [
        {"id": 1, "item": "tea", "other_item": None},
        {"id": 2, "item": None, "other_item": "pot"},
    ]


def test_a_pivot_gives_every_value_a_distinct_column(local):
    query = "SELECT label, 1 AS n FROM UNNEST(['a b', 'A-B', \"it's\", NULL, 'a b']) AS label"
    pivot = {"column": "label", "value": "n", "aggregate": "count"}
    assert prepared(local, query, {"pivot": pivot}) == [
        {"A_B": 1, "a_b_2": 2, "it_s": 1, "null": 1}
    ]
    assert prepared(local, query, {"pivot": pivot | {"labels": ["a b", "z"]}}) == [
        {"a_b": 2, "z": 0}
    ]


def test_a_sort_orders_ranks_but_does_not_make_totals_run(local):
    values = {"place": "RANK()", "share": "n / SUM(n)", "least": "LAST_VALUE(n)"}
    assert prepared(
        local,
        "SELECT x FROM UNNEST([1, 3]) AS x",
        {"sort": "x desc"},
        {"rename": {"x": "n"}},
        {"window": {"values": values}},
    ) == [
        {"least": 1, "n": 1, "place": 2, "share": 0.25},
        {"least": 1, "n": 3, "place": 1, "share": 0.75},
    ]


def test_the_json_schema_takes_the_documented_recipes_and_no_others():
    validator = jsonschema.Draft7Validator(json_schema())

    def is_valid(transforms):
        return validator.is_valid(
            {"feeds": {"f": {"steps": [{"recipe": {"transforms": transforms}}]}}}
        )

    assert all(is_valid(example.transforms) for example in EXAMPLES)
    wrong = (
        "[selct: a]",
        "[select]",
        "[nest: {columns: a}]",
        "[{drop: a, select: b}]",
        "[rename: a]",
    )
    assert not any(is_valid(YAML(typ="safe").load(text)) for text in wrong)


def test_a_project_with_no_recipe_does_not_import_them(local):
    local.loader()
    code = """import bqfeed, sys; bqfeed.Project('.')
print([name for name in sys.modules if 'recipes.transforms' in name or 'sqlglot' in name])"""
    assert (
        subprocess.check_output([sys.executable, "-c", code], cwd=local.folder, text=True) == "[]\n"
    )


def test_an_empty_array_keeps_its_row_with_no_position(local):
    assert prepared(
        local, "SELECT 1 AS id, ARRAY<INT64>[] AS n", {"flatten": {"column": "n", "position": "at"}}
    ) == [{"at": None, "id": 1, "n": None}]


def test_the_names_that_a_transform_uses_inside_hide_no_column(local):
    query = "SELECT 7 AS _element, 8 AS _position, 9 AS _label, [1] AS n"
    transforms = {"flatten": {"column": "n", "position": "at"}}, {"unpivot": "n"}
    assert prepared(local, query, *transforms) == [
        {"_element": 7, "_label": 9, "_position": 8, "at": 0, "name": "n", "value": 1}
    ]
