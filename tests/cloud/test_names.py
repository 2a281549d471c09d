"""Which dataset or bucket a name in the project stands for. Nothing is sent."""

import pytest

from bqfeed.gcp.clients import Google
from bqfeed.gcp.store import BucketStore
from bqfeed.gcp.user_sql import with_datasets
from bqfeed.spec.models import Environment


@pytest.mark.parametrize(
    "sql",
    [
        "SELECT sales.a, ~f(sales.b) FROM ~sales, ~u JOIN ~v USING (k) ORDER BY 1, sales.a",
        "SELECT EXTRACT(DAY FROM sales.at), EXTRACT(DAY FROM (sales.at)) FROM ~sales",
        "SELECT a IS DISTINCT FROM sales.b, sales.c FROM ~sales WHERE a LIKE sales.d",
        "SELECT 1 FROM ((~sales JOIN ~u ON a IS NOT DISTINCT FROM sales.a) CROSS JOIN ~v)",
        "SELECT 1 FROM (SELECT sales.a, sales.b FROM ~sales), UNNEST([1, sales.a]), ~u",
        "CREATE TABLE IF NOT EXISTS ~t LIKE ~u; DELETE FROM ~t WHERE TRUE; CALL ~p()",
        "MERGE ~sales USING ~u ON TRUE WHEN MATCHED THEN UPDATE SET a = 1, sales.b = 2",
    ],
)
def test_a_dataset_is_mapped_in_the_names_of_tables_and_never_of_columns(sql):
    mapped = with_datasets(sql.replace("~", "sales."), {"sales": "p.d"})
    assert mapped == sql.replace("~", "`p`.`d`.")


def test_a_path_is_in_the_bucket_of_its_innermost_folder():
    buckets = {"out": "gs://out", "out/public": "gs://web/data/", "in/": "gs://drop"}
    store = BucketStore(Google(Environment(storage="gs://own", buckets=buckets)))
    for path, address in {
        "outer/a": "gs://own/outer/a",
        "out/a": "gs://out/a",
        "out/public/a": "gs://web/data/a",
        "in/a": "gs://drop/a",
    }.items():
        assert (store.address(path), store.paths_of(address)) == (address, [path])
