"""A scratch project on either back end, driven as a user would drive it."""

import datetime as dt
import json
import os
import shlex
import subprocess
import sys
import textwrap
import uuid
from contextlib import suppress
from types import SimpleNamespace

import bqfeed
from bqfeed.cli import run_command

# The datasets that tests may name. In the cloud each site has its own, under a prefix.
DATASETS = ("main", "other")


class Site:
    env = "local"
    is_cloud = False

    def __init__(self, folder, capsys):
        self.folder = folder
        self.folder.mkdir(exist_ok=True)
        self._capsys = capsys
        # Set it to stop the clock that schedules go by.
        self.now = None
        self.environment = {}
        self.define({})

    def define(self, feeds, **top):
        """Write feeds.yaml from a mapping of feeds, or from the text of a whole project."""
        if isinstance(feeds, str):
            text = textwrap.dedent(feeds).lstrip("\n")
        else:
            text = "".join(
                f"{key}: {_flow(value)}\n" for key, value in (top | {"feeds": feeds}).items()
            )
        environments = f"environments: {_flow({self.env: self.environment})}\n"
        (self.folder / "feeds.yaml").write_text(f"{text.rstrip()}\n{environments}", "utf-8")

    def loader(self, pattern="in/*", then=(), **options):
        """One feed, `f`, that loads the matching files into the table `t`."""
        steps = [{"load": {"table": "t", **options}}, *then]
        self.define({"f": {"trigger": {"file": pattern}, "steps": steps}})

    def write(self, path, text):
        """A file of the project itself, such as a query."""
        (self.folder / path).parent.mkdir(parents=True, exist_ok=True)
        (self.folder / path).write_text(text, "utf-8")

    @property
    def project(self):
        return bqfeed.Project(
            self.folder, self.env, clock=lambda: self.now or dt.datetime.now(dt.UTC)
        )

    def land(self, path, content):
        file = self.folder / path
        file.parent.mkdir(parents=True, exist_ok=True)
        (self.folder / ".upload").write_bytes(_bytes(content))
        (self.folder / ".upload").replace(file)

    def remove(self, path):
        self.project.store.delete(path)

    def files(self, folder):
        store, found = self.project.store, {}
        for blob in sorted(store.list(f"{folder}/"), key=lambda blob: blob.path):
            with store.open(blob) as file:
                found[blob.path] = file.read()
        return found

    def run(self, *feeds, force=False):
        """Run, and expect nothing more to be held or to fail."""
        report = self.project.run(*feeds, force=force)
        assert not problems(report), problems(report)
        return report

    def trouble(self, *feeds, force=False):
        """Run, expect something to be held or to fail, and return what was said of it."""
        report = self.project.run(*feeds, force=force)
        assert problems(report) and not report.ok, report.results
        return problems(report)

    def deliver(self, path, content):
        self.land(path, content)
        return self.run()

    def refuse(self, path, content):
        self.land(path, content)
        return self.trouble()

    def follow(self, label):
        """Carry out the held file's remedy whose label has these words, and run."""
        (feed,) = (feed for feed in self.project.status() if feed.held)
        (remedy,) = (each for each in feed.held[0].remedies if label in each.label)
        if remedy.command:
            asks = remedy.command.startswith("bqfeed redo")
            self.cli(*shlex.split(remedy.command)[1:], *["--yes"] * asks)
        else:
            line, column = (int(at) - 1 for at in remedy.place.split(":")[1:])
            lines = (self.folder / "feeds.yaml").read_text("utf-8").split("\n")
            at = lines[line].index("{", column + 1) + 1
            lines[line] = f"{lines[line][:at]}{remedy.edit}, {lines[line][at:]}"
            self.write("feeds.yaml", "\n".join(lines))
        assert self.run().ok

    def move(self, path, to):
        if self.is_cloud:
            self.land(to, self.files(path.partition("/")[0])[path])
            return self.remove(path)
        (self.folder / to).parent.mkdir(parents=True, exist_ok=True)
        return (self.folder / path).rename(self.folder / to)

    def reports(self, folder="out"):
        """By the file's name: its lines below the header."""
        files = self.files(folder).items()
        return {path[len(folder) + 1 : -4]: text.decode().split()[1:] for path, text in files}

    def states(self):
        return {feed.feed: feed.state for feed in self.project.status()}

    def rows(self, sql="SELECT * EXCEPT (_source_file) FROM t"):
        """As tuples: in the query's order if it has one, else sorted."""
        rows = list(self.project.query(sql))
        return rows if "ORDER BY" in sql else sorted(rows, key=repr)

    def records(self, table="t"):
        """As dicts without bqfeed's own columns, sorted."""
        result = self.project.query(f"SELECT * FROM {table}")
        kept = sorted(
            (name, at) for at, name in enumerate(result.columns) if not name.startswith("_source_")
        )
        return sorted(({name: row[at] for name, at in kept} for row in result), key=repr)

    def table(self, name="main.t"):
        warehouse = self.project.warehouse
        with warehouse.session():
            return warehouse.table(warehouse.locate(bqfeed.schema.TableName.parse(name, "main")))

    def types(self, name="t"):
        return {
            f.name: f.type_text
            for f in self.table(name).fields
            if not f.name.startswith("_source_")
        }

    def cli(self, *arguments):
        """A command, run in this process."""
        self._capsys.readouterr()
        try:
            status = run_command(["-C", str(self.folder), "--env", self.env, *arguments])
        except SystemExit as exit:
            status = exit.code
        out, err = self._capsys.readouterr()
        return SimpleNamespace(status=status, out=out, err=err)

    def start(self, *arguments, **options):
        """A command, in a process of its own."""
        command = [sys.executable, "-m", "bqfeed", "-C", self.folder, "--env", self.env, *arguments]
        return subprocess.Popen(
            command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True, **options
        )

    def close(self):
        pass


class CloudSite(Site):
    """On the emulators, or on the real project that BQFEED_TEST_PROJECT names."""

    env = "cloud"
    is_cloud = True

    def __init__(self, folder, capsys):
        super().__init__(folder, capsys)
        self.prefix = f"bqfeed_test_{uuid.uuid4().hex[:10]}"
        self.bucket = os.environ.get("BQFEED_TEST_BUCKET", "feeds")
        self.environment = {
            "project": os.environ.get("BQFEED_TEST_PROJECT", "test-project"),
            "location": os.environ.get("BQFEED_TEST_LOCATION", "US"),
            "region": "us-central1",
            "storage": f"gs://{self.bucket}/{self.prefix}",
            "state_dataset": f"{self.prefix}_state",
            "datasets": {name: f"{self.prefix}_{name}" for name in DATASETS},
        }
        self.define({})
        self.google = self.project.store._google
        self.bigquery, self.storage = self.google.bigquery, self.google.storage

    def land(self, path, content):
        self.storage.bucket(self.bucket).blob(f"{self.prefix}/{path}").upload_from_string(
            _bytes(content)
        )

    def close(self):
        from google.api_core.exceptions import NotFound

        for name in (*DATASETS, "state", "state_staging"):
            self.bigquery.delete_dataset(
                f"{self.prefix}_{name}", delete_contents=True, not_found_ok=True
            )
        for blob in list(self.storage.list_blobs(self.bucket, prefix=f"{self.prefix}/")):
            with suppress(NotFound):
                blob.delete()


def problems(report):
    return "\n".join(str(problem) for result in report.results for problem in result.problems)


def outcomes(report):
    return [(result.step, result.outcome) for result in report.results]


def _flow(value):
    return json.dumps(value, ensure_ascii=False, default=str)


def _bytes(content):
    return content.encode() if isinstance(content, str) else content
