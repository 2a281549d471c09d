"""A large load stores long, varied text in a way of its own, which nothing later may notice."""

import duckdb
import pytest
from writers import parquet

KEYS = [f"{n * 7919:032x}é" for n in range(300)]
FILE = "id,Key,kind\n" + "".join(f"{n},{key},shop\n" for n, key in enumerate(KEYS))


@pytest.fixture(autouse=True)
def every_file_is_large(monkeypatch):
    monkeypatch.setattr("bqfeed.reading.staging._LARGE", 0)
    monkeypatch.setattr("bqfeed.steps.load.file_writing._WORTH_A_SECOND_READING", 0)


def packed(local):
    with duckdb.connect(local.folder / ".bqfeed/warehouse.duckdb") as db:
        found = (
            "SELECT DISTINCT column_name FROM pragma_storage_info('t') WHERE compression = 'ZSTD'"
        )
        return [name for (name,) in db.execute(found).fetchall()]


def test_it_is_merged_into_corrected_and_erased(local):
    local.loader(mode="merge", primary_key="id")
    local.deliver("in/a.csv", FILE)
    assert packed(local) == ["Key"]
    local.deliver("in/b.csv", "id,key,kind,more\n1,new,shop,x\n")
    local.project.query("UPDATE t SET key = NULL WHERE id = 2")
    local.project.erase("t", "id = 0")
    assert local.rows("SELECT key FROM t ORDER BY id") == [("new",), (None,), *zip(KEYS[3:])]


def test_the_largest_file_speaks_for_all_whatever_its_own_types(local):
    local.loader(columns={"id": "STRING"})
    local.land("in/a.parquet", parquet({"id": [1], "Key": ["short"]}))
    local.deliver("in/b.parquet", parquet({"id": [2] * len(KEYS), "Key": KEYS}))
    assert packed(local) == ["Key"]
    assert local.rows("SELECT id, COUNT(*) FROM t GROUP BY id") == [("1", 1), ("2", 300)]


def test_its_column_can_be_given_another_type(local):
    local.loader(mode="replace", files="latest", allow_shrink=True)
    local.deliver("in/a.csv", FILE)
    identity = local.table().identity
    assert packed(local) == ["Key"]
    local.loader(mode="replace", files="latest", allow_shrink=True, columns={"Key": "INT64"})
    local.deliver("in/b.csv", "id,Key,kind\n1,2,shop\n")
    assert (local.rows("SELECT key FROM t"), local.table().identity) == ([(2,)], identity)
