"""Google's rules that the emulators do not have, each imposed by a proxy."""

import math
import re

import pytest
from proxy import sql_of

from bqfeed.gcp.clients import Google
from bqfeed.gcp.retyping import retyping
from bqfeed.schema import Field, Table, TableName

TOO_QUICK = (400, "invalidQuery", "Exceeded rate limits: too many table update operations.")
LARGE = "id,note\n" + "".join(f"{n},{n * 7919:050}\n" for n in range(3000))


@pytest.mark.parametrize("done", range(1, 9))
def test_a_change_of_types_that_stops_at_any_statement_loses_nothing(
    cloud, proxies, no_pauses, done
):
    cuts = [done]

    def cut_short(request):
        statements = sql_of(request.job).split(";\n")
        if cuts and any("RENAME COLUMN" in each for each in statements):
            cloud.bigquery.query(";\n".join(statements[: cuts.pop()])).result()
            return TOO_QUICK
        return None

    cloud.loader()
    cloud.deliver("in/a.csv", "id,a,b\n1,10,11\n")
    cloud.loader(columns={"a": "STRING", "b": "STRING"})
    proxies.bigquery.fault = cut_short
    cloud.deliver("in/b.csv", "id,a,b\n2,x,y\n")
    assert not cuts
    assert cloud.records() == [{"a": "10", "b": "11", "id": 1}, {"a": "x", "b": "y", "id": 2}]


def test_a_member_is_widened_in_place(cloud):
    old, new = (Field("s", "STRUCT", fields=(Field("n", type),)) for type in ("INT64", "FLOAT64"))
    (statement,) = retyping(Table(TableName("d", "t"), (old,)), [old], [new], (), 0)
    assert statement.endswith("SET DATA TYPE STRUCT<`n` FLOAT64>")


def test_listings_with_no_checksums(cloud, proxies):
    def encrypted(request, reply):
        for item in reply.get("items", ()):
            item.pop("crc32c", None)
            item.pop("md5Hash", None)

    proxies.storage.amend = encrypted
    cloud.loader(mode="replace", files="latest", columns={"rate": "INT64"})
    for rate in (11, 17):
        cloud.deliver("in/a.csv", f"rate\n{rate}\n")
    assert "line 2" in cloud.refuse("in/a.csv", "rate\nxx\n")
    assert cloud.rows("SELECT rate FROM t") == [(17,)]


def test_another_accounts_job_is_passed_by(cloud, proxies, large_files):
    cloud.loader(checks={"min_rows": 10**6})
    cloud.refuse("in/a.csv", LARGE)
    theirs = [job["jobReference"]["jobId"] for job in proxies.bigquery.jobs]
    denial = (403, "accessDenied", "Permission bigquery.jobs.get denied on job.")
    proxies.bigquery.fault = lambda request: (
        denial if any(id in request.path for id in theirs) else None
    )
    cloud.loader()
    assert cloud.run().results[0].rows == 3000


@pytest.fixture
def slow(proxies, monkeypatch):
    """Jobs whose configuration has one of these texts go on running until the time is up."""
    texts, running_jobs = [], []
    left = property(lambda _: 0 if texts and running_jobs else math.inf)
    monkeypatch.setattr(Google, "seconds_left", left)

    def running(request, reply):
        if "status" in reply and any(text in str(reply.get("configuration")) for text in texts):
            reply["status"] = {"state": "RUNNING"}
            running_jobs.append(request)

    proxies.bigquery.amend = running
    return texts


def test_a_script_that_outlasts_a_call_is_taken_up_and_not_started_again(cloud, slow):
    cloud.project.query("CREATE TABLE t (n INT64)")
    cloud.loader(table="u", then=[{"sql": {"query": "INSERT INTO t VALUES (4242)"}}])
    cloud.land("in/a.csv", "id\n1\n")
    slow.append("4242")
    assert cloud.project.wake(feeds=["f"]).results[-1].transient
    slow.clear()
    assert cloud.run().ok and cloud.rows("SELECT n FROM t") == [(4242,)]
    cloud.deliver("in/b.csv", "id\n2\n")
    assert len(cloud.rows("SELECT n FROM t")) == 2


def test_large_files_that_outlast_a_call_are_each_loaded_once(cloud, proxies, slow, large_files):
    cloud.loader()
    cloud.land("in/a.csv", LARGE)
    cloud.land("in/b.csv", LARGE + "-1,x\n")
    slow.append("b.csv")
    assert not cloud.project.wake(feeds=["f"]).ok
    slow.clear()
    assert cloud.run().results[0].rows == 6001
    loads = {
        job["jobReference"]["jobId"]
        for job in proxies.bigquery.jobs
        if "load" in job["configuration"]
    }
    assert len(loads) == 2


def test_every_statement_on_a_table_that_demands_a_filter_has_one(cloud, proxies):
    cloud.project.query(
        "CREATE TABLE t (id INT64, day DATE, n INT64, note STRING) PARTITION BY day"
    )
    cloud.project.query("INSERT INTO t VALUES (1, '2025-01-01', 1, 'kept')")

    def demanding(request, reply):
        if reply.get("tableReference", {}).get("tableId") == "t":
            reply["requirePartitionFilter"] = True

    proxies.bigquery.amend = demanding
    proxies.bigquery.jobs.clear()
    cloud.loader(mode="merge", primary_key="id")
    cloud.deliver("in/a.csv", "id,day,n\n2,2025-01-02,0.5\n")
    statements = [each for job in proxies.bigquery.jobs for each in sql_of(job).split(";\n")]
    reads = [each for each in statements if re.search(r"(FROM|JOIN) \S*\.`t`", each)]
    assert len(reads) > 2 and all("`day` >=" in each for each in reads)


def test_a_check_may_name_a_table_by_its_short_name(cloud, proxies):
    cloud.project.query("CREATE TABLE shops AS SELECT 1 AS id")
    cloud.loader(checks={"holds": "shop IN (SELECT id FROM shops)"})
    cloud.deliver("in/a.csv", "shop\n1\n")
    asking = [
        job["configuration"]["query"]
        for job in proxies.bigquery.jobs
        if "FROM shops" in sql_of(job)
    ]
    assert asking and all("defaultDataset" in query for query in asking)


@pytest.mark.parametrize(
    "options",
    [
        {"mode": "merge", "sequence_by": "at"},
        {"mode": "merge", "sequence_by": "at", "ignore_null_updates": True},
        {"mode": "history", "sequence_by": "at"},
        {"mode": "history", "snapshot": True},
    ],
    ids=str,
)
def test_floats_as_keys_and_sequences(cloud, options):
    """The judge of statements knows that BigQuery partitions no window by a float."""
    cloud.loader(primary_key="id", **options)
    cloud.deliver("in/2025-03-01.csv", "id,at,state\n1.5,10.25,new\n")
    cloud.deliver("in/2025-03-02.csv", "id,at,state\n1.5,10.5,paid\n")
    assert ("paid",) in cloud.rows("SELECT state FROM t")


@pytest.mark.parametrize("mode", ["merge", "history"])
def test_a_merge_deletes_only_from_the_partitions_that_have_its_keys(
    cloud, proxies, monkeypatch, mode
):
    monkeypatch.setattr("bqfeed.writing.modes.merge._WORTH_PRUNING", 0)
    cloud.loader(mode=mode, primary_key="id", sequence_by="v", partition_by="day")
    cloud.deliver("in/a.csv", "id,v,day\n1,1,2025-01-01\n2,1,2025-02-01\n3,1,2025-03-31\n4,1,\n")
    proxies.bigquery.jobs.clear()
    cloud.deliver("in/b.csv", "id,v,day\n1,2,2025-06-01\n3,2,2025-03-31\n4,2,2025-06-01\n")
    statements = (each for job in proxies.bigquery.jobs for each in sql_of(job).split(";\n"))
    (delete,) = (each for each in statements if re.match(r"DELETE FROM \S*\.`t`", each))
    assert re.findall(r"\d{4}-[\d-]+", delete) == [
        "2025-01-01",
        "2025-01-02",
        "2025-03-31",
        "2025-04-01",
    ]
    current = "WHERE valid_to IS NULL" * (mode == "history")
    assert cloud.rows(f"SELECT id, v FROM t {current}") == [(1, 2), (2, 1), (3, 2), (4, 2)]


def test_a_plain_table_is_exported_by_a_free_extract_job(cloud, proxies, large_files):
    cloud.loader(
        then=[{"export": {"from": "t", "to": "out/t.csv"}}], mode="replace", files="latest"
    )
    cloud.deliver("in/a.csv", LARGE)
    assert any("extract" in job["configuration"] for job in proxies.bigquery.jobs)
    assert sorted(cloud.files("out")["out/t.csv"].decode().split()) == sorted(LARGE.split())


def test_json_with_a_decimal_that_the_exact_mode_refuses(cloud):
    import oracle

    from bqfeed.dialect import Dialect

    def parses(text):
        return oracle.evaluate(f"SELECT {Dialect().safe_cast(repr(text), 'JSON')} IS NOT NULL")

    assert parses('[-0.507299, "12345678901234567890123"]') == [[True]]
    assert parses("[12345678901234567890123]") == [[False]]


def test_files_with_too_many_partitions_for_one_job_go_in_several(cloud, proxies):
    def at_most_two(request):
        days = set(re.findall(r"2025-01-0\d", str(request.job)))
        return (400, "resourcesExceeded", "Too many partitions produced") if len(days) > 2 else None

    cloud.loader(partition_by="day")
    for day in range(1, 6):
        cloud.land(f"in/{day}.csv", f"day\n2025-01-0{day}\n")
    proxies.bigquery.fault = at_most_two
    assert sum(result.rows for result in cloud.run().results) == len(cloud.rows()) == 5
    wide = "day\n2025-01-07\n2025-01-08\n2025-01-09\n"
    assert "may cover 4,000" in cloud.refuse("in/6.csv", wide)


def test_a_value_that_its_column_would_round_holds_its_file(cloud, proxies):
    def with_a_scale(request, reply):
        if reply.get("tableReference", {}).get("tableId") == "t":
            reply["schema"]["fields"][0] |= {"precision": "5", "scale": "2"}

    cloud.project.query("CREATE TABLE t (price NUMERIC)")
    proxies.bigquery.amend = with_a_scale
    cloud.loader()
    cloud.land("in/a.csv", "price\n1.10\n")
    assert "would be rounded to 2 decimals" in cloud.refuse("in/b.csv", "price\n1.125\n")
    assert cloud.rows("SELECT COUNT(*) FROM t") == [(1,)]


def test_an_external_table_takes_only_classic_names(cloud):
    cloud.loader(mode="external")
    assert '"pr\u00e9nom"' in cloud.refuse("in/a.csv", "id,pr\u00e9nom\n1,Zo\u00eb\n")


@pytest.mark.parametrize("moment", ["write_drafts", "format_of"])
def test_an_export_that_a_rival_overtakes_is_made_again(cloud, monkeypatch, no_pauses, moment):
    from bqfeed.steps import export

    own = getattr(export, moment)

    def after_a_rival(*arguments, **options):
        monkeypatch.setattr(export, moment, own)
        cloud.deliver("in/b.csv", "n\n2\n")
        return own(*arguments, **options)

    cloud.loader(then=[{"export": {"query": "SELECT n FROM t ORDER BY n", "to": "out/all.csv"}}])
    monkeypatch.setattr(export, moment, after_a_rival)
    cloud.deliver("in/a.csv", "n\n1\n")
    assert cloud.reports() == {"all": ["1", "2"]}


def test_a_large_result_in_no_order_is_billed_once(cloud, proxies, large_files):
    query = "SELECT * EXCEPT (_source_file) FROM t"
    cloud.loader(then=[{"export": {"query": query, "to": "out/t.csv"}}])
    cloud.deliver("in/a.csv", LARGE)
    assert sorted(cloud.reports()["t"]) == sorted(LARGE.split()[1:])
    assert any("extract" in job["configuration"] for job in proxies.bigquery.jobs)
