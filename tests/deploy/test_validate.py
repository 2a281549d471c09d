"""The Terraform, before OpenTofu and Google's real provider. Nothing leaves the machine."""

import json
import shutil
import subprocess

import pytest
from deploy.deployed import HERE, PROD, deploy, tools
from ruamel.yaml import YAML
from sites import Site

from bqfeed.cli.arguments import EXAMPLES

EVERYTHING = """
    feeds:
      orders:
        trigger: {file: "landing/odd %{{name}} \\"/*.csv"}
        steps: [load: {table: shop.orders}]
      anywhere:
        trigger: {file: "*.csv"}
        steps: [load: {table: loose}]
      prices:
        runner: job
        trigger: {schedule: "0 6 * * *", timezone: Europe/Paris}
        steps: [fetch: {url: "${PRICES_URL}", to: partner/prices.json}]
      Daily Report:
        runner: workflow
        trigger: {table: "ga.events_{day:%Y%m%d}"}
        steps: [export: {from: shop.orders, to: "reports/{day}.txt"}]
      nightly:
        runner: workflow
        trigger: {schedule: "0 1 * * *"}
        steps: [load: {from: "partner/*.json", table: prices}]
      partner:
        trigger: {file: "partner/stock_*.tsv"}
        steps: [load: {table: stock}]
"""


@pytest.fixture
def tofu(emulators, tmp_path):
    (tmp_path / "tofurc").touch()
    environment = {
        "HOME": str(tmp_path),
        "TF_CLI_CONFIG_FILE": str(tmp_path / "tofurc"),
        "CHECKPOINT_DISABLE": "1",
        "NO_GCE_CHECK": "true",
    }

    def run(folder, *arguments):
        command = [tools() / "bin" / "tofu", *arguments]
        done = subprocess.run(command, cwd=folder, env=environment, capture_output=True, text=True)
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout

    return run


@pytest.fixture
def everything(prod):
    prod.environment |= {
        "buckets": {"partner": "gs://partner-drop/acme", "reports": "gs://acme-reports"},
        "datasets": {"ga": "acme-ga.analytics_1"},
    }
    prod.define(EVERYTHING)
    return deploy(prod)


def test_every_example_is_valid_and_formatted(tofu, everything, tmp_path, capsys):
    root, modules = everything.folder, []
    for example in sorted(path for path in EXAMPLES.iterdir() if path.is_dir()):
        site = Site(tmp_path / example.name, capsys)
        shutil.copytree(example, site.folder, dirs_exist_ok=True)
        project = YAML().load(example / "feeds.yaml")
        project.setdefault("environments", {}).setdefault("prod", PROD)
        YAML().dump(project, site.folder / "feeds.yaml")
        site.env = "prod"
        # One start of the provider serves them all. What only a root module may hold is the same.
        only_in_root = shutil.ignore_patterns("provider.tf", "imports.tf", "function")
        shutil.copytree(deploy(site).folder, root / "examples" / example.name, ignore=only_in_root)
        modules.append(f'module "{example.name}" {{\n  source = "./examples/{example.name}"\n}}\n')
    (root / "examples.tf").write_text("\n".join(modules))

    tofu(root, "fmt", "-check", "-diff", "-recursive")
    tofu(root, "init", "-backend=false", f"-plugin-dir={tools() / 'plugins'}")
    verdict = json.loads(tofu(root, "validate", "-json"))
    assert (verdict["valid"], verdict["diagnostics"]) == (True, [])


def test_the_plan_makes_what_is_missing_and_grants_what_was_printed(tofu, everything):
    """A plan works out every for_each and checks its values, which validation does not."""
    root = everything.folder
    shutil.copy(HERE / "plan.tftest.hcl", root)
    (root / "terraform.tfvars").write_text('buckets_elsewhere = ["partner-drop"]\n')
    tofu(root, "init", "-backend=false", f"-plugin-dir={tools() / 'plugins'}")
    lines = map(json.loads, tofu(root, "test", "-json", "-verbose").splitlines())
    changes = next(line for line in lines if "test_plan" in line)["test_plan"]["resource_changes"]

    def planned(type, name=None):
        chosen = [c for c in changes if c["type"] == f"google_{type}" and c["mode"] == "managed"]
        return [c["change"]["after"] for c in chosen if name in (None, c["name"])]

    (bucket,) = planned("storage_bucket", "data")
    assert bucket["name"] == "acme-feeds"
    assert bucket["lifecycle_rule"][0]["condition"][0]["matches_prefix"] == [".bqfeed/drafts/"]
    datasets = planned("bigquery_dataset")
    expiries = {d["dataset_id"]: d["default_table_expiration_ms"] for d in datasets}
    assert expiries == {"bqfeed_state": None, "bqfeed_state_staging": 86_400_000, "main": None}
    assert {kept["deletion_policy"] for kept in (bucket, *datasets)} == {"ABANDON"}

    roles = [c["change"]["after"].get("role") for c in changes]
    assert sorted(filter(None, roles)) == sorted(grant["role"] for grant in everything.grants)
    access = {(a["project"], a["dataset_id"]) for a in planned("bigquery_dataset_access")}
    assert {("acme-ga", "analytics_1"), ("acme-data", "shop")} < access

    prefixes = {(n["bucket"], n["object_name_prefix"]) for n in planned("storage_notification")}
    assert prefixes == {("acme-feeds", ""), ("partner-drop", "acme/stock_")}
    (sink,) = planned("logging_project_sink")
    assert sink["project"] == "acme-ga"
    assert "^projects/acme-ga/datasets/analytics_1/tables/events_[0-9]+" in sink["filter"]
    jobs = {(job["schedule"], job["time_zone"]) for job in planned("cloud_scheduler_job")}
    assert jobs == {("*/15 * * * *", "UTC"), ("0 6 * * *", "Europe/Paris"), ("0 1 * * *", "UTC")}
    assert len(planned("workflows_workflow")) == 2
    (job,) = planned("cloud_run_v2_job")
    (container,) = job["template"][0]["template"][0]["containers"]
    assert container["args"][-1] == "prices" and "PRICES_URL" in str(container["env"])
    pushes = planned("pubsub_subscription", "push")
    assert len(pushes) == 4
    assert all(s["dead_letter_policy"] and s["expiration_policy"] == [{"ttl": ""}] for s in pushes)
    (service,) = planned("cloudfunctions2_function")[0]["service_config"]
    assert [secret["key"] for secret in service["secret_environment_variables"]] == ["PRICES_URL"]
    assert (service["available_memory"], service["min_instance_count"]) == ("512Mi", 0)
