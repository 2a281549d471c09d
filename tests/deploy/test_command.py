"""`bqfeed deploy`: what it writes, what it refuses, and how it applies."""

import io
import json
import re
import sys
import zipfile

import pytest
from deploy.deployed import deploy

from bqfeed.manifest import manifest_path

PYTHON = {"f": {"steps": [{"python": {"from": "a", "table": "b", "call": "clean.rows:tidy"}}]}}
# Notes how it was called, and exits as the file of its command's name says.
STAND_IN = """#!/bin/sh
echo "$*" >> "${0%/*}/calls"
echo "said by $1"
if [ -e "${0%/*}/$1" ]; then read -r status < "${0%/*}/$1"; exit "$status"; fi
"""


def contents(folder):
    files = (file for file in folder.rglob("*") if file.is_file())
    return {file.relative_to(folder).as_posix(): file.read_bytes() for file in files}


def test_the_source_has_what_feeds_need_and_nothing_else(prod):
    fetch = {"fetch": {"url": "https://x.test/${KEY}", "to": "in/a.csv"}}
    sql = {"sql": {"query_file": "./sql/q.sql", "table": "a"}}
    prod.define({"g": {"steps": [fetch, sql]}} | PYTHON)
    needed = {
        "sql/q.sql": "SELECT 1 AS n",
        "clean/rows.py": "import json, shared\ndef tidy(batch): return batch",
        "shared.py": "from clean import rows",
    }
    private = [".env", "in/a.csv", ".bqfeed/state", "clean/keys.json", "scratch.py"]
    for path, text in (needed | dict.fromkeys(private, "KEY='hush-hush'")).items():
        prod.write(path, text)
    prod.write("requirements.txt", "# ours\nbqfeed[gcp]\npytest\nnot-here==1.2  # why\n")
    deployment = deploy(prod)
    files = contents(deployment.folder / "function")
    assert {path[8:] for path in files if path.startswith("project/")} == {"feeds.yaml", *needed}
    assert not any(b"hush-hush" in content for content in contents(deployment.folder).values())
    with zipfile.ZipFile(deployment.folder / "function.zip") as archive:
        assert {path: archive.read(path) for path in archive.namelist()} == files
    lines = files["requirements.txt"].decode().splitlines()
    assert all(re.fullmatch(r"[\w-]+==[\w.]+", line) for line in lines)
    names = {line.partition("==")[0] for line in lines}
    assert {"functions-framework", "flask", "pytest", "pluggy", "not-here"} < names
    assert "bqfeed" not in names
    assert "not-here is not installed" in deployment.warnings[0]


def test_it_writes_the_same_again_and_keeps_the_users_files(prod):
    folder = deploy(prod).folder
    before = contents(folder)
    own = {"terraform.tfstate": b"{}", "backend.tf": b"# mine"}
    for name, content in own.items():
        (folder / name).write_bytes(content)
    prod.write("q.sql", "SELECT 1")
    prod.define({"w": {"runner": "workflow", "steps": [{"sql": {"query_file": "q.sql"}}]}})
    assert "workflows/w.yaml" in contents(deploy(prod).folder)
    prod.loader()
    assert contents(deploy(prod).folder) == before | own


@pytest.mark.parametrize(
    ("feeds", "files", "words"),
    [
        (
            {"f": {"steps": [{"sql": {"query_file": "../q.sql"}}]}},
            {"../q.sql": "SELECT 1"},
            "outside",
        ),
        (
            {"f": {"steps": [{"fetch": {"url": "http://x.test:${PORT}/", "to": "a"}}]}},
            {},
            "FEED_PORT",
        ),
        (
            {
                "f": {
                    "runner": "workflow",
                    "steps": [{"sql": {"name": "${x}", "query": "SELECT 1"}}],
                }
            },
            {},
            "as code",
        ),
        (PYTHON, {"requirements.txt": "\n-r more.txt"}, "requirements.txt:2"),
        (PYTHON, {"requirements.txt": "pyarrow<2"}, "bqfeed runs with pyarrow=="),
        (PYTHON, {"requirements.txt": "x @ https://me:hush@x.test/x.whl"}, "no password"),
        (PYTHON, {"clean/more.py": "\ndef"}, "clean/more.py:2"),
        ({}, {"deploy/prod/main.tf": "# mine"}, "not written by bqfeed"),
    ],
)
def test_what_cannot_be_deployed_is_refused(prod, feeds, files, words):
    prod.define(feeds)
    for path, text in ({"clean/rows.py": "def tidy(batch): ..."} | files).items():
        prod.write(path, text)
    done = prod.cli("deploy")
    assert (done.status, words in done.err, "hush" in done.err) == (2, True, False), done.err
    assert not (prod.folder / "deploy/prod/feeds.tf").exists()


def test_two_environments_may_not_share_a_ledger(prod):
    def deploying(**options):
        dev = prod.environment | {"storage": "gs://acme-dev"} | options
        environments = json.dumps({"prod": prod.environment, "dev": dev})
        prod.write("feeds.yaml", f"feeds: {{}}\nenvironments: {environments}\n")
        return prod.cli("deploy")

    assert "prod and dev share one ledger" in deploying().err
    assert deploying(state_dataset="dev_state").status == 0


def test_only_a_cloud_environment_deploys(local):
    done = local.cli("deploy")
    assert (done.status, "not on Google Cloud" in done.err) == (2, True)


@pytest.mark.parametrize(
    ("program", "statuses", "answer", "arguments", "commands", "status", "words"),
    [
        ("tofu", {"plan": 2}, "yes\n", [], "init plan apply", 0, "Deployed"),
        ("terraform", {"plan": 2}, "", ["--yes"], "init plan apply", 0, "Deployed"),
        ("tofu", {"plan": 2}, "", [], "init plan", 1, "Nothing was applied"),
        ("tofu", {}, "yes\n", [], "init plan", 0, "up to date"),
        ("tofu", {"plan": 1}, "yes\n", [], "init plan", 1, "`tofu plan` failed"),
        ("tofu", {"plan": 2, "apply": 2}, "yes\n", [], "init plan apply", 1, "`tofu apply` failed"),
        ("other", {}, "", [], "", 2, "on PATH"),
    ],
)
def test_apply_shows_the_plan_first(
    prod, tmp_path, monkeypatch, program, statuses, answer, arguments, commands, status, words
):
    (tmp_path / "calls").touch()
    (tmp_path / program).write_text(STAND_IN)
    (tmp_path / program).chmod(0o755)
    for command, code in statuses.items():
        (tmp_path / command).write_text(f"{code}\n")
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.setattr(sys, "stdin", io.StringIO(answer))
    # These need Google Cloud, and are tried in test_operation.py.
    monkeypatch.setattr("bqfeed.deploy.agents.summon_agents", lambda *_: None)
    monkeypatch.setattr("bqfeed.deploy.state.keep_remotely", lambda *_: [])
    monkeypatch.setattr("bqfeed.deploy.probe.probe", lambda *_: None)
    deploy(prod)
    done = prod.cli("deploy", "--apply", "--json", *arguments)
    calls = [line.split() for line in (tmp_path / "calls").read_text().splitlines()]
    assert [call[0] for call in calls] == commands.split()
    assert (done.status, words in done.err, json.loads(done.out)["ok"]) == (
        status,
        True,
        not status,
    )
    if "apply" in commands:
        assert f"-out={calls[2][-1]}" in calls[1]


def test_check_tells_whether_the_deployment_is_behind(emulators, cloud):
    def told():
        done = cloud.cli("check")
        return done.out + done.err

    cloud.loader()
    manifest = deploy(cloud).folder / "manifest.json"
    assert "Nothing is deployed" in told()
    cloud.land(manifest_path(cloud.project.config), manifest.read_bytes())  # as Terraform does
    with (cloud.folder / "feeds.yaml").open("a") as file:
        file.write("# A comment is no change.\n")
    assert "up to date." in told() and "behind" not in told()
    cloud.loader("elsewhere/*")
    assert "behind: the feed f has changed." in told()
    cloud.define({"g": {"steps": [{"load": {"from": "a.csv", "table": "t"}}]}})
    assert "the feed g is new; the feed f is gone" in told()
