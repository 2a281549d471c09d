"""Rival and stalled workers, failing requests, and what a user is told."""

import random
import sys

import pytest
from crashes import Crash
from google.auth.exceptions import DefaultCredentialsError
from proxy import sql_of


def once(matches, act):
    """A fault for the first request that matches."""
    spent = []

    def fault(request):
        if not spent and matches(request):
            spent.append(True)
            return act()
        return None

    return fault


def is_commit(request):
    return "BEGIN TRANSACTION" in sql_of(request.job)


@pytest.mark.parametrize(
    "options", [{}, {"mode": "merge", "primary_key": "id"}], ids=["append", "merge"]
)
def test_a_stalled_worker_cannot_commit_over_a_rival(
    cloud, proxies, leftovers, no_pauses, monkeypatch, options
):
    cloud.loader(**options)
    cloud.deliver("in/0.csv", "id\n0\n")
    cloud.land("in/1.csv", "id\n1\n")

    def rival():
        cloud.land("in/2.csv", "id\n2\n")
        assert cloud.start("run").wait() == 0

    proxies.bigquery.fault = once(is_commit, rival)
    assert cloud.run().results == []
    assert len(no_pauses) == 1
    assert cloud.rows() == [(0,), (1,), (2,)] and leftovers() == []


def test_a_commit_whose_reply_is_lost_is_not_repeated(cloud, proxies):
    cloud.loader()
    proxies.bigquery.fault = once(is_commit, lambda: "lose reply")
    assert cloud.deliver("in/a.csv", "id\n1\n").results[0].rows == 1
    assert cloud.rows() == [(1,)]


def test_a_storm_of_failures_and_lost_replies_changes_nothing(
    cloud, proxies, web, monkeypatch, no_pauses
):
    monkeypatch.setattr("bqfeed.gcp.clients._FIRST_PAUSE", 0.001)
    rng, faults = random.Random(1), []

    def storm(request):
        faults.append(
            rng.choice(
                [(429, "rateLimitExceeded"), (503, "backendError"), "lose reply", *[None] * 8]
            )
        )
        return faults[-1]

    steps = [
        {"fetch": {"url": web.serve("/a", "id\n1\n2\n"), "to": "in/a.csv"}},
        {"load": {"table": "t"}},
        {"sql": {"query": "SELECT COUNT(*) AS n FROM t", "table": "u", "mode": "append"}},
        {"export": {"query": "SELECT n FROM u", "to": "out/u.csv"}},
    ]
    cloud.define({"f": {"trigger": {"schedule": "0 0 1 1 *"}, "steps": steps}})
    proxies.bigquery.fault = proxies.storage.fault = storm
    cloud.run()
    assert faults.count("lose reply") > 3
    assert cloud.files("out") == {"out/u.csv": b"n\n2\n"}


def test_bigquerys_own_rate_limit_is_a_403(cloud, proxies):
    proxies.bigquery.fault = once(lambda request: request.job, lambda: (403, "rateLimitExceeded"))
    assert cloud.rows("SELECT 1") == [(1,)]


def test_retries_end_at_the_deadline_and_say_that_the_failure_is_transient(cloud, proxies):
    cloud.loader()
    cloud.land("in/a.csv", "id\n1\n")
    proxies.bigquery.fault = lambda request: (503, "backendError")
    (result,) = cloud.project.wake(paths=["in/a.csv"], seconds=1).results
    assert (result.outcome, result.transient) == ("failed", True)


def test_a_worker_that_comes_back_takes_up_its_job(cloud, proxies, leftovers, monkeypatch):
    from bqfeed.gcp.staging import Staging

    def die(*_, **__):
        raise Crash

    cloud.define(
        {
            "f": {
                "trigger": {"file": "in/*"},
                "steps": [{"sql": {"query": "SELECT 7 AS v", "table": "t"}}],
            }
        }
    )
    cloud.land("in/a", "")
    with monkeypatch.context() as patch, pytest.raises(Crash):
        patch.setattr(Staging, "_discard", die)
        cloud.run()
    assert cloud.bigquery.get_table(*leftovers()).expires
    cloud.run()
    assert [sql_of(job) for job in proxies.bigquery.jobs].count("SELECT 7 AS v") == 1
    assert cloud.rows("SELECT * FROM t") == [(7,)] and leftovers() == []


@pytest.mark.parametrize(
    ("service", "refusal", "remedy"),
    [
        (
            "bigquery",
            (
                403,
                "accessDenied",
                "User does not have bigquery.jobs.create permission in project p.",
            ),
            "roles/bigquery.jobUser",
        ),
        (
            "storage",
            (403, "forbidden", "a@p does not have storage.objects.list access to the bucket."),
            "roles/storage.objectViewer",
        ),
        ("bigquery", (403, "quotaExceeded", "Quota exceeded."), "batch_window"),
        (
            "bigquery",
            (
                400,
                "invalid",
                "Cannot read and write in different locations: source: EU, destination: US",
            ),
            "`location`",
        ),
    ],
)
def test_a_refusal_comes_once_with_its_remedy(cloud, proxies, service, refusal, remedy):
    cloud.loader()
    cloud.land("in/a.csv", "id\n1\n")
    getattr(proxies, service).fault = lambda request: (
        refusal if service == "storage" or request.job else None
    )
    assert cloud.trouble().count(remedy) == 1


def test_a_dataset_in_another_location(cloud, emulators):
    from google.cloud import bigquery

    dataset = bigquery.Dataset(f"test-project.{cloud.prefix}_main")
    dataset.location = "EU"
    cloud.bigquery.create_dataset(dataset)
    cloud.loader()
    assert "is in EU, but the environment's location is US" in cloud.refuse("in/a.csv", "id\n1\n")


@pytest.mark.parametrize("pattern", ["in/*", "in/a.csv"])
def test_a_missing_bucket(cloud, emulators, pattern):
    cloud.environment["storage"] = "gs://no-such-bucket"
    cloud.loader(pattern)
    assert "gcloud storage buckets create gs://no-such-bucket" in cloud.trouble()


PRODUCTION = "environments: {prod: {project: p, location: EU, storage: 'gs://bucket'}}\n"


def test_missing_credentials(local, monkeypatch):
    def none_found(*_):
        raise DefaultCredentialsError

    monkeypatch.setattr("google.auth.default", none_found)
    monkeypatch.delenv("BIGQUERY_EMULATOR_HOST", raising=False)
    local.write("feeds.yaml", PRODUCTION)
    result = local.cli("query", "SELECT 1", "--env", "prod")
    assert result.status == 1 and "gcloud auth application-default login" in result.err


def test_the_missing_extra(local, monkeypatch):
    for name in [name for name in sys.modules if name.startswith("bqfeed.gcp")]:
        monkeypatch.delitem(sys.modules, name)
    monkeypatch.setitem(sys.modules, "google.auth", None)
    local.write("feeds.yaml", PRODUCTION)
    result = local.cli("run", "--env", "prod")
    assert result.status == 2 and "gcp extra" in result.err
