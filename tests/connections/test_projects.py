"""What feeds.yaml, `bqfeed load` and `deploy` make of connections."""

import sys
import zipfile

import pytest
from connections.projects import fetching, ids
from deploy.deployed import PROD

from bqfeed.quick_load.outside import export_address
from bqfeed.spec.schedules import trigger_for

DATABASE, API = {"url": "postgresql://me:${DB}@db.example/shop"}, {"url": "https://api.example"}


@pytest.mark.parametrize(
    ("connection", "fetch", "load", "words"),
    [
        ({"url": "ftp://a.example"}, {"path": "a"}, {}, 'Closest match: "sftp"'),
        ({"url": "${URL}"}, {"table": "a"}, {}, "add `type"),
        ({"url": "smtp://a.example", "from": "a@a.example"}, {"path": "a"}, {}, "cannot fetch"),
        (DATABASE | {"rate": "1/s"}, {"table": "a"}, {}, "takes no rate"),
        (DATABASE, {"path": "a"}, {}, "one of table, query"),
        (DATABASE, {"table": "a", "to": "in/a.parquet"}, {}, "is a folder"),
        (DATABASE, {"table": "a", "cursor": "at"}, {"mode": "replace"}, "only the new rows"),
        (DATABASE, {"table": "a", "lookback": "1h"}, {}, "needs a `cursor`"),
        (API | {"rate": "often"}, {"path": "a"}, {}, "not a rate"),
        (API, {"connection": "d", "path": "a"}, {}, 'no connection "d"'),
        (API, {"path": "a", "params": {"since": "{cursor}"}}, {}, "no variable {cursor}"),
        (API, {"path": "a", "params": {"q": "at>{cursor}"}, "cursor": "at"}, {}, "Give `start`"),
        (API, {"path": "a", "pages": {"token": "next"}}, {}, "go together"),
        (API, {"path": "a", "body": {"a": 1}}, {}, "method: POST"),
    ],
)
def test_a_mistake_is_named(local, connection, fetch, load, words):
    fetching(local, connection, fetch, **load)
    said = local.cli("run", "f")
    assert (said.status, words in said.err, "feeds.yaml:" in said.err) == (2, True, True), said.err


def test_a_missing_library_names_its_extra(local, monkeypatch):
    monkeypatch.setitem(sys.modules, "pymysql", None)
    fetching(local, {"url": "mysql://127.0.0.1/shop"}, {"table": "a"})
    assert "[mysql]" in local.trouble("f")


def test_a_package_can_add_a_kind(local, tmp_path, monkeypatch):
    (tmp_path / "counting.py").write_text(
        "from bqfeed.connections.kind import Connection\n"
        "class Counting(Connection):\n"
        "    lands = 'jsonl'\n"
        "    def fetch(self, ask):\n"
        "        yield [b'{\"id\": %d}' % n for n in range(int(self.options.options['to']))]\n"
    )
    (tmp_path / "counting-1.dist-info").mkdir()
    (tmp_path / "counting-1.dist-info/METADATA").write_text("Name: counting\nVersion: 1\n")
    (tmp_path / "counting-1.dist-info/entry_points.txt").write_text(
        "[bqfeed.connections]\ncount = counting:Counting\n"
    )
    monkeypatch.syspath_prepend(tmp_path)
    fetching(local, {"url": "count://numbers", "options": {"to": 3}}, {})
    local.run("f")
    assert ids(local) == [0, 1, 2]


def test_deploy_derives_secrets_and_packages(local):
    local.env, local.environment = "prod", dict(PROD)
    fetching(local, DATABASE, {"table": "a"}, trigger={"schedule": "0 6 * * *"})
    assert local.cli("deploy").status == 0
    folder = local.folder / "deploy/prod"
    with zipfile.ZipFile(next(folder.glob("*.zip"))) as source:
        packages = source.read("requirements.txt").decode()
    assert "adbc-driver-postgresql==" in packages and "asyncssh" not in packages
    assert "DB" in (folder / "feeds.tf").read_text()


@pytest.mark.parametrize(
    ("words", "trigger"),
    [
        ("hour", {"schedule": "0 * * * *"}),
        ("15 minutes", {"schedule": "*/15 * * * *"}),
        ("6h", {"schedule": "0 */6 * * *"}),
        ("day 06:00", {"schedule": "0 6 * * *"}),
        ("weekdays at 7:30", {"schedule": "30 7 * * 1-5"}),
        ("Monday 07:30 Europe/Paris", {"schedule": "30 7 * * 1", "timezone": "Europe/Paris"}),
        ("month", {"schedule": "0 0 1 * *"}),
    ],
)
def test_a_schedule_in_words(words, trigger):
    assert trigger_for(words) == trigger


def test_a_link_to_a_sheet_becomes_its_export():
    sheet = f"https://docs.google.com/spreadsheets/d/{'a' * 44}"
    assert export_address(f"{sheet}/edit?usp=sharing#gid=42") == f"{sheet}/export?format=csv&gid=42"
    assert export_address(f"{sheet}/export?format=xlsx") == f"{sheet}/export?format=xlsx"


def test_load_saves_only_what_has_worked(site, web, monkeypatch):
    monkeypatch.setenv("KEY", "made-up")
    url = web.serve("/a.csv", (404,), "id,n\n1,2\n3,4,5\n", "id\n1\n", "id\n2\n")
    before = (site.folder / "feeds.yaml").read_text()
    arguments = "load", url, "t", "--save", "a", "--every", "day 06:00", "--header"
    assert ".env" in site.cli(*arguments, "X-Key: made-up").err
    assert "does not divide" in site.cli(*arguments[:6], "7 minutes").err
    for _ in range(2):
        assert site.cli(*arguments, "X-Key: ${KEY}").status == 1
        assert (site.folder / "feeds.yaml").read_text() == before
    assert site.cli(*arguments, "X-Key: ${KEY}").status == 0
    site.run("a", force=True)
    assert (ids(site), web.requests[-1].headers["X-Key"]) == ([2], "made-up")
