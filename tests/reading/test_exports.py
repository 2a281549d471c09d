"""Values, wrappers and folders, as other products write them."""

import datetime as dt
import json
from decimal import Decimal

import pytest
from writers import avro, jsonl, parquet


@pytest.mark.parametrize(
    ("delimiter", "amounts"),
    [
        (
            ",",
            {"$1,200.00": "1200", "3.5%": "0.035", "(12.00)": "-12", "-$5": "-5", "$1,200": "1200"},
        ),
        (",", {"USD 7": "7", "$(1,000.5)": "-1000.5", "\u22122": "-2", "+£0.50": "0.5", "4": "4"}),
        (
            ";",
            {"1.234,50-": "-1234.5", "12,5 %": "0.125", "1 200,00 €": "1200", "kr. 1.200": "1200"},
        ),
    ],
)
def test_a_declared_number_takes_money_and_percentages(site, delimiter, amounts):
    site.loader(columns={"amount": "NUMERIC"})
    lines = (f'{n}{delimiter}"{text}"\n' for n, text in enumerate(amounts))
    site.deliver("in/a.csv", f"id{delimiter}amount\n{''.join(lines)}")
    assert site.rows("SELECT amount FROM t ORDER BY id") == [
        (Decimal(n),) for n in amounts.values()
    ]


@pytest.mark.parametrize("text", ["SKU12", "$", "--5", "(5", "$5%x", "1.200 €"])
def test_but_no_other_text(held, text):
    assert "line 2" in held(f"id;amount\n1;{text}\n", columns={"amount": "NUMERIC"})


FILES = {
    "dashes": "id,cpc,sign\n1, --,-\n",
    "both": "id,cpc,sign\n2,-,-\n3,0.5,+\n",
    "none": "id,cpc,sign\n4,2,+\n",
}


@pytest.mark.parametrize("order", ["dashes both none", "none dashes both", "dashes,both,none"])
def test_dashes_among_numbers_are_no_value_whichever_file_is_first(site, order):
    site.loader()
    for batch in order.split():
        for name in batch.split(","):
            site.land(f"in/{name}.csv", FILES[name])
        site.run()
    rows = site.rows("SELECT id, cpc, sign FROM t")
    assert rows == [(1, None, "-"), (2, None, "-"), (3, 0.5, "+"), (4, 2.0, "+")]


def test_a_dash_is_no_key(local):
    local.loader(mode="merge", primary_key="id")
    local.deliver("in/a.csv", "id,n\n1,2\n")
    assert "line 3" in local.refuse("in/b.csv", "id,n\n2,2\n-,3\n")


def test_versions_are_text_from_the_first(local):
    local.loader()
    local.deliver("in/a.csv", "appVersion,release_price,build\n1.1,1.1,7\n")
    local.deliver("in/b.csv", "appVersion,release_price,build\n1.10,1.10,8\n")
    assert local.rows() == [("1.1", 1.1, 7), ("1.10", 1.1, 8)]
    assert "1.10 comes after" in local.refuse(
        "in/c.csv", "appVersion,release_price,build\n2,2,8.10\n"
    )


def test_short_dotted_dates_and_times_finer_than_bigquery(site):
    site.loader(columns={"seen": "DATETIME"})
    site.deliver("in/a.csv", "day;seen\n22.02.25;2025-03-13 14:59:33.4902609\n")
    assert site.rows() == [(dt.date(2025, 2, 22), dt.datetime(2025, 3, 13, 14, 59, 33, 490260))]


@pytest.mark.parametrize(("encoding", "text"), [("windows-1252", "Pâté"), ("gbk", "女")])
def test_utf8_is_not_garbled_by_a_legacy_encoding(local, encoding, text):
    local.loader(encoding=encoding)
    local.deliver("in/a.csv", f"id,dish\n1,{text}\n".encode(encoding))
    local.deliver("in/b.csv", "id,dish\n" + "0,plain\n" * 200_000 + "2,Crème 中\n")
    assert local.rows("SELECT dish FROM t WHERE id > 0 ORDER BY id") == [(text,), ("Crème 中",)]


PAGE = {"meta": {"seen": [{"x": 1}]}, "result": {"more": False, "items": [{"id": 1}, {"id": 2}]}}


@pytest.mark.parametrize(
    "content",
    [json.dumps(PAGE, indent=1), jsonl([PAGE, {"result": {"items": None}}]), json.dumps([PAGE])],
)
def test_records_under_a_key(site, content):
    site.loader(records="result.items")
    site.deliver("in/a.json", content)
    assert site.rows() == [(1,), (2,)]
    assert 'no "result"' in site.refuse("in/b.json", '{"error": "quota"}')
    assert "not valid JSON" in site.refuse("in/c.json", json.dumps(PAGE)[:-8])


def test_one_row_of_a_list_suggests_records(local):
    local.loader()
    assert (
        "`records: result.items`" in local.deliver("in/a.json", json.dumps(PAGE)).results[0].reason
    )


@pytest.mark.parametrize("indent", [None, 1])
def test_a_list_that_is_too_long_for_one_row_is_read_in_pieces(local, indent):
    local.loader()
    items = [{"id": n, "text": "x" * 1000} for n in range(9000)]
    local.refuse("in/a.json", json.dumps({"n": 1, "result": {"items": items}}, indent=indent))
    local.follow("in that list")
    assert local.rows("SELECT COUNT(DISTINCT id) FROM t") == [(9000,)]


def test_rows_as_lists(read):
    content = '{"values": [["town", "code", "n"], ["Ely", "01", 5], ["Hull", "02"]]}'
    assert read(content, "a.json", records="values") == [("Ely", "01", 5), ("Hull", "02", None)]


def test_empty_objects_and_records(local):
    local.loader()
    local.land("in/a.jsonl", '{"id": 1, "lines": [{}, {}]}\n')
    empty = {"type": "record", "name": "None", "fields": []}
    local.deliver("in/b.avro", avro({"id": "long", "lines": empty}, [{"id": 2, "lines": {}}]))
    assert local.rows("SELECT TO_JSON_STRING(lines) FROM t ORDER BY id") == [
        ("[{},{}]",),
        ("null",),
    ]


def test_debeziums_decimals_are_exact(site):
    price = {
        "field": "price",
        "name": "org.apache.kafka.connect.data.Decimal",
        "parameters": {"scale": "2"},
    }
    schema = {"fields": [{"field": "after", "fields": [price]}]}
    changes = (
        {"after": {"id": n, "price": text, "kg": 0.5}, "op": "c", "source": {"lsn": n}}
        for n, text in enumerate(["Cg==", "FA=="])
    )
    site.loader(mode="merge", primary_key="id", envelope="debezium")
    site.deliver("in/a.jsonl", jsonl({"schema": schema, "payload": each} for each in changes))
    assert site.rows("SELECT SUM(price), SUM(kg) FROM t") == [(Decimal("0.3"), 1.0)]
    assert site.types()["price"] == "NUMERIC"


def test_a_spark_folder(site):
    site.loader("in/**")
    part = parquet({"units": [3]})
    for folder in (
        "day=2025-03-14/month=09/shop=A%2FB",
        "day=2025-03-15/month=10/shop=__HIVE_DEFAULT_PARTITION__",
    ):
        site.land(f"in/{folder}/part-0.parquet", part)
    for marker in ("_SUCCESS", "_started_1", "_committed_1", "_common_metadata", "x_$folder$"):
        site.land(f"in/{marker}", "{}")
    site.run()
    assert site.rows() == [(3, dt.date(2025, 3, 14), 9, "A/B"), (3, dt.date(2025, 3, 15), 10, None)]


def test_a_folder_does_not_take_the_place_of_a_column(local):
    local.loader("in/day={day}/*", path_columns="day")
    local.deliver("in/day=mon/a.csv", "n\n1\n")
    assert local.rows() == [(1, "mon")]


def test_a_delta_table_is_held(site):
    site.loader("in/**")
    site.land("in/stock/_delta_log/00000000000000000000.json", "{}")
    assert "Delta table" in site.refuse("in/stock/day=1/part-0.parquet", parquet({"units": [3]}))
    site.follow("only ever added")
    assert site.rows() == [(3, 1)]
