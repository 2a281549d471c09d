"""feeds.yaml is read strictly, and every problem is reported with its place."""

import datetime as dt
import textwrap

import jsonschema
import pytest
from ruamel.yaml import YAML

from bqfeed.cli.arguments import EXAMPLES
from bqfeed.errors import InvalidProject
from bqfeed.spec import read_config
from bqfeed.spec.json_schema import json_schema
from bqfeed.spec.quantities import spell_size


@pytest.fixture
def config(tmp_path):
    return lambda text, env="local": read_config(tmp_path, env, textwrap.dedent(text).lstrip("\n"))


@pytest.fixture
def problems(config):
    def problems(text):
        with pytest.raises(InvalidProject) as raised:
            config(text)
        return [" ".join(str(problem).split()) for problem in raised.value.problems]

    return problems


def test_all_problems_come_together_with_line_and_spelling(problems):
    assert problems("""
        datset: shop
        feeds:
          a:
            trigger: {file: "in/{day:%Y%m%d}.csv"}
            steps:
              - load:
                  table: t
                  primary_keys: id
                  mode: merg
              - exprot: {to: a.csv}
          b:
            trigger: {schedule: "61 * * * *", timezone: Europe/Pariss}
            steps:
              - export: {query: SELECT @rundate, to: "{run_dat}.csv"}
    """) == [
        'feeds.yaml:1:1 feeds.yaml has no option "datset". Closest match: "dataset".',
        'feeds.yaml:8:11 load has no option "primary_keys". Closest match: "primary_key".',
        'feeds.yaml:9:11 mode cannot be "merg". Closest match: "merge".',
        'feeds.yaml:10:9 There is no step "exprot". Closest match: "export".',
        (
            'feeds.yaml:12:15 "61 * * * *" is not a schedule: Bad minute. Give minute, hour,'
            ' day, month and weekday: "0 6 * * *" is 06:00 every day.'
        ),
        'feeds.yaml:12:39 "Europe/Pariss" is not a time zone. Closest match: "Europe/Paris".',
        'feeds.yaml:14:18 There is no variable @rundate here. Closest match: "run_date".',
        'feeds.yaml:14:42 There is no variable {run_dat} here. Closest match: "run_date".',
    ]


def feed(step, trigger='{file: "in/{name}/*.csv"}'):
    return f"feeds:\n  f:\n    trigger: {trigger}\n    steps:\n      - {step}\n"


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("feeds:\n\tf: 1", "2:1 This is not valid YAML"),
        ("- a", "must be a mapping"),
        ("dataset: a\ndataset: b", "given twice"),
        ("environments:\n  local:\n    state_dataset: a b", '3:5 "a b" is not a dataset'),
        ("feeds: {f: {}}", 'f needs "steps"'),
        (feed("load: {table: t, mode: replace}"), "files: all"),
        (feed("load: {table: t, mode: merge}"), "needs primary_key"),
        (feed("load: {table: t, primary_key: id}"), "does nothing in mode append"),
        (feed("load: {table: t, columns: {a: INTEGR}}"), 'no type "INTEGR"'),
        (feed("load: {table: t, columns: {a: ARRAY<ARRAY<INT64>>}}"), "that BigQuery has"),
        (feed("load: {table: t, encoding: klingon}"), "no encoding"),
        (feed("load: {table: t, encoding: base64}"), "no encoding"),
        (feed("load: {table: t, max_bad_records: -1}"), "whole number"),
        (feed("load: {table: t, partition_by: id + 1}"), "cannot be partitioned"),
        (feed("load: {table: t, schema_file: gone.json}"), "gone.json cannot be read"),
        (feed("load: {table: t, path_columns: nam}"), 'Closest match: "name"'),
        (feed('load: {table: "{name}.t"}'), "only in the table's own name"),
        (feed("load: {table: t, from: ../secrets/*}"), "not a path inside"),
        (feed("load: {table: t}", '{schedule: "0 6 * * *"}'), "which files"),
        (feed("load: {table: t}", "{file: a, table: b}"), "one of schedule, file and table"),
        (feed("load:\n        table: t"), 'Indent it under "load"'),
        (feed('fetch: {url: "https://{name}.example.com/a", to: a}'), "URL's host"),
        (feed('fetch: {url: "${BASE}{name}", to: a}'), "URL's host"),
        (feed('fetch: {url: "file:///etc/passwd", to: a}'), "starts with http"),
        (feed('export: {from: t, to: "${KEY}.csv"}'), "A secret may stand only"),
        (feed("export: {from: t, query: SELECT 1, to: a.csv}"), "exactly one of"),
        (feed("export: {from: t, to: a.pdf}"), "does not name a format"),
        (feed("export: {from: t, to: in/x/a.csv}"), "for ever: f -> f"),
        (feed("sql: {query: INSERT main.t VALUES (1)}", "{table: t}"), "for ever: f -> f"),
        ("environments: {prod: {project: p, location: EU, storage: bucket}}", "not a bucket"),
    ],
    ids=lambda value: value if len(value) < 36 else "",
)
def test_problem(problems, text, words):
    assert words in " ".join(problems(text))


def test_a_loop_through_several_feeds_is_found(problems):
    (problem,) = problems("""
        feeds:
          a: {trigger: {file: "in/{day:%Y%m%d}.csv"}, steps: [load: {table: "t_{day:%Y%m%d}"}]}
          b: {trigger: {table: "main.t_*"}, steps: [export: {query: SELECT 1, to: in/20250101.csv}]}
    """)
    assert "a -> b -> a" in problem


def test_a_name_that_only_looks_like_the_trigger_is_no_loop(config):
    text = feed("sql: {query: SELECT 1, table: events_summary}", '{table: "events_{day:%Y%m%d}"}')
    assert list(config(text).feeds) == ["f"]


def test_steps_may_share_a_table_only_on_the_same_terms(problems):
    assert (
        "would undo the other"
        in problems(feed("load: {table: t}\n      - sql: {query: SELECT 1, table: main.t}"))[0]
    )


def test_text_stays_text_and_vars_keep_their_types(config):
    read = config(
        """
        vars: {country: NO, zip: 007, least: 5, day: 2025-03-04, folder: a}
        environments: {test: {vars: {folder: b/c}}}
        feeds:
          f:
            trigger: {file: "{folder}/*"}
            steps:
              - load: &shared {table: t, null_values: [null, 007, no], sheet: 2024}
              - name: second
                load: {<<: *shared, table: u}
        """,
        "test",
    )
    assert read.vars == {
        "country": "NO",
        "zip": "007",
        "least": 5,
        "day": dt.date(2025, 3, 4),
        "folder": "b/c",
    }
    second = read.feeds["f"].steps[1]
    assert (second.name, str(second.files), second.options.null_values, second.options.sheet) == (
        "second",
        "b/c/*",
        ("null", "007", "no"),
        "2024",
    )


def test_a_query_that_reads_the_clock_under_a_table_trigger_is_warned_of(config):
    text = feed("export: {query: SELECT CURRENT_DATE(), to: a.csv}", '{table: "t_{day:%Y%m%d}"}')
    assert "Use @day" in config(text).warnings[0]
    assert config(text.replace("CURRENT_DATE()", "'CURRENT_DATE()'")).warnings == []


def test_the_json_schema_takes_the_examples_and_refuses_a_typo():
    validator = jsonschema.Draft7Validator(json_schema())
    validator.check_schema(validator.schema)
    for file in EXAMPLES.glob("*/feeds.yaml"):
        validator.validate(YAML(typ="safe").load(file))
    assert not validator.is_valid({"feeds": {"f": {"steps": [{"load": {"tabel": "t"}}]}}})


def test_a_size_just_under_a_unit_is_spelled_in_that_unit():
    assert [spell_size(size) for size in (999, 999_400, 999_600)] == ["999 B", "999 kB", "1 MB"]
