"""`doctor`, and what surrounds a deployment: its state, its probe and its end."""

import base64
import json

import pytest
from deploy.deployed import in_process, push
from deploy.test_command import STAND_IN

from bqfeed.deploy.names import deployment_name

PROJECT = "/v1/projects/test-project"


@pytest.fixture
def services(emulators, cloud, web, monkeypatch):
    """Google's other services, all well. `answer` changes what one says."""

    def answer(service, path, reply):
        web.serve(f"/{service}{PROJECT}{path}", json.dumps(reply) if reply else (404,))

    monkeypatch.setenv("BQFEED_SERVICES_EMULATOR_HOST", web.url)
    web.serve(f"/cloudresourcemanager{PROJECT}:testIamPermissions", lambda r: r.send(200, r.body))
    answer("cloudbilling", "/billingInfo", {"billingEnabled": True})
    for api in ("cloudresourcemanager", "secretmanager"):
        answer("serviceusage", f"/services/{api}.googleapis.com", {"state": "ENABLED"})
    answer("cloudscheduler", "/locations/us-central1", {"locationId": "us-central1"})
    answer("secretmanager", "/secrets/KEY/versions/latest", {"state": "ENABLED"})
    fetch = {"fetch": {"url": "https://x.test/${KEY}", "to": "in/a.csv"}}
    cloud.define({"f": {"steps": [fetch, {"load": {"from": "in/*.csv", "table": "t"}}]}})
    return answer


def diagnoses(site, *arguments):
    done = site.cli("doctor", "--json", *arguments)
    return done.status, {each["subject"]: each for each in json.loads(done.out)["diagnoses"]}


def test_doctor_finds_nothing_wrong_and_makes_nothing(cloud, services):
    status, found = diagnoses(cloud)
    assert (status, {each["state"] for each in found.values()}) == (0, {"ok"})
    assert {"your rights", "the secret KEY", "the bucket feeds"} < set(found)
    assert not [d for d in cloud.bigquery.list_datasets() if cloud.prefix in d.dataset_id]


@pytest.mark.parametrize(
    ("service", "path", "reply", "remedy"),
    [
        ("cloudresourcemanager", ":testIamPermissions", {"permissions": []}, "roles/run.admin"),
        ("cloudresourcemanager", ":testIamPermissions", None, "Give its id"),
        ("cloudbilling", "/billingInfo", {"billingEnabled": False}, "billing projects link"),
        (
            "serviceusage",
            "/services/secretmanager.googleapis.com",
            {"state": "DISABLED"},
            "services enable secretmanager",
        ),
        ("cloudscheduler", "/locations/us-central1", None, "scheduler_region"),
        ("secretmanager", "/secrets/KEY/versions/latest", None, "secrets create KEY"),
        ("secretmanager", "/secrets/KEY/versions/latest", {"state": "DISABLED"}, "versions add"),
    ],
)
def test_doctor_gives_each_problem_its_remedy(cloud, services, service, path, reply, remedy):
    services(service, path, reply)
    done = cloud.cli("doctor")
    assert (done.status, done.out.count("problem "), remedy in done.out) == (1, 1, True), done.out


def test_doctor_sees_a_dataset_that_is_missing_or_elsewhere(cloud, services):
    from google.cloud import bigquery

    far = bigquery.Dataset(f"test-project.{cloud.prefix}_main")
    far.location = "EU"
    cloud.bigquery.create_dataset(far)
    cloud.define({"f": {"steps": [{"sql": {"query": "SELECT * FROM nowhere.t", "table": "u"}}]}})
    problems = [each["detail"] for each in diagnoses(cloud)[1].values() if each["remedy"]]
    assert sorted(problems) == ["It does not exist.", "It is in EU, not US."]


def test_a_question_that_fails_is_no_verdict(cloud, services, web):
    web.serve(f"/cloudbilling{PROJECT}/billingInfo", (403, '{"error": {"message": "No."}}'))
    assert diagnoses(cloud)[1]["billing"]["state"] == "unknown"


def test_the_deep_trials_run_and_leave_nothing(cloud, services):
    _, found = diagnoses(cloud, "--deep")
    states = {subject: each["state"] for subject, each in found.items()}
    assert states["of rival commits, one gets through, and is seen at once"] == "ok", found
    assert states["a column keeps its values in a new type"] == "ok", found
    assert not [d for d in cloud.bigquery.list_datasets() if "bqfeed_doctor" in d.dataset_id]


@pytest.fixture
def tofu(cloud, services, web, tmp_path, monkeypatch):
    """Gives the calls of a stand-in for OpenTofu. Pub/Sub hands a message to the function."""
    (tmp_path / "tofu").write_text(STAND_IN)
    (tmp_path / "tofu").chmod(0o755)
    (tmp_path / "plan").write_text("2\n")
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.setattr("bqfeed.deploy.probe._SECONDS", 0)
    cloud.loader()
    function = in_process(cloud)

    def publish(request):
        (message,) = json.loads(request.body)["messages"]
        function(push(json.loads(base64.b64decode(message["data"]))))
        request.send(200, "{}")

    web.serve(topic(cloud), publish)
    return lambda: (tmp_path / "calls").read_text().splitlines()


def topic(site):
    return f"/pubsub{PROJECT}/topics/{deployment_name(site.project.config)}-ticks:publish"


def test_deployed_is_said_only_when_the_function_answers_with_these_feeds(cloud, tofu, web):
    assert "has answered" in cloud.cli("deploy", "--apply", "--yes").err
    cloud.loader("elsewhere/*")
    done = cloud.cli("deploy", "--apply", "--yes")
    assert (done.status, "another version of the feed f" in done.err) == (1, True)
    web.serve(topic(cloud), "{}")
    done = cloud.cli("deploy", "--apply", "--yes")
    assert (done.status, "does not answer" in done.err, "Deployed" in done.err) == (1, True, False)


def test_the_state_moves_to_a_bucket_but_never_over_another(cloud, tofu):
    backend = cloud.folder / "deploy/cloud/backend.tf"
    cloud.cli("deploy", "--apply", "--yes")
    bucket = cloud.storage.get_bucket(backend.read_text().split('"')[3])
    bucket.blob("default.tfstate").upload_from_string("{}")
    cloud.cli("deploy", "--apply", "--yes")
    bucket.blob("default.tfstate").delete()
    backend.write_text(own := 'terraform {\n  backend "s3" {}\n}\n')
    cloud.cli("deploy", "--apply", "--yes")
    inits = [call.split()[2:] for call in tofu() if call.startswith("init")]
    assert inits == [["-migrate-state", "-force-copy"], ["-reconfigure"], []]
    assert backend.read_text() == own


def test_destroy_plans_the_end_and_sends_no_probe(cloud, tofu, web):
    done = cloud.cli("deploy", "--destroy", "--yes")
    assert (done.status, "is gone" in done.err, web.requests) == (0, True, [])
    assert "-destroy" in tofu()[1] and tofu()[2].startswith("apply")
