"""Notices an edit of what a fetch asks for, after which the rows behind its cursor are outdated."""

from collections.abc import Iterator

from bqfeed.ledger.items import question_item
from bqfeed.ledger.records import Question, Record
from bqfeed.pending.scene import Entry, Scene
from bqfeed.pending.work import Work
from bqfeed.spec.resolved import Step


class Questions:
    def __init__(self, scene: Scene, step: Step) -> None:
        self._scene, self._asked = scene, step.question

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
