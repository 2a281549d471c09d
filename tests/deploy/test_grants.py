import re

import pytest
from deploy.deployed import deploy

from bqfeed.deploy.needs import Dataset
from bqfeed.deploy.triggers import MOST_NOTIFICATIONS, log_filter, shared_prefixes
from bqfeed.patterns import Pattern
from bqfeed.sqltext.references import references


def test_rights_are_on_just_what_the_steps_name(prod):
    prod.environment |= {
        "buckets": {"in": "gs://drop", "out": "gs://reports/x", "unused": "gs://unused"},
        "datasets": {"ga": "acme-ga.analytics_1", "crm": "vendor.crm"},
        "polled_datasets": ["crm"],
    }
    prod.write("f.sql", "CREATE FUNCTION util.f() AS ((SELECT MAX(r) FROM money.rates))")
    query = (
        "SELECT util.f() FROM ga.events e, e.items JOIN `bigquery-public-data.geo.zips` USING (z)"
    )
    steps = [
        {"fetch": {"url": "https://x.test/${KEY}", "to": "raw/a", "headers": {"A": "${TOKEN}"}}},
        {"load": {"from": "in/*.csv", "table": "shop.orders"}},
        {"recipe": {"from": "a.t", "table": "shop.u", "transforms": [{"union": "b.t"}]}},
        {"export": {"query": query, "to": "out/a.csv"}},
    ]
    feed = {"trigger": {"table": "crm.accounts"}, "notify": "${HOOK}", "steps": steps}
    prod.define({"f": feed}, functions=["f.sql"])
    deployment = deploy(prod)
    by_role = {}
    for grant in (grant for grant in deployment.grants if grant["to"] == "function"):
        by_role.setdefault(grant["role"].removeprefix("roles/"), []).append(grant["resource"])
    own = ("bqfeed_state", "bqfeed_state_staging", "shop", "util")
    read = ("acme-data.a", "acme-data.b", "acme-data.money", "acme-ga.analytics_1", "vendor.crm")
    assert by_role == {
        "bigquery.jobUser": ["acme-data"],
        "bigquery.dataEditor": [f"acme-data.{name}" for name in own],
        "bigquery.dataViewer": list(read),
        "storage.objectUser": ["acme-feeds", "reports"],
        "storage.objectViewer": ["drop"],
        "storage.bucketViewer": ["acme-feeds", "drop"],
        "secretmanager.secretAccessor": ["HOOK", "KEY", "TOKEN"],
    }
    terraform = "".join(file.read_text() for file in deployment.folder.glob("*.tf"))
    assert not re.search(
        r"roles/(owner|editor|viewer|[\w.]*[aA]dmin)|all(Authenticated)?Users", terraform
    )
    assert "vendor" not in terraform

    granted, asked = prod.cli("deploy").out.split("Ask the owners")
    assert "roles/bigquery.dataViewer on dataset acme-ga.analytics_1: f reads ga.events" in granted
    assert "roles/bigquery.dataViewer on dataset vendor.crm: f watches crm.accounts" in asked


def test_what_a_view_reads_is_granted_too(cloud, emulators):
    cloud.project.query(
        "CREATE TABLE other.t AS SELECT 1 AS n; CREATE VIEW main.v AS SELECT n FROM other.t"
    )
    cloud.define({"f": {"steps": [{"export": {"query": "SELECT n FROM v", "to": "a.csv"}}]}})
    line = f"{cloud.prefix}_other: f reads t through the view v"
    assert line in cloud.cli("deploy", "--views").out and line not in cloud.cli("deploy").out


@pytest.mark.parametrize(
    ("sql", "read", "written"),
    [
        ("SELECT * FROM a.t, b.u AS x, x.items i, i.parts JOIN v ON x.k = v.k", "a.t b.u v", ""),
        ("SELECT (SELECT 1 FROM s.hits), EXTRACT(DAY FROM s.at) FROM a.s", "a.s", ""),
        ("SELECT 1 FROM a.t WHERE t.x IS DISTINCT FROM t.y ORDER BY t.x, t.y", "a.t", ""),
        ("WITH c AS (SELECT 1 FROM sales.t) SELECT 1 FROM c AS sales", "sales.t", ""),
        ("SELECT 1 FROM b.u AS a, `a.t`, `a`.items", "b.u a.t", ""),
        ("SELECT 1 FROM (SELECT 1 FROM sales.t) sales, sales.rows", "sales.t", ""),
        (
            "SELECT 1 FROM raw.sales UNION ALL SELECT 1 FROM sales.sales",
            "raw.sales sales.sales",
            "",
        ),
        (
            "SELECT 1 FROM (a.t JOIN b.u USING (k)), UNNEST([t.x, t.y]) WITH OFFSET, c.v",
            "a.t b.u c.v",
            "",
        ),
        (
            "SELECT 1 FROM my-project.a.t, `b.e_*` -- FROM c.v\nWHERE x = 'FROM d.w'",
            "my-project.a.t b.e_*",
            "",
        ),
        (
            "SELECT NET.HOST(u), SAFE.a.f(u), SAFE.LOG(1) FROM b.rows_of(TABLE c.t)",
            "a.f b.rows_of c.t",
            "",
        ),
        (
            "MERGE a.t USING b.u ON TRUE WHEN MATCHED THEN UPDATE SET t.x = 1, t.y = 2",
            "a.t b.u",
            "a.t",
        ),
        (
            "CREATE TEMP TABLE x AS SELECT 1 FROM a.t; DELETE x WHERE TRUE; DROP TABLE b.u",
            "a.t b.u",
            "b.u",
        ),
        (
            "IF EXISTS (SELECT 1 FROM a.t) THEN DELETE FROM b.u WHERE TRUE; CALL c.p(); END IF",
            "a.t b.u c.p",
            "b.u",
        ),
        ("SELECT 1 FROM _SESSION.x, a.t", "a.t", ""),
        ("FROM a.t |> EXTEND 1 AS n, s.n AS m |> JOIN b.u USING (n)", "a.t b.u", ""),
        ("CREATE MODEL a.m AS SELECT * FROM b.u", "b.u", "a.m"),
    ],
)
def test_names_in_sql(sql, read, written):
    uses = references(sql)
    assert uses.written == set(written.split())
    assert (uses.read | uses.routines) - uses.written == set(read.split()) - uses.written


def test_buckets_in_sql_count_only_as_options():
    uses = references("""
        CREATE FUNCTION f() RETURNS INT64 LANGUAGE js
        OPTIONS (library = ['gs://aa/x', 'gs://bb/y']) AS '';
        EXPORT DATA OPTIONS (uri = 'gs://out/*', format = 'CSV') AS SELECT 'gs://text/x'""")
    assert (uses.buckets_read, uses.buckets_written) == ({"aa", "bb"}, {"out"})


def test_what_cannot_be_derived_is_said(prod):
    prod.define({"f": {"steps": [{"sql": {"query": "EXECUTE IMMEDIATE 'SELECT 1'"}}]}})
    assert "EXECUTE IMMEDIATE" in deploy(prod).warnings[0]


def test_notifications_are_shared_and_announce_each_file_once():
    starts = {f"in/{team}/{number}_" for team in "abc" for number in range(9)} | {"x/", "x/y/"}
    prefixes = shared_prefixes(starts)
    assert prefixes == ["in/a/", "in/b/", "in/c/", "x/"]
    assert len(prefixes) == MOST_NOTIFICATIONS
    assert shared_prefixes({f"{number}/" for number in range(9)}) == [""]


def test_the_log_filter_takes_the_watched_tables_only():
    filter = log_filter({Dataset("x.com:p", "d"): [Pattern.parse("events_{day:%Y%m%d}")]})
    (regex,) = re.findall(r'=~"(.*)"', filter)
    for table in ("events_20260313", "events_20260313$20260313"):
        assert re.search(regex, f"projects/x.com:p/datasets/d/tables/{table}")
    for other in ("d/tables/events_intraday_20260313", "dd/tables/events_20260313"):
        assert not re.search(regex, f"projects/x.com:p/datasets/{other}")
