"""`tables`, `sample`, and what `history` says of time and cost."""

from feeds.steps import export, sql

import bqfeed


def test_tables_says_where_each_comes_from(site):
    site.loader(
        then=[sql("other.s", "SELECT SUM(n) AS n FROM t"), export("s", "SELECT * FROM other.s")]
    )
    assert "no tables yet" in site.cli("tables").out
    site.deliver("in/a.csv", "n\n1\n2\n")
    first, second = site.project.tables()
    assert (first.rows, first.sources) == (2, ["f: Adds the rows of in/* to the table t"])
    assert second.sources[0].endswith("from t") and second.readers == [
        "f: Writes the file out/s.csv"
    ]
    assert "_source_file  STRING" in site.cli("tables", "t").out
    assert 'Closest match: "t"' in site.cli("tables", "tt").err


def test_history_has_each_steps_seconds_and_bytes(site, monkeypatch):
    if site.is_cloud:  # the emulator bills nothing
        monkeypatch.setattr("google.cloud.bigquery.QueryJob.total_bytes_billed", 10)
    site.loader("in/{x}.csv", [sql("s", "SELECT @x AS x"), export("{x}", "SELECT * FROM s")])
    told = [(r.step, r.seconds, r.billed) for r in site.deliver("in/a.csv", "n\n1\n").results]
    assert [(r.step, r.seconds, r.billed) for r in site.project.history()] == told
    assert all(seconds and bool(billed) == site.is_cloud for _, seconds, billed in told)


def test_a_sample_has_the_exact_types(cloud):
    cloud.project.query("""
        CREATE TABLE t AS SELECT n, NUMERIC '1.5' AS m, DATETIME '2025-03-03 01:02:03' AS d,
            TIMESTAMP '2025-03-03 01:02:03' AS t, b'x' AS b, [STRUCT(1 AS a, 'z' AS s)] AS r,
            CAST(NULL AS DATE) AS nothing, JSON '{"a":1}' AS j, BIGNUMERIC '-1.5' AS big
        FROM UNNEST([1, 1, 1]) AS n""")
    laptop = bqfeed.Project(cloud.folder)
    assert laptop.sample("t", "cloud", rows=2) == 2
    assert laptop.tables("t")[0].columns == cloud.project.tables("t")[0].columns
    assert list(laptop.query("SELECT * FROM t AS x")) == cloud.rows("SELECT * FROM t AS x")[:2]
    assert laptop.sample("t", "cloud", confirm=lambda text: "the 2 rows" not in text) == 0
