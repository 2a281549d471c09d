"""How many jobs the work takes, and what they carry."""

import datetime as dt

import pytest
from proxy import sql_of
from sites import problems


@pytest.mark.parametrize(
    "options", [{}, {"mode": "merge", "primary_key": "id"}], ids=["append", "merge"]
)
def test_a_small_batch_takes_one_job_and_an_idle_event_none(cloud, proxies, leftovers, options):
    cloud.loader("in/{part}.csv", **options)
    cloud.deliver("in/0.csv", "id\n0\n")
    paths = [f"in/{number}.csv" for number in range(1, 41)]
    for number, path in enumerate(paths, 1):
        cloud.land(path, f"id\n{number}\n")
    jobs = proxies.bigquery.jobs
    jobs.clear()
    report = cloud.project.wake(paths=paths)
    assert report.results[0].rows == 40 and len(jobs) == 1
    assert all(
        job["configuration"]["labels"]
        == {"bqfeed_feed": "f", "bqfeed_step": "load", "bqfeed_run": report.run}
        for job in jobs
    )
    jobs.clear()
    assert cloud.project.wake(paths=["in/1.csv", "elsewhere.csv"]).results == []
    assert jobs == []
    assert leftovers() == []


def test_with_a_long_ledger_an_idle_event_takes_one_job_however_many_steps_follow(
    cloud, proxies, monkeypatch
):
    monkeypatch.setattr("bqfeed.gcp.warehouse._MOST_GLANCED", 2)
    cloud.loader(
        then=[
            {"sql": {"query": "SELECT * FROM t", "table": "u"}},
            {"export": {"from": "u", "to": "out/u.csv"}},
        ]
    )
    cloud.deliver("in/a.csv", "id\n1\n")
    proxies.bigquery.jobs.clear()
    assert cloud.project.wake(paths=["in/a.csv"]).results == []
    assert len(proxies.bigquery.jobs) == 1


def test_an_unchanged_download_takes_no_job(cloud, proxies, web):
    steps = [
        {"fetch": {"url": web.serve("/a", "id\n1\n"), "to": "in/a.csv"}},
        {"load": {"table": "t"}},
    ]
    cloud.define({"f": {"trigger": {"schedule": "0 * * * *"}, "steps": steps}})
    cloud.run()
    cloud.now = dt.datetime.now(dt.UTC) + dt.timedelta(hours=1)
    proxies.bigquery.jobs.clear()
    assert [result.outcome for result in cloud.run().results] == ["unchanged"]
    assert proxies.bigquery.jobs == []


def test_the_cap_on_bytes_billed_and_the_dry_run(cloud, proxies):
    cloud.environment["maximum_bytes_billed"] = "1GB"
    steps = [
        {"sql": {"query": "SELECT 1 AS a", "table": "a"}},
        {"sql": {"query": "SELECT 2 AS b", "table": "b", "maximum_bytes_billed": "2GiB"}},
    ]
    cloud.define({"f": {"trigger": {"schedule": "0 * * * *"}, "steps": steps}})
    assert "about $" in cloud.cli("check").out and cloud.table("a") is None
    cloud.run()
    caps = {
        sql_of(job): job["configuration"].get("query", {}).get("maximumBytesBilled")
        for job in proxies.bigquery.jobs
    }
    assert (caps["SELECT 1 AS a"], caps["SELECT 2 AS b"]) == (str(10**9), str(2**31))


def test_other_buckets_and_projects(cloud, emulators):
    cloud.storage.create_bucket(bucket := cloud.prefix.replace("_", "-"))
    cloud.environment["buckets"] = {"out": f"gs://{bucket}/reports"}
    second = f"second-project.{cloud.prefix}"
    cloud.environment["datasets"]["other"] = second
    query = "SELECT other.id FROM other.t AS other, `other.t` AS again WHERE 'other.t' != ''"
    cloud.define(
        {
            "f": {
                "trigger": {"table": "other.t"},
                "steps": [{"export": {"query": query, "to": "out/a.csv"}}],
            }
        }
    )
    cloud.project.query("CREATE TABLE other.t AS SELECT 1 AS id")
    assert not problems(cloud.project.wake(tables=[f"{second}.t"]))
    assert cloud.storage.bucket(bucket).blob("reports/a.csv").download_as_bytes() == b"id\n1\n"


def test_more_records_than_fit_a_request_go_through_a_load_job(cloud, monkeypatch):
    monkeypatch.setattr("bqfeed.gcp.transaction._MOST_PARAMETER_BYTES", 10)
    cloud.loader()
    cloud.deliver("in/a.csv", "id\n1\n")
    assert cloud.run().results == [] and cloud.rows() == [(1,)]


def test_a_table_that_demands_a_partition_filter_can_be_replaced(cloud):
    cloud.project.query(
        "CREATE TABLE t (day DATE) PARTITION BY day OPTIONS (require_partition_filter = TRUE)"
    )
    cloud.loader("in/a.csv", mode="replace")
    cloud.deliver("in/a.csv", "day\n2025-03-04\n")
    cloud.deliver("in/a.csv", "day\n2025-03-05\n")
    assert cloud.rows("SELECT day FROM t WHERE day > '2000-01-01'") == [(dt.date(2025, 3, 5),)]
    assert cloud.table().filtered_by == "day"


def test_types_that_only_bigquery_holds(cloud):
    cloud.loader(columns={"v": "BIGNUMERIC"})
    cloud.deliver("in/a.csv", "v\n1.5\n")
    assert cloud.types() == {"v": "BIGNUMERIC"}
    assert "line 2" in cloud.refuse("in/b.csv", "v\nmany\n")


def test_a_small_result_is_read_once_for_its_partitions_and_for_its_order(cloud, proxies):
    daily = {"table": "u", "mode": "replace_partitions", "partition_by": "day"}
    steps = [
        {"sql": {"query": "SELECT day, n / 2 AS half FROM t WHERE day = @day", **daily}},
        {"export": {"query": "SELECT day FROM u ORDER BY -half", "to": "out/u.csv"}},
    ]
    cloud.loader("in/{day:%Y%m%d}.csv", steps)
    cloud.deliver("in/20250301.csv", "day,n\n2025-03-01,1\n")
    proxies.bigquery.jobs.clear()
    cloud.deliver("in/20250302.csv", "day,n\n2025-03-02,2\n")
    verbs = [sql_of(job).split()[0] for job in proxies.bigquery.jobs]
    assert verbs == ["BEGIN", "SELECT", "BEGIN", "SELECT", "UPDATE", "INSERT"]
    assert cloud.reports() == {"u": ["2025-03-02", "2025-03-01"]}
