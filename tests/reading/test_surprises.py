"""What a sample does not show: a value, a key or a fault far into a file, or in one of many."""

import datetime as dt
import json
from decimal import Decimal

import pytest

MANY = 7000
RECORD = '{"id": 1, "tags": ["a"], "who": {"name": "x"}, "gap": null}'


def records(last, name):
    texts = [*[RECORD] * MANY, last]
    return "\n".join(texts) + "\n" if name.endswith("l") else "[" + ",\n".join(texts) + "]"


@pytest.mark.parametrize("name", ["a.jsonl", "a.json"])
@pytest.mark.parametrize(
    ("last", "column", "type", "value"),
    [
        ('{"id": 2, "late": true}', "late", "BOOL", True),
        ('{"id": 2, "gap": 5}', "gap", "INT64", 5),
        ('{"id": 2, "who": {"age": 3}}', "who.age", "INT64", 3),
        ('{"who": {"name": "y"}, "id": 2}', "who.name", "STRING", "y"),
        ('{"id": 2, "who": {"name": 1.50}}', "who.name", "STRING", "1.50"),
        ('{"id": 2, "tags": ["b", null]}', "tags", "JSON", '["b",null]'),
        (
            '{"id": 2, "gap": 123456789012345678.5}',
            "gap",
            "NUMERIC",
            Decimal("123456789012345678.5"),
        ),
        ('{"id": 2, "gap": 12345678901234567891e1}', "gap", "STRING", "12345678901234567891e1"),
    ],
)
def test_a_late_record_changes_the_shape(local, name, last, column, type, value):
    local.loader()
    local.deliver(f"in/{name}", records(last, name))
    result = local.project.query(f"SELECT {column} FROM t WHERE id = 2")
    assert (result.fields[0].type_text, list(result)) == (type, [(value,)])
    assert local.rows("SELECT COUNT(*) FROM t") == [(MANY + 1,)]


@pytest.mark.parametrize("name", ["a.jsonl", "a.json"])
@pytest.mark.parametrize(
    ("last", "words"),
    [
        ('{"id": 2, "id": 3}', "a key twice"),
        ('{"id": 2, "who": {"name": "x", "name": "y"}}', "a key twice"),
        ('{"id": 2 "tags": []}', "not valid JSON"),
        ("3", "not a JSON object"),
        ('{"id": 2, "who": {"name": "\udcff"}}', "not valid utf-8"),
    ],
)
def test_a_late_record_is_at_fault(held, name, last, words):
    message = held(records(last, name).encode(errors="surrogateescape"), name)
    assert words in message and f"line {MANY + 1}" in message


def test_a_key_twice_inside_an_array(held):
    assert "a key twice" in held('{"items": [{"n": 1}, {"n": 1, "n": 2}]}\n', "a.jsonl")


def test_a_long_array_that_is_cut_short_after_a_comma(held):
    assert "cut short" in held(records(RECORD, "a.json")[:-1] + ",", "a.json")


def test_a_late_record_of_megabytes(local):
    local.loader()
    last = json.dumps({"id": 2, "who": {"name": "y" * 5_000_000}})
    local.deliver("in/a.jsonl", records(f"{last}\n{RECORD}", "a.jsonl"))
    assert local.rows("SELECT COUNT(*), MAX(LENGTH(who.name)) FROM t") == [(MANY + 2, 5_000_000)]


def test_a_long_number_is_kept_whole_and_text_like_it_is_left_alone(read):
    lines = '{"n": 123456789012345678.5, "s": "a: 1.123456789,"}\n{"n": 0.123456789, "s": "b"}\n'
    assert read(lines, "a.jsonl") == [
        (Decimal("123456789012345678.5"), "a: 1.123456789,"),
        (Decimal("0.123456789"), "b"),
    ]


@pytest.mark.parametrize(
    ("usual", "odd", "stored"),
    [
        ("7", "999999999999999999", 999999999999999999),
        ("7", "9223372036854775807", 2**63 - 1),
        ("7", "9223372036854775808", "9223372036854775808"),
        ("7", "1.5", 1.5),
        ("7", "true", "true"),
        ("0.5", "-3", -3.0),
        ("0.5", "2.5e-7", 2.5e-7),
        ("0.5", "9007199254740993", Decimal(2**53 + 1)),
    ],
)
def test_a_late_json_number_is_not_bent_to_the_type_of_those_before(read, usual, odd, stored):
    lines = (f'{{"n": {n}, "all": [{{"n": {n}}}]}}\n' for n in [usual] * 3000 + [odd])
    n, (inner,) = read("".join(lines), "a.jsonl")[-1]
    assert [(type(each), each) for each in (n, inner["n"])] == [(type(stored), stored)] * 2


def test_json_files_that_only_start_alike(site):
    site.loader()
    site.land("in/1.jsonl", '{"id": 1, "n": 1}\n')
    site.land("in/2.jsonl", '{"id": 2, "n": 2}\n{"id": 3, "n": 3, "extra": "x"}\n')
    site.land("in/3.jsonl", '{"id": 4, "n": 4}\n{"id": 5, "n": \n')
    site.land("in/4.jsonl", '{"id": 6, "n": 0.5}\n')
    assert "in/3.jsonl, line 2" in site.trouble()
    assert site.rows() == [(1, 1, None), (2, 2, None), (3, 3, "x"), (6, 0.5, None)]


def test_a_late_value_with_spaces_around_it(read):
    rows = read("n,name\n" + "1,a b\n" * MANY + " 2 , c \n")
    assert rows[-1] == (2, "c")


@pytest.mark.parametrize("bad", [1, 5])
def test_bad_files_among_many(local, bad):
    local.loader(columns={"n": "INT64"})
    faults = ["3,many\n", "3\n"] * bad
    for number in range(20):
        fault = faults.pop() if number % 4 == 1 and number < 4 * bad else ""
        local.land(f"in/{number:02}.csv", f"id,n\n{number},1\n{number},2\n{fault}")
    report = local.project.run()
    held = [problem.location for result in report.results for problem in result.problems]
    assert held == [f"in/{4 * n + 1:02}.csv, line 4" for n in range(bad)]
    assert local.rows("SELECT COUNT(*), SUM(n) FROM t") == [(2 * (20 - bad), 3 * (20 - bad))]


def test_no_file_stands_for_another_once_they_disagree(local):
    local.loader()
    local.land("in/1.csv", "id,day\n1,27/03/2025\n1,28/03/2025\n")
    local.land("in/2.csv", "id,day\n2,03/27/2025\n")
    local.land("in/3.csv", "id,day\n3,03/04/2025\n")
    assert "in/3.csv" in local.trouble()
    assert [day for _, day in local.rows()] == [dt.date(2025, 3, day) for day in (27, 28, 27)]


@pytest.mark.parametrize(
    ("texts", "values"),
    [
        (["31/1/2025 7:05", "1/02/2025 23:59:59"], ["2025-01-31 07:05", "2025-02-01 23:59:59"]),
        (["1/31/2025 7:05", "2/1/2025"], ["2025-01-31 07:05", "2025-02-01"]),
        (["1.2.2025 0:00:01"], ["2025-02-01 00:00:01"]),
    ],
)
def test_the_commonest_times(site, texts, values):
    site.loader()
    site.deliver(
        "in/a.csv",
        "".join(f"{n},{text}\n" for n, text in zip(["n", 1, 2], ["at", *texts], strict=False)),
    )
    assert [at for _, at in site.rows()] == list(map(dt.datetime.fromisoformat, values))


@pytest.mark.parametrize("bad", ["3", '{"id": "x"}', '{"id": 3, "o": {"k": 1, "k": 2}}'])
def test_a_bad_record_does_not_take_its_neighbours_on_the_line(held, bad):
    text = f'[{{"id": 1}}, {bad}, {{"id": 2}}]'
    assert "line of its own" in held(text, "a.json", max_bad_records=1, columns={"id": "INT64"})


def test_a_bad_record_on_its_own_line_of_an_array(read):
    assert read('[{"id": 1}, {"id": 2},\n3,\n{"id": 4}]', "a.json", max_bad_records=1) == [
        (1,),
        (2,),
        (4,),
    ]


@pytest.mark.parametrize("hollow", ['{"x": null}', '[{"x": null}]'])
def test_an_object_of_nulls_waits_for_its_type(local, read, hollow):
    assert read(f'{{"id": 1, "o": {hollow}}}\n', "a.jsonl") == [(1, None)]
    local.deliver("in/b.jsonl", '{"id": 2, "o": {"x": 5}}\n')
    assert local.rows("SELECT id, o.x FROM t") == [(1, None), (2, 5)]


@pytest.mark.parametrize(("last", "held"), [('{"id": 1, "tags": 3}', []), ("{", ["in/1.jsonl"])])
def test_no_file_is_held_for_the_first_records_of_another(local, last, held):
    local.loader()
    local.land("in/1.jsonl", records(last, "1.jsonl"))
    local.land("in/2.jsonl", '{"id": 2, "tags": [1]}\n{"id": 3, "tags": 1}\n')
    report = local.project.run()
    assert [problem.path for result in report.results for problem in result.problems] == held


def test_a_held_file_lends_no_types_to_those_that_start_alike(local):
    local.loader(columns={"id": "INT64"})
    local.land("in/1.jsonl", '{"id": "x", "n": "none"}\n{"id": 1, "n": 1}\n')
    local.land("in/2.jsonl", '{"id": 2, "n": 5}\n')
    assert "in/1.jsonl" in local.trouble()
    assert local.rows() == [(2, 5)]


def test_the_first_object_of_an_empty_column_is_not_ignored(local, read):
    read('{"id": 1, "o": null}\n', "a.jsonl", on_schema_change="ignore")
    local.deliver("in/b.jsonl", '{"id": 2, "o": {"x": 5}}\n')
    assert local.rows("SELECT id, o.x FROM t") == [(1, None), (2, 5)]
