"""JSON, Parquet, Avro and workbooks."""

import datetime as dt
import gzip
import json
import uuid
from decimal import Decimal

import pyarrow as pa
import pytest
from writers import avro, jsonl, parquet, xlsx

DAY = dt.date(2025, 3, 27)
AT = dt.datetime(2025, 3, 27, 12, 30, 0, 5)
RECORDS = [
    {
        "id": 1,
        "code": "12",
        "day": "2025-03-27",
        "tags": ["a"],
        "to": {"zip code": "007", "lines": [{"n": 1}]},
    },
    {"id": 2, "code": "", "to": {"lines": [{"n": 2.5, "late": True}]}},
]


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a.jsonl", jsonl(RECORDS)),
        ("a.NDJSON", "\ufeff" + jsonl(RECORDS).replace("\n", "\r\n\r\n")),
        ("a.json", json.dumps(RECORDS)),
        ("a.json", json.dumps(RECORDS, indent=2)),
        ("a.json", "\n".join(json.dumps(record, indent=2) for record in RECORDS)),
        ("a.json.gz", gzip.compress(json.dumps(RECORDS).encode("utf-16"))),
        ("a", jsonl(RECORDS)),
    ],
    ids=["lines", "windows", "array", "indented", "indented objects", "gzip", "no extension"],
)
def test_json(read, name, content):
    assert read(content, name) == [
        (1, "12", DAY, ["a"], {"zip_code": "007", "lines": [{"n": 1.0, "late": None}]}),
        (2, "", None, [], {"zip_code": None, "lines": [{"n": 2.5, "late": True}]}),
    ]


def test_a_struct_gains_and_widens_members(site):
    site.loader()
    site.deliver("in/1.jsonl", jsonl([{"id": 1, "to": {"n": 1}, "any": [1, None]}]))
    site.deliver("in/2.jsonl", jsonl([{"id": 2, "to": {"zip": "007"}}]))
    site.deliver("in/3.jsonl", jsonl([{"id": 3, "to": {"n": 0.5}}]))
    assert site.types() == {"id": "INT64", "to": "STRUCT<n FLOAT64, zip STRING>", "any": "JSON"}
    assert site.rows("SELECT `to`.* FROM t") == [(0.5, None), (1.0, None), (None, "007")]


def test_structs_in_an_array_gain_and_widen_members(site, request):
    reason = "The emulator neither patches nested fields nor updates an array."
    request.applymarker(pytest.mark.xfail(site.is_cloud, reason=reason))
    site.loader()
    site.deliver(
        "in/1.jsonl",
        jsonl([{"id": 1, "items": [{"n": 1, "gap": None}], "later": None, "any": [1, None]}]),
    )
    site.deliver(
        "in/2.jsonl",
        jsonl([{"id": 2, "items": [{"n": 1, "gap": 5}], "later": {"a": [1]}, "any": {"b": 1}}]),
    )
    site.deliver("in/3.jsonl", jsonl([{"id": 3, "items": [{"n": 0.5}]}]))
    assert site.types() == {
        "id": "INT64",
        "items": "ARRAY<STRUCT<n FLOAT64, gap INT64>>",
        "later": "STRUCT<a ARRAY<INT64>>",
        "any": "JSON",
    }
    assert site.rows("SELECT id, items, later, TO_JSON_STRING(`any`) FROM t WHERE id < 3") == [
        (1, [{"n": 1.0, "gap": None}], None, "[1,null]"),
        (2, [{"n": 1.0, "gap": 5}], {"a": [1]}, '{"b":1}'),
    ]
    assert 'line 2  Column "items.gap" is INT64' in site.refuse(
        "in/4.jsonl", jsonl([{"id": 4}, {"items": [{"gap": "x"}]}])
    )


def test_json_keeps_every_digit_and_key(read, local):
    content = (
        '{"big": 12345678901234567890123, "money": 99999999999999.99, "pi": 3.14159265358979323846,'
        ' "mixed": 1, "a": 1, "A": 2, "": 3, "words": "is: 1.123456789012", "any":'
        ' [[0.123456789012345678901]]}\n{"mixed": "x"}\n'
    )
    assert read(content, "a.jsonl") == [
        (
            "12345678901234567890123",
            Decimal("99999999999999.99"),
            "3.14159265358979323846",
            "1",
            1,
            2,
            "3",
            "is: 1.123456789012",
            "[[0.123456789012345678901]]",
        ),
        (None, None, None, "x", None, None, None, None, None),
    ]


def test_a_key_on_the_last_of_many_lines_is_kept(read):
    rows = read(jsonl([{"id": 1, "pad": "x" * 100}] * 50_000 + [{"id": 2, "late": 1}]), "a.jsonl")
    assert (len(rows), rows[-1]) == (50_001, (2, None, 1))


@pytest.mark.parametrize(
    ("name", "content", "words"),
    [
        ("a.jsonl", '{"a": 1}\n\n{"a": ', "line 3  This is not valid JSON"),
        ("a.jsonl", 'start\n{"a": 1}\nend\n', "And at line 3: This is not valid JSON"),
        ("a.jsonl", '{"a": 1}\n[1]\n', "line 2  This is not a JSON object"),
        ("a.jsonl", '{"a": 1, "a": 2}\n', "line 1  The object has a key twice"),
        ("a.json", '[\n{"a": 1},\n{"a": 2}\n', "line 4  This is not valid JSON"),
        ("a.json", '[\n{"a": 1},\n{"a": x}]', "line 3  This is not valid JSON"),
        ("a.jsonl", b'{"a": 1}\n{"a": "\xe9"}\n', "line 2  The text is not valid utf-8"),
        ("a.parquet", parquet({"a": range(1000)})[:-20], "cannot be read as Parquet"),
        ("a.parquet", "Not Found", "is not parquet"),
        ("a.parquet", parquet({"a": pa.array([1], pa.timestamp("ns"))}), "nanoseconds"),
        (
            "a.parquet",
            parquet({"a": pa.array([1], pa.duration("s"))}),
            "which BigQuery does not have",
        ),
        ("a.avro", avro({"a": "long"}, [{"a": n} for n in range(1000)])[:-200], "cut short"),
        ("a.xlsx", xlsx(one=[["a"], [1]], two=[["b"], [2]]), "add `sheet: two`"),
        ("a.xlsx", xlsx(one=[["a"], [1]])[:-50], "cut short"),
        ("a.xlsx", xlsx(one=[["a", "b"], *[[1, 2]] * 200, [1, 2, 3]]), "row 202"),
    ],
    ids=lambda value: value if isinstance(value, str) and len(value) < 45 else "",
)
def test_held(held, name, content, words):
    assert words in held(content, name)


def test_parquet_keeps_its_types(site):
    columns = {
        "n": pa.array([1], pa.int8()),
        "text": pa.array(["12"]).dictionary_encode(),
        "money": pa.array([Decimal("1.25")], pa.decimal128(10, 2)),
        "vast": pa.array([Decimal("1." + "1" * 39)], pa.decimal256(45, 39)),
        "unsigned": pa.array([2**64 - 1], pa.uint64()),
        "clock": pa.array([AT], pa.timestamp("ns")),
        "instant": pa.array([AT], pa.timestamp("us", "Europe/Paris")),
        "time": [AT.time()],
        "bytes": [b"\0\xff"],
        "items": [[{"day": DAY}]],
        "pairs": pa.array([[("k", 1)]], pa.map_(pa.string(), pa.int64())),
        "grid": [[[1], [2, 3]]],
        "gaps": [[1, None]],
    }
    site.loader()
    site.deliver("in/a.parquet", parquet(columns))
    assert site.rows() == [
        (
            *(
                1,
                "12",
                Decimal("1.25"),
                "1." + "1" * 39,
                str(2**64 - 1),
                AT,
                AT.replace(tzinfo=dt.UTC),
                AT.time(),
                b"\0\xff",
            ),
            [{"day": DAY}],
            {"key_value": [{"key": "k", "value": 1}]},
            {
                "list": [
                    {"element": {"list": [{"element": 1}]}},
                    {"element": {"list": [{"element": 2}, {"element": 3}]}},
                ]
            },
            {"list": [{"element": 1}, {"element": None}]},
        )
    ]


def test_a_null_array_is_stored_as_an_empty_one_at_any_depth(local):
    local.loader()
    records = [{"a": None, "s": {"b": None}}, {"a": [1], "s": {"b": [2]}}]
    local.land("in/a.parquet", parquet({key: [record[key] for record in records] for key in "as"}))
    local.deliver("in/b.jsonl", jsonl(records))
    assert local.rows("SELECT ARRAY_LENGTH(a), ARRAY_LENGTH(s.b) FROM t") == [
        (0, 0),
        (0, 0),
        (1, 1),
        (1, 1),
    ]


def test_formats_mix_in_one_table(local):
    local.loader()
    local.land("in/a.parquet", parquet({"ID": [1], "kg": [1]}))
    local.land("in/b.parquet", parquet({"ID": [2], "kg": [2]}))
    local.land("in/c.jsonl", jsonl([{"id": 3, "kg": 0.5}]))
    local.land("in/d.jsonl", "")
    local.deliver("in/e.csv", "kg;id\n1,5;4\n")
    assert local.rows() == [(1, 1.0), (2, 2.0), (3, 0.5), (4, 1.5)]
    assert "row 2" in local.refuse("in/f.parquet", parquet({"id": ["5", "six"]}))


@pytest.mark.parametrize("codec", ["null", "deflate", "snappy", "zstandard"])
def test_avro(read, codec):
    place = {"type": "record", "name": "Place", "fields": [{"name": "zip", "type": "string"}]}
    fields = {
        "n": ["null", "int"],
        "at": {"type": "long", "logicalType": "timestamp-micros"},
        "money": {"type": "bytes", "logicalType": "decimal", "precision": 9, "scale": 2},
        "id": {"type": "string", "logicalType": "uuid"},
        "size": {"type": "enum", "name": "Size", "symbols": ["S", "M"]},
        "start": place,
        "stops": {"type": "array", "items": "Place"},
        "pairs": {"type": "map", "values": "long"},
        "either": ["long", "string"],
    }
    at, id = AT.replace(tzinfo=dt.UTC), uuid.UUID(int=5)
    values = (None, at, Decimal("1.25"), id, "M", {"zip": "007"}, [{"zip": "1"}], {"k": 1}, "x")
    assert read(avro(fields, [dict(zip(fields, values, strict=True))], codec=codec), "a.avro") == [
        (
            *values[:3],
            str(id),
            *values[4:7],
            [{"key": "k", "value": 1}],
            {"long_value": None, "string_value": "x"},
        )
    ]


def test_a_sheet_of_notes_is_passed_over_and_numbers_may_be_text(read):
    content = xlsx(
        notes=[["Exported at night"], ["By", "a job"]], data=[["a", "b"], ["1,5", 2.644]]
    )
    assert read(content, "a.xlsx") == [(1.5, 2.644)]


def test_workbook(site):
    rows = [
        ["Stock at the depot"],
        [],
        [None, "code", "zip", "kg", "day", "at", "ok", "result"],
        [None, "007", 420, 2.644, DAY, dt.datetime(2025, 3, 27), True, 1],
        [],
        [None, "8", 73110, 3.125, DAY, dt.datetime(2025, 3, 27, 12, 30), False, "#DIV/0!"],
    ]
    site.loader(sheet="stock")
    site.deliver("in/a.XLSX", xlsx({"C4": "00000", "C6": "00000"}, notes=[["words"]], Stock=rows))
    assert site.rows() == [
        ("007", "00420", 2.644, DAY, dt.datetime(2025, 3, 27), True, "1"),
        ("8", "73110", 3.125, DAY, dt.datetime(2025, 3, 27, 12, 30), False, "#DIV/0!"),
    ]
