"""Exports are spelled the same on both back ends, and leave nothing stale."""

import datetime as dt
import gzip
import io
import json

import openpyxl
import pyarrow.parquet as pq
import pytest

EVERY_TYPE = """
    SELECT 9007199254740993 AS n, 1.0 AS whole, 0.1 AS part, 1e20 AS vast, NUMERIC '1.50' AS money,
        TRUE AS ok, DATE '2025-03-04' AS day, DATETIME '2025-03-04 08:30:00.500' AS clock,
        TIME '08:30:00' AS time, TIMESTAMP '2025-03-04 08:30:00+01' AS instant, b'hi' AS bytes,
        '' AS empty, CAST(NULL AS STRING) AS missing, '=1+1, "x"' AS text"""
NUMBERS = (
    "SELECT n, CONCAT('a\\nb', CAST(n AS STRING)) AS text FROM UNNEST(GENERATE_ARRAY(1, 30)) AS n"
    " ORDER BY n DESC"
)
LINES = [f'{n},"a\nb{n}"\n'.encode() for n in range(30, 0, -1)]


@pytest.fixture(params=["small", "large"])
def export(request, site, monkeypatch):
    """In the cloud, a large result is written by BigQuery itself."""
    if request.param == "large":
        if not site.is_cloud:
            pytest.skip("The laptop has one way to export.")
        monkeypatch.setattr("bqfeed.gcp.warehouse.BigQueryWarehouse._is_small", lambda *_: False)

    def export(query, to, **options):
        site.define({"f": {"steps": [{"export": {"query": query, "to": f"out/{to}", **options}}]}})
        site.run("f")
        assert site.files(".bqfeed/drafts") == {}
        return {path.removeprefix("out/"): content for path, content in site.files("out").items()}

    return export


def test_csv_spelling(export):
    assert (
        export(EVERY_TYPE, "a.csv")["a.csv"].decode()
        == "n,whole,part,vast,money,ok,day,clock,time,instant,bytes,empty,missing,text\n"
        "9007199254740993,1,0.1,1e+20,1.5,true,2025-03-04,2025-03-04 08:30:00.5,08:30:00,"
        '2025-03-04 07:30:00 UTC,aGk=,"",,"=1+1, ""x"""\n'
    )


def test_json_lines_spelling(export):
    query = (
        "SELECT 1 AS n, NUMERIC '1.50' AS money, [STRUCT(DATE '2025-03-04' AS day, 0.5 AS v)] AS"
        " items, JSON '{\"a\":1}' AS doc"
    )
    assert json.loads(gzip.decompress(export(query, "a.jsonl.gz")["a.jsonl.gz"])) == {
        "n": 1, "money": "1.5", "items": [{"day": "2025-03-04", "v": 0.5}], "doc": {"a": 1},
    }  # fmt: skip


@pytest.mark.parametrize("order", ["n DESC", "1 DESC", "-n", "LENGTH(text) DESC, text DESC"])
def test_one_file_has_one_header_and_keeps_the_order(export, order):
    files = export(NUMBERS.replace("n DESC", order), "a.csv.gz")
    assert gzip.decompress(files["a.csv.gz"]) == b"n,text\n" + b"".join(LINES)


def test_the_order_may_be_by_a_column_that_is_not_exported(export):
    query = "SELECT -n AS minus, FROM UNNEST([2, 10, 1]) AS n ORDER BY n LIMIT 2"
    assert export(query, "a.tsv", header=False) == {"a.tsv": b"-1\n-2\n"}


def test_shards_are_numbered_and_none_is_left_over(export, site):
    site.land("out/a_summary.csv", "not a shard")
    files = export(NUMBERS, "a_*.csv", max_file_size="100B")
    assert files.pop("a_summary.csv")
    assert list(files) == [f"a_{number:012}.csv" for number in range(4)]
    assert all(
        len(content) <= 100 and content.startswith(b"n,text\n") for content in files.values()
    )
    assert b"".join(content.removeprefix(b"n,text\n") for content in files.values()) == b"".join(
        LINES
    )
    assert export(f"SELECT * FROM ({NUMBERS}) WHERE FALSE", "a_*.csv") == {
        "a_000000000000.csv": b"n,text\n",
        "a_summary.csv": b"not a shard",
    }


@pytest.mark.parametrize(
    ("to", "options"), [("a.parquet", {}), ("a_*.parquet", {"max_file_size": 200})]
)
def test_parquet(export, to, options):
    files = export(NUMBERS, to, **options)
    assert (len(files) > 1) == bool(options)
    assert [
        n for content in files.values() for n in pq.read_table(io.BytesIO(content))["n"].to_pylist()
    ] == list(range(30, 0, -1))


def test_in_a_workbook_text_is_text_and_nothing_is_rounded(site):
    site.define({"f": {"steps": [{"export": {"query": EVERY_TYPE, "to": "out/a.xlsx"}}]}})
    site.run("f")
    header, cells = openpyxl.load_workbook(io.BytesIO(site.files("out")["out/a.xlsx"])).active.rows
    row = {
        name.value: (cell.value, cell.data_type) for name, cell in zip(header, cells, strict=True)
    }
    assert (row["text"], row["n"], row["money"]) == (
        ('=1+1, "x"', "s"),
        ("9007199254740993", "s"),
        (1.5, "n"),
    )
    assert (row["instant"][0], row["missing"][0]) == (dt.datetime(2025, 3, 4, 7, 30), None)


def test_nested_columns_in_csv_are_named(local):
    local.define(
        {
            "f": {
                "steps": [
                    {
                        "export": {
                            "query": "SELECT 1 AS a, [1] AS b, STRUCT(1 AS x) AS c",
                            "to": "a.csv",
                        }
                    }
                ]
            }
        }
    )
    assert "arrays or structs in: b, c" in local.trouble("f")


def test_a_failure_in_mid_query_leaves_the_earlier_file(local):
    local.land("out/a.csv", "earlier")
    query = "SELECT 1 / (n - 300000) AS v FROM UNNEST(GENERATE_ARRAY(1, 300000)) AS n"
    local.define({"f": {"steps": [{"export": {"query": query, "to": "out/a.csv"}}]}})
    assert "zero" in local.trouble("f")
    assert local.files("out") | local.files(".bqfeed/drafts") == {"out/a.csv": b"earlier"}


@pytest.mark.parametrize("options", [{}, {"checks": {"min_rows": 1}}])
def test_a_result_of_many_row_groups_keeps_its_order(local, options):
    local.project.query(
        "CREATE TABLE t AS SELECT MOD(n * 7919, 500009) AS n FROM UNNEST(GENERATE_ARRAY(0, 500008))"
        " AS n"
    )
    local.define(
        {
            "f": {
                "steps": [
                    {
                        "export": {
                            "query": "SELECT n FROM t ORDER BY n",
                            "to": "out/a.csv",
                            **options,
                        }
                    }
                ]
            }
        }
    )
    local.run("f")
    assert local.files("out")["out/a.csv"].split()[1:] == [b"%d" % n for n in range(500_009)]


def test_a_file_name_cannot_choose_the_folder(local):
    local.define(
        {
            "f": {
                "trigger": {"file": "in/x{name}.csv"},
                "steps": [{"export": {"query": "SELECT 1 AS v", "to": "out/{name}/a.csv"}}],
            }
        }
    )
    assert "not a path inside" in local.refuse("in/x...csv", "")
    assert not (local.folder / "a.csv").exists()


@pytest.mark.parametrize(
    ("options", "content"),
    [
        ({"bom": True}, "\ufeffname\nZoë\n".encode()),
        ({"encoding": "windows-1252"}, b"name\nZo\xeb\n"),
        ({"encoding": "utf-16"}, "\ufeffname\nZoë\n".encode("utf-16-le")),
    ],
)
def test_an_export_for_excel(site, options, content):
    def define(name):
        export = {"query": f"SELECT '{name}' AS name", "to": "out/a.csv", **options}
        site.define({"f": {"steps": [{"export": export}]}})

    define("Zoë")
    site.run("f")
    if options.get("encoding") == "windows-1252":
        define("Łódź")
        assert 'no "Ł", which is in row 2' in site.trouble("f")
    assert site.files("out") == {"out/a.csv": content}
