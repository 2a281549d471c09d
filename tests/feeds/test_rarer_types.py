"""BIGNUMERIC and GEOGRAPHY through a feed's life on the laptop."""

import io
from decimal import Decimal

import pyarrow.parquet as pq
import pytest

VAST = "123456789012345678901234567890.00000000000000000000000000000000000001"
COLUMNS = {"balance": "BIGNUMERIC", "place": "GEOGRAPHY"}


def test_they_are_merged_and_undone_exactly(local):
    local.loader(mode="merge", primary_key="balance", columns=COLUMNS)
    local.deliver("in/1.csv", f'balance,place\n{VAST},POINT(1 2)\n-1e3,"LINESTRING(0 0, 1 1)"\n')
    first = local.rows("SELECT balance, place FROM t")
    assert first == [(-1000, "LINESTRING(0 0, 1 1)"), (Decimal(VAST), "POINT(1 2)")]
    local.deliver("in/2.csv", "balance,place\n-1000.0,point(4.9 52.4)\n")
    assert (-1000, "POINT(4.9 52.4)") in local.rows("SELECT balance, place FROM t")
    assert local.cli("undo", "in/2.csv", "--yes").status == 0
    assert local.rows("SELECT balance, place FROM t") == first


@pytest.mark.parametrize("row", ["many,POINT(1 2)", "1e-39,POINT(1 2)", "1,POINT(1 95)", "1,Oslo"])
def test_a_value_that_does_not_fit_is_held_with_its_line(local, row):
    local.loader(columns=COLUMNS)
    assert "line 3" in local.refuse("in/1.csv", f"balance,place\n1,POINT(0 0)\n{row}\n")


def test_steps_that_follow_keep_every_digit(local):
    total = "SELECT SUM(balance) * 2 AS twice, [ANY_VALUE(place)] AS places FROM t"
    flat = "SELECT twice, places[0] AS place FROM u"
    local.loader(
        columns=COLUMNS,
        then=[
            {"sql": {"query": total, "table": "u"}},
            {"export": {"query": flat, "to": "out/u.csv"}},
            *({"export": {"from": "u", "to": f"out/u.{kind}"}} for kind in ("jsonl", "parquet")),
        ],
    )
    local.deliver("in/1.csv", f"balance,place\n{VAST},POINT(1 2)\n")
    twice = "246913578024691357802469135780.00000000000000000000000000000000000002"
    files = local.files("out")
    assert files["out/u.csv"].decode() == f"twice,place\n{twice},POINT(1 2)\n"
    assert files["out/u.jsonl"].decode() == f'{{"twice":"{twice}","places":["POINT(1 2)"]}}\n'
    assert pq.read_table(io.BytesIO(files["out/u.parquet"])).to_pylist() == [
        {"twice": twice, "places": ["POINT(1 2)"]}
    ]


def test_a_querys_whole_numbers_join_a_bignumeric_column(local):
    local.project.query("CREATE TABLE u AS SELECT BIGNUMERIC '0.5' AS n")
    step = {"sql": {"query": "SELECT 2 AS n", "table": "u", "mode": "append"}}
    local.define({"f": {"steps": [step]}})
    local.run("f")
    assert local.rows("SELECT n FROM u") == [(0.5,), (2,)]


def test_an_export_of_an_array_with_a_null_fails_as_in_bigquery(local):
    step = {"export": {"query": "SELECT [1, NULL] AS ns", "to": "out/a.jsonl"}}
    local.define({"f": {"steps": [step]}})
    assert "NULL element" in local.trouble("f")


@pytest.mark.parametrize("options", [{"mode": "external"}, {"checks": {"unique": "balance"}}])
def test_a_bignumeric_is_read_in_place_and_checked(local, options):
    local.loader(columns=COLUMNS, **options)
    local.deliver("in/1.csv", "balance,place\n1.5,POINT(1 2)\n")
    local.deliver("in/2.csv", "balance,place\n2,POINT(3 4)\n")
    assert local.rows("SELECT balance FROM t") == [(1.5,), (2,)]
