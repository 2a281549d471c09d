"""Reads a source into a warehouse of its own, to show what a load would make of it."""

import copy
import json
import shutil
import tempfile
import threading
import weakref
from pathlib import Path
from typing import IO, Any

from msgspec import Struct
from msgspec.structs import replace

from bqfeed.backends import connect
from bqfeed.digest import fingerprint
from bqfeed.preview import Preview, preview_table
from bqfeed.project import Project
from bqfeed.quick_load import alone_in
from bqfeed.remedies import Remedy
from bqfeed.report import Observer, Problem, StepResult
from bqfeed.spec import read_config
from bqfeed.spec.editing import add_edit
from bqfeed.spec.models import Environment

_ROWS = 25
# The keys of a load that say how a file is read.
READING_KEYS = (
    *("format", "encoding", "delimiter", "quote", "escape", "widths", "header", "header_rows"),
    *("skip_rows", "skip_after_header", "skip_footer", "totals", "decimal", "thousands"),
    *("date_format", "null_values", "sheet", "section", "member", "records", "rename", "columns"),
    *("schema_file", "max_bad_records", "drop"),
)


class Reading(Struct):
    """The keys of a fetch, if there is one, and of a load."""

    fetch: dict[str, Any] = {}
    load: dict[str, Any] = {}

    def mended(self, step: str, remedy: Remedy) -> "Reading":
        other = copy.deepcopy(self)
        add_edit(other.fetch if step == "fetch" else other.load, remedy.edit)
        return other


class Outcome(Struct):
    """The rows, or else the step that stopped and why."""

    preview: Preview | None = None
    step: str = ""
    problem: Problem | None = None
    remark: str = ""


class Trial:
    """Its folder lasts as long as it does."""

    def __init__(self, project: Project) -> None:
        self._project = project
        self._folder = Path(tempfile.mkdtemp(prefix="bqfeed-trial-"))
        weakref.finalize(self, shutil.rmtree, self._folder, ignore_errors=True)
        self.file: Path | None = None
        self._outcomes: dict[str, Outcome] = {}
        self._fetched: dict[str, StepResult] = {}
        self._lock = threading.Lock()

    def take(self, name: str, content: IO[bytes]) -> None:
        self.file = self._folder / "given" / name
        self.file.parent.mkdir(exist_ok=True)
        with self.file.open("wb") as file:
            shutil.copyfileobj(content, file)

    def read(self, reading: Reading) -> Outcome:
        with self._lock:
            if (key := fingerprint(reading)) not in self._outcomes:
                self._outcomes[key] = self._read(reading, f"t_{key}")
            return self._outcomes[key]

    def _read(self, reading: Reading, table: str) -> Outcome:
        files = "given/*"
        if reading.fetch:
            key = fingerprint(reading.fetch)
            fetch = reading.fetch | {"to": f"{key}/{reading.fetch['to']}"}
            if key not in self._fetched:
                self._fetched[key] = self._with_step({"fetch": fetch}).run("load").results[-1]
            if problems := self._fetched[key].problems:
                return Outcome(step="fetch", problem=problems[0])
            files = f"{key}/**"
        options = {"from": files, "table": table, "mode": "replace", "files": "all", **reading.load}
        project = self._with_step({"load": options})
        results = project.run("load").results
        if problem := next((p for result in results for p in result.problems), None):
            return Outcome(step="load", problem=replace(problem, location="", path=""))
        if not any(result.rows for result in results):
            return Outcome(step="load", problem=Problem("There are no rows to show yet."))
        remark = " ".join(result.reason.partition(": ")[2] for result in results)
        return Outcome(preview_table(project, table, rows=_ROWS), remark=remark.strip())

    def _with_step(self, step: dict[str, Any]) -> Project:
        """It has the project's connections and secrets, and its own files and tables."""
        project = copy.copy(self._project)
        # Through JSON, so that nothing of ruamel's is shared between documents.
        text = alone_in(project.config, {"steps": [json.loads(json.dumps(step))]})
        config = read_config(project.folder, project.config.env, text)
        memory = config.environment.memory
        project.config = replace(config, environment=Environment(memory=memory), is_ad_hoc=True)
        project.config.feeds["load"].steps[0].location = ""
        project.observer = Observer()
        project.store, project.warehouse = connect(
            replace(project.config, folder=self._folder), project.observer
        )
        return project
