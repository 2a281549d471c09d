"""A large plain file goes straight to BigQuery, and gives what the embedded reader would."""

import datetime as dt
import gzip
import random

import pytest
from writers import avro, jsonl, parquet

ROWS = 12_000
DAY = dt.date(2025, 3, 27)
pytestmark = pytest.mark.usefixtures("large_files")
rng = random.Random(1)
CODES = [f"0{rng.getrandbits(80)}" for _ in range(ROWS)]


def csv(last="", first=""):
    return (
        f"id;code;kg;day\n{first}"
        + "".join(f"{n};{code};4;27/03/2025\n" for n, code in enumerate(CODES))
        + last
    )


def records():
    return [
        {"id": n, "code": code, "kg": 0.5 if n == ROWS - 1 else 4, "day": DAY}
        for n, code in enumerate(CODES)
    ]


def loaded_from(proxies):
    return [
        uri
        for job in proxies.bigquery.jobs
        for uri in job["configuration"].get("load", {}).get("sourceUris", ())
    ]


LATE_FRACTION = csv().removesuffix("4;27/03/2025\n") + "0,5;27/03/2025\n"
FORMS = {
    "csv": lambda: LATE_FRACTION,
    "csv.gz": lambda: gzip.compress(LATE_FRACTION.encode()),
    "jsonl": lambda: jsonl(records()),
    "parquet": lambda: parquet(
        {key: [row[key] for row in records()] for key in ("id", "code", "kg", "day")}
    ),
    "avro": lambda: avro(
        {
            "id": "long",
            "code": "string",
            "kg": "double",
            "day": {"type": "int", "logicalType": "date"},
        },
        records(),
    ),
}


@pytest.mark.parametrize("form", FORMS)
def test_it_is_loaded_by_bigquery_with_types_from_every_value(cloud, proxies, leftovers, form):
    cloud.loader()
    assert cloud.deliver(f"in/a.{form}", FORMS[form]()).results[0].rows == ROWS
    assert [uri.rpartition("/")[2] for uri in loaded_from(proxies)] == [f"a.{form}"]
    assert cloud.types() == {"id": "INT64", "code": "STRING", "kg": "FLOAT64", "day": "DATE"}
    assert cloud.rows("SELECT * FROM t WHERE kg < 1") == [
        (ROWS - 1, CODES[-1], 0.5, DAY, f"in/a.{form}")
    ]
    assert leftovers() == []


def test_only_its_ends_pass_through_the_process(cloud, proxies, monkeypatch):
    monkeypatch.setattr("bqfeed.gcp.store._CHUNK", 1 << 14)
    monkeypatch.setattr("bqfeed.reading.limits.CHUNK_CHARACTERS", 1 << 16)
    cloud.loader()
    content = csv() + csv().partition("\n")[2] * 3
    cloud.land("in/small.csv", "id,code\n-1,x\n")
    assert cloud.deliver("in/a.csv", content).results[0].rows == 4 * ROWS + 1
    assert proxies.storage.bytes_downloaded < len(content) / 4


@pytest.mark.parametrize(
    ("last", "words"),
    [
        ("x;1;1;27/03/2025\n", '"x"'),
        ("1;2\n", "2 fields"),
        ("1;caf\udce9;1;27/03/2025\n", "encoding"),
    ],
    ids=["value", "ragged", "bytes"],
)
def test_a_bad_one_is_held_with_its_line(cloud, last, words):
    cloud.loader(columns={"id": "INT64"})
    message = cloud.refuse("in/a.csv", csv(last).encode(errors="surrogateescape"))
    assert f"line {ROWS + 2}" in message and words in message


def test_spaces_are_read_as_on_the_laptop(cloud, proxies):
    cloud.loader()
    cloud.deliver("in/a.csv", csv('-1;" kept ";1;\n;;;\n-2; trimmed ;1;\n'))
    assert cloud.rows("SELECT code FROM t WHERE id < 0 OR id IS NULL") == [
        (" kept ",),
        ("trimmed",),
    ]
    assert len(loaded_from(proxies)) == 1


def test_quotes_are_read_by_bigquery_and_only_a_line_break_in_them_costs_a_second_load(
    cloud, proxies
):
    cloud.loader()
    cloud.land("in/a.csv", csv('-1;"a;""b""";1;\n-2;6" nail;1;;\n'))
    cloud.deliver("in/b.csv", csv('-3;"two\nlines";1;\n') + csv().partition("\n")[2])
    codes = cloud.rows("SELECT code FROM t WHERE id < 0 ORDER BY id DESC")
    assert codes == [('a;"b"',), ('6" nail',), ("two\nlines",)]
    loads = [
        job["configuration"]["load"]
        for job in proxies.bigquery.jobs
        if "load" in job["configuration"]
    ]
    ways = sorted((load["sourceUris"][0][-5:], load["allowQuotedNewlines"]) for load in loads)
    assert ways == [("a.csv", False), ("b.csv", False), ("b.csv", True)]
    assert [result.rows for result in cloud.project.history()] == [3 * ROWS + 3]


@pytest.mark.parametrize(
    "last", ["Total;;48000;\n", ";;;\nFor information only;;;\n", "\n(12000 rows)\n"]
)
def test_its_totals_and_notes_are_left_out_by_bigquery(cloud, proxies, last):
    cloud.loader()
    (result,) = cloud.deliver("in/a.csv", csv(last)).results
    assert result.rows == ROWS and "Left out: 1" in result.reason
    assert len(loaded_from(proxies)) == 1


def test_a_total_at_the_unseen_end_of_a_gzip(cloud):
    cloud.loader()
    content = gzip.compress(csv("Total;;48000;\n").encode())
    assert cloud.deliver("in/a.csv.gz", content).results[0].rows == ROWS


def test_a_tie_is_settled_by_line(cloud):
    cloud.loader(mode="merge", primary_key="id")
    cloud.deliver("in/a.csv", csv("5;last;1;\n", first="5;zzz;1;\n"))
    assert cloud.rows("SELECT code FROM t WHERE id = 5") == [("last",)]


def test_an_overwrite_during_the_load_is_noticed(cloud, proxies, no_pauses):
    contents = [csv("-1;new;1;\n")]

    def overwrite(request):
        if request.job and "load" in request.job["configuration"] and contents:
            cloud.land("in/a.csv", contents.pop())

    cloud.loader()
    proxies.bigquery.fault = overwrite
    cloud.deliver("in/a.csv", csv())
    assert cloud.run().results == []
    assert cloud.rows("SELECT COUNT(*) FROM t") == [(ROWS + 1,)]
