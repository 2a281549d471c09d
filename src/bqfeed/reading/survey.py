"""Looks at a batch's values: a sample of them, or all, or those that do not fit."""

from collections.abc import Iterable, Mapping, Sequence
from contextlib import closing

from bqfeed.columns.candidates import Input
from bqfeed.columns.conventions import Evidence
from bqfeed.columns.conversion import Path, Question, numbered
from bqfeed.columns.inquiries import Inquirer
from bqfeed.columns.notations import notations_for
from bqfeed.columns.scalar_types import Unfit
from bqfeed.errors import Conflict, DataError, QueryError
from bqfeed.headers import key_of
from bqfeed.reading.batch import Batch
from bqfeed.reading.scans import Opened, Route, Scan
from bqfeed.reading.source import FAULTS_TOLD
from bqfeed.remedies import Remedy
from bqfeed.schema import Field

Questions = Mapping[Path, Question]

_SAMPLE_CELLS = 6000
# For each row, in the distinct values.
_VARIED_CHARACTERS = 12


class Survey:
    def __init__(self, batch: Batch) -> None:
        self._batch = batch
        self._notations = notations_for(batch.options)
        self._samples: dict[object, Evidence] = {}

    def _ask(
        self, scan: Scan, questions: Questions, rows: str, *, is_brief: bool = False
    ) -> dict[int, Evidence]:
        inquirer = Inquirer(scan.dialect, self._notations)
        select, understand = inquirer.survey(
            rows, scan.entries[0].fields, questions, is_brief=is_brief
        )
        found: dict[int, Evidence] = {}
        for number, leaf, notation, flags, example in scan.run(select):
            if is_brief and notation in self._notations and not self._notations[notation].is_plain:
                return self._ask(scan, questions, rows)
            path, seen = understand(leaf, notation, flags)
            found.setdefault(number, {}).setdefault(path, {})[seen] = example
        return found

    def sample(self, entries: Iterable[Opened], questions: Questions) -> dict[Input, Evidence]:
        """What the first rows show."""
        if not any(question.about_type for question in questions.values()):
            return {entry: {} for entry in entries}
        return {entry: self._sample(entry, questions) for entry in entries}

    def _sample(self, entry: Opened, questions: Questions) -> Evidence:
        if (key := (entry, *questions.items())) not in self._samples:
            scan = self._at_top(entry)
            with closing(scan.selects()) as selects:
                rows = f"{next(selects)} LIMIT {max(_SAMPLE_CELLS // len(questions), 20)}"
                found = self._ask(scan, questions, rows, is_brief=True)
            self._samples[key] = found.get(entry.number, {})
        return self._samples[key]

    def _at_top(self, entry: Opened) -> Scan:
        is_careful = entry.source.is_quicker_at_top
        return Scan([entry], self._batch.warehouse, is_embedded=True, is_careful=is_careful)

    def varied(self, wanted: Iterable[Field]) -> set[str]:
        """The text columns whose values are long and seldom repeat, at the top of a large file."""
        quick = (entry for entry in self._batch.readable if entry.route is Route.QUICK)
        if not (entry := max(quick, key=lambda e: e.source.contents.blob.size, default=None)):
            return set()
        offered = {key_of(field.name): value for value, field in numbered(entry.fields)}
        texts = {
            field.name: f"CAST({offered[key]} AS STRING)"
            for field in wanted
            if field.type_text == "STRING" and (key := key_of(field.name)) in offered
        }
        if not texts:
            return set()
        scan = self._at_top(entry)
        with closing(scan.selects()) as selects:
            first = f"({next(selects)}) LIMIT {max(_SAMPLE_CELLS // len(texts), 100)}"
            rows = scan.run(f"SELECT {', '.join(texts.values())} FROM {first}")
        return {
            name
            for name, values in zip(texts, zip(*rows, strict=True), strict=False)
            if sum(map(len, set(values) - {None})) > _VARIED_CHARACTERS * len(values)
        }

    def complete(self, entries: Sequence[Opened], questions: Questions) -> bool:
        """Gives them the evidence of all their rows. False if the batch changed on the way."""
        batch = self._batch
        fields = [entry.fields for entry in batch.readable]
        todo = batch.scans(
            [e for e in entries if e.evidence is None or not questions.items() <= e.asked.items()]
        )
        while todo:
            scan = todo.pop()
            if scan.entries[0].number in batch.entries or len(scan.entries) > 1:
                todo += self._survey(scan, questions)
        return [entry.fields for entry in batch.readable] == fields

    def _survey(self, scan: Scan, questions: Questions) -> list[Scan]:
        """Returns the scans that must be tried in its place."""
        batch, entries, first = self._batch, scan.entries, scan.entries[0]
        evidence: dict[int, Evidence] = {entry.number: {} for entry in entries}
        try:
            for rows in scan.selects():
                for number, found in self._ask(scan, questions, rows).items():
                    for path, seens in found.items():
                        evidence[number][path] = seens | evidence[number].get(path, {})
        except (QueryError, DataError, Conflict) as error:
            if half := len(entries) // 2:
                return batch.scans(entries[:half]) + batch.scans(entries[half:])
            if isinstance(error, QueryError) and first.route is not Route.CAREFUL:
                batch.demote(first)
                return batch.scans([first])
            with batch.setting_aside(first.number):
                raise
            return []
        for entry in entries:
            entry.evidence, entry.asked = evidence[entry.number], questions
        return []

    def explain(self, unfits: Iterable[Unfit]) -> None:
        """Hold each file with the line of its fault, or reject the rows that have it."""
        by_file: dict[Opened, list[Unfit]] = {}
        for unfit in unfits:
            assert isinstance(unfit.input, Opened)
            by_file.setdefault(unfit.input, []).append(unfit)
        for entry, own in by_file.items():
            if entry.number in self._batch.entries:
                with self._batch.setting_aside(entry.number):
                    self._explain(entry, own)

    def _explain(self, entry: Opened, unfits: list[Unfit]) -> None:
        source, problems = entry.source, []
        if unfits[0].path and entry.route is Route.DIRECT:
            return self._batch.demote(entry, needs_lines=True)
        for unfit in unfits[:FAULTS_TOLD]:
            lines = self._lines_where(entry, unfit) if unfit.path else []
            hint: list[str | Remedy] = (
                [unfit.hint] if isinstance(unfit.hint, str) else [*unfit.hint]
            )
            if unfit.retyping and len(lines) >= FAULTS_TOLD:
                hint.append(unfit.retyping)
            for line, value in lines or [(0, unfit.example)]:
                problems.append(source.error(unfit.message.replace("{}", value[:80]), hint, line))
                if not (line and unfit.is_rejectable):
                    raise problems[-1]
        for problem in sorted(problems, key=lambda problem: problem.line):
            source.reject(problem.line, problem)
        if source.has_too_many_faults:
            raise source.faults(are_all=True)
        entry.evidence = None

    def _lines_where(self, entry: Opened, unfit: Unfit) -> list[tuple[int, str]]:
        scan = Scan([entry], self._batch.warehouse, is_careful=True)
        inquirer = Inquirer(scan.dialect, self._notations)
        most = self._batch.options.max_bad_records + FAULTS_TOLD
        found: list[tuple[int, str]] = []
        with closing(scan.selects()) as selects:
            for rows in selects:
                found += scan.run(
                    inquirer.misfits(rows, entry.fields, unfit.path, unfit.reading, most)
                )
                if len(found) >= most:
                    break
        return found
