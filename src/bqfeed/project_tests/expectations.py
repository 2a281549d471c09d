"""What a scratch run left, against a test's expected/ folder."""

import shutil
from collections.abc import Iterator
from pathlib import Path
from posixpath import dirname

from msgspec import Struct

from bqfeed.dialect import Dialect
from bqfeed.errors import Error
from bqfeed.names import matching_files
from bqfeed.project_tests import exports
from bqfeed.project_tests.cases import files_in
from bqfeed.project_tests.scratch import Scratch
from bqfeed.project_tests.tables import TableRows
from bqfeed.schema import TableName
from bqfeed.serving.inventory import tables_of

_HELD = "held.txt"


class Difference(Struct):
    subject: str
    # - marks what was expected and is missing, and + what is there instead.
    lines: list[str]


class Comparison:
    """To be used inside one session of the scratch warehouse."""

    def __init__(self, scratch: Scratch) -> None:
        self._scratch, self._project = scratch, scratch.project
        self._expected = scratch.case.folder / "expected"
        feeds = self._project.status()
        self.failures = [
            Difference(f"The feed {status.feed} failed", str(problem).split("\n"))
            for status in feeds
            for problem in status.failed
        ]
        self._held = {p.path or status.feed: p for status in feeds for p in status.held}
        self._tables = list(tables_of(self._project))
        # For each exported file, whether the order of its lines is promised.
        self._files = {
            blob.path: exports.is_ordered(step.sql)
            for feed in self._project.config.feeds.values()
            for step in feed.steps
            if step.path
            for blob, _ in matching_files(self._project.store, step.path.loosened())
            if not (scratch.case.folder / "given" / blob.path).exists()
        }

    def _rows(self, table: str) -> TableRows:
        name = Dialect().table(TableName.parse(table, ""))
        result = self._project.query(f"SELECT * FROM {name}")
        return TableRows(result, self._scratch.case.settings.ignore_columns)

    def differences(self) -> Iterator[Difference]:
        yield from self.failures
        tables, files = (files_in(self._expected / kind) for kind in ("tables", "files"))
        if not (tables or files or (self._expected / _HELD).exists()):
            advice = "`bqfeed test --update` writes expected/ from what the feeds make now."
            yield Difference("It expects nothing", [advice])
        folders = set(map(dirname, files))
        exported = sorted({*files, *(path for path in self._files if dirname(path) in folders)})
        for path in (_HELD, *(f"tables/{t}" for t in tables), *(f"files/{f}" for f in exported)):
            if lines := self._differences_from(path):
                yield Difference(f"expected/{path}", lines)

    def _differences_from(self, path: str) -> list[str]:
        file = self._expected / path
        try:
            if path == _HELD:
                return self._held_differences(file)
            if path.startswith("tables/"):
                return self._table_differences(file)
            return self._file_differences(file, path.removeprefix("files/"))
        except Error as error:
            return [str(error)]
        except UnicodeDecodeError:
            return ["It is not UTF-8 text. Save it as UTF-8."]

    def _held_differences(self, file: Path) -> list[str]:
        listed = file.read_text("utf-8-sig").splitlines() if file.exists() else []
        wanted = set(filter(None, map(str.strip, listed)))
        lines = [f"- {path} was not held." for path in sorted(wanted - self._held.keys())]
        for path in sorted(self._held.keys() - wanted):
            lines += f"+ Held: {self._held[path]}".split("\n")
        return lines

    def _table_differences(self, file: Path) -> list[str]:
        if file.suffix not in (".csv", ".jsonl"):
            raise Error("An expected table is a .csv or a .jsonl file.")
        wanted = TableName.parse(file.stem, self._project.config.dataset)
        if not self._project.warehouse.table(self._project.warehouse.locate(wanted)):
            made = ", ".join(self._tables) or "none"
            raise Error(f"No feed made the table {wanted}. They made: {made}.")
        text = file.read_bytes().decode("utf-8-sig")
        return self._rows(str(wanted)).differences(text, as_json=file.suffix == ".jsonl")

    def _file_differences(self, expected: Path, path: str) -> list[str]:
        if not expected.is_file():
            return ["+ This file was written, and is not expected."]
        if path not in self._files:
            return ["- This file was not written."]
        found = self._scratch.folder / path
        return exports.differences(expected, found, in_order=self._files[path])

    def write_expected(self) -> list[str]:
        """Make expected/ say what is there now. Returns the files that were changed or removed."""
        texts = {_HELD: "".join(f"{path}\n" for path in sorted(self._held))} if self._held else {}
        for table in self._tables:
            rows = self._rows(table)
            texts[f"tables/{table}.{'csv' if rows.is_flat else 'jsonl'}"] = rows.as_file()
        copies = {f"files/{path}": path for path in self._files}
        before = files_in(self._expected)
        changed = [
            path
            for path in before.keys() - texts.keys() - copies.keys()
            if path == _HELD or path.startswith(("tables/", "files/"))
        ]
        for path in changed:
            before[path].unlink()
        for path in (*texts, *copies):
            # A file that is right stays, however it is spelled.
            if path not in before or self._differences_from(path):
                changed.append(path)
                (file := self._expected / path).parent.mkdir(parents=True, exist_ok=True)
                if path in texts:
                    file.write_bytes(texts[path].encode())
                else:
                    shutil.copyfile(self._scratch.folder / copies[path], file)
        return sorted(changed)
