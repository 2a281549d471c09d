"""Edits of a fetch with a cursor, which may outdate its earlier rows or bring them twice."""

from collections.abc import Iterator

from bqfeed.errors import Error
from bqfeed.ledger.items import bookmark_item, question_item
from bqfeed.ledger.records import Bookmark, Question, Record
from bqfeed.ledger.scope import Scope
from bqfeed.patterns import Pattern
from bqfeed.pending.files import FilePlan
from bqfeed.pending.scene import Entry, Scene
from bqfeed.pending.work import Work
from bqfeed.remedies import running
from bqfeed.spec.resolved import Step
from bqfeed.writing.modes.mode import Mode


class Questions:
    def __init__(self, scene: Scene, step: Step) -> None:
        self._scene, self._step, self._asked = scene, step, step.question

    def _answered(self, work: Work) -> str:
        """Empty until some rows have landed."""
        item, ledger = question_item(work.output), self._scene.run.ledger
        record = self._asked and ledger.latest(Question, work.writer, item)
        return record.facts.digest if record else ""

    def is_edited(self, work: Work) -> bool:
        return self._answered(work) not in ("", self._asked)

    def starts_over(self, work: Work) -> bool:
        """Only `redo` reads all rows again, since that may take hours."""
        return self.is_edited(work) and work.id in self._scene.request.redone

    def records(self, entry: Entry, outcome: str, rows: int) -> Iterator[Record[Question]]:
        work = entry.work
        is_first = bool(rows) and not self._answered(work)
        is_answered = outcome == "done" and (is_first or self.starts_over(work))
        is_accepted = outcome == "skipped" and entry.verdict.kind == "outdated"
        if self._asked and (is_answered or is_accepted):
            yield Record(work.writer, question_item(work.output), Question(digest=self._asked))

    def check_start_over(self) -> None:
        for load, mode in self._loads():
            if mode.accumulates or mode.reads_in_place:
                raise Error(
                    f"Nothing was changed. To fetch again would double the rows of {load.table}.",
                    hint="Give the fetch's `to` another folder, and drop the table. Or keep the"
                    f" rows as they are: `bqfeed skip {self._step.feed}`.",
                )

    def check_first_fetch(self, work: Work) -> None:
        """With no cursor or file to go on from, its source may be a new one or an old one."""
        if work.id in self._scene.request.retried:
            return
        for load in (load for load, mode in self._loads() if mode.accumulates):
            if former := next((f for f in self._abandoned() if self._has_loaded(load, f)), None):
                raise Error(
                    f"It would start from the beginning, and {load.table} may have its rows"
                    f" already, from {former}.",
                    hint=[
                        f"To go on from those files, have them at {self._step.path}."
                        " To start anew, drop the table and keep none of them.",
                        running("If its rows are other ones", "retry", self._step.feed),
                    ],
                )

    def _loads(self) -> Iterator[tuple[Step, type[Mode]]]:
        scene = self._scene
        readers = (s for s in scene.run.config.steps if self._step in scene.lineage.sources(s))
        return ((step, scene.roles[step].mode) for step in readers)

    def _abandoned(self) -> Iterator[Pattern]:
        """The files of earlier fetches, which no other step of feeds.yaml goes on with."""
        run = self._scene.run
        run.ledger.recall(Scope(prefixes=[bookmark_item("")]))
        present = {str(step.path) for step in run.config.steps if step is not self._step}
        targets = (t for t in run.ledger.targets if run.ledger.about(Bookmark, t))
        return map(Pattern.parse, sorted({*targets} - present))

    def _has_loaded(self, load: Step, files: Pattern) -> bool:
        plan = FilePlan(self._scene, load, [], is_whole=False, is_wanted=False)
        self._scene.run.ledger.recall(Scope(prefixes=[files.prefix]))
        return any(files.match(record.item) is not None for _, record in plan.loaded_files())
