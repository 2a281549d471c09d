"""What all the plans of one run go by, and what they have in common."""

from collections.abc import Iterable, Sequence
from functools import cached_property

from msgspec import Struct

from bqfeed.ledger.items import head_item
from bqfeed.ledger.records import Facts, Head, Record, Tried
from bqfeed.notes import Digest
from bqfeed.patterns import Values
from bqfeed.pending.causes import Cause
from bqfeed.pending.feed_ids import FeedIds
from bqfeed.pending.judge import Judge
from bqfeed.pending.lineage import Lineage
from bqfeed.pending.roles import Roles
from bqfeed.pending.roster import Roster
from bqfeed.pending.upgrade import indexed, upgraded
from bqfeed.pending.work import Verdict, Work
from bqfeed.ports import Blob
from bqfeed.report import Problem
from bqfeed.run import Request, Run
from bqfeed.spec.resolved import Step


class Entry(Struct):
    """A piece of work in a plan."""

    work: Work
    verdict: Verdict
    # The outcome, problem and run of its latest try, if that was held or failed and still stands.
    trouble: str = ""
    problem: Problem | None = None
    run: str = ""
    blob: Blob | None = None
    # Whether it is a file that was skipped or undone.
    is_left_out: bool = False


class Birth(Struct):
    """The tables that were there when a feed first ran, of which only the newest sets it off."""

    written_by: int = 0
    newest: str = ""


class Scene:
    def __init__(self, run: Run, request: Request) -> None:
        self.births = Digest(run.store, Birth, "births")
        self.run, self.request = run, request
        self.judge = Judge(request, run.id, run.now)
        self.lineage = Lineage(run)
        self.roles = Roles(run, self.lineage)
        self._is_upgraded = False
        # For each step that has been planned, the work that is not through it.
        self.open: dict[Step, dict[tuple[str, str], Entry]] = {}

    @cached_property
    def roster(self) -> Roster:
        return Roster(self.run, self.roles)

    def upgrade(self) -> None:
        """Go by a ledger of format 1 as if it had been upgraded."""
        run = self.run
        if run.ledger.table.has_format_1 and not self._is_upgraded:
            roster = self.roster
            for feed in run.config.feeds.values():
                for step in feed.steps:
                    role = self.roles[step]
                    if not step.files:
                        run.ledger.defer(list(upgraded(run, feed, step, role, roster[step].target)))
                    elif role.mode.accumulates or role.mode.is_keyed:
                        run.ledger.defer(list(indexed(run, step)))
            self._is_upgraded = True

    @cached_property
    def feed_ids(self) -> FeedIds:
        return FeedIds(self.run)

    def heads(self, steps: Iterable[Step]) -> dict[str, Head]:
        """For the destinations of these steps."""
        keys = (key for step in steps for key in self.lineage.keys(step))
        records = ((key, self.run.ledger.latest(Head, key, head_item(key))) for key in keys)
        return {key: record.facts if record else Head() for key, record in records}


class Plan:
    """One step's work for some causes, each piece with its verdict."""

    def __init__(self, scene: Scene, step: Step, causes: Sequence[Cause]) -> None:
        self.scene, self.run, self.step, self.causes = scene, scene.run, step, causes
        self.feed = scene.run.config.feeds[step.feed]
        self.role = scene.roles[step]
        self.entries: list[Entry] = []
        # The entries of the feeds before it that hold up work on what they write.
        upstream = (scene.open.get(lookup, {}) for lookup in self.role.lookups)
        self._upstream = [
            (lookup, entry)
            for lookup, entries in zip(self.role.lookups, upstream, strict=True)
            for entry in entries.values()
            if entry.verdict.kind != "outdated"
        ]

    @property
    def has_chores(self) -> bool:
        """Whether records are to be brought up to date, though no work is due."""
        return False

    def onward(self) -> list[Cause]:
        """The causes, as the next step is to get them."""
        raise NotImplementedError

    def answers(self) -> Iterable[Record[Facts]]:
        """Records of causes that are through the step, where no work has left any."""
        raise NotImplementedError

    def accepted(self, entry: Entry) -> list[Record[Facts]]:
        """The records by which `skip` takes the work for done."""
        raise NotImplementedError

    def is_behind(self) -> bool:
        """Whether a destination awaits its greatest value again."""
        raise NotImplementedError

    def note_trouble(self, entry: Entry, last: Record[Tried]) -> None:
        """`last` is the record of the try that was held or failed."""
        problem = last.facts.problem
        entry.trouble, entry.run = last.outcome, last.run
        entry.problem = problem and self.run.placed(problem, self.step)

    def waiting_for(self, values: Values) -> Verdict | None:
        """Why work for these values must wait for another feed, if it must."""
        for lookup, entry in self._upstream:
            place = entry.work.output or f"The script {lookup.name}"
            if entry.verdict.will_run and not entry.trouble:
                reason = f"{place} has due work in the feed {lookup.feed}."
                return Verdict(
                    "waiting", reason, will_run=self.role.is_current, is_behind_others=True
                )
            shared = values.keys() & entry.work.values.keys()
            is_spared = entry.trouble == "held" and not self.feed.is_watching
            if shared and not is_spared and all(values[n] == entry.work.values[n] for n in shared):
                return Verdict("waiting", f"{place} is not ready, in the feed {lookup.feed}.")
        return None


def stopping(step: Step, entry: Entry) -> Verdict | None:
    """The verdict on the later work that this entry holds up, if it is not through its step."""
    verdict = entry.verdict
    if verdict.kind == "waiting":
        return verdict
    if verdict.kind == "due":
        return Verdict("waiting", f"It comes after the step {step.name}.", will_run=True)
    if verdict.kind in ("held", "failed"):
        what = entry.blob.path if entry.blob else f"The step {step.name}"
        return Verdict(
            "waiting", f"{what} {'is held' if verdict.kind == 'held' else 'has failed'}."
        )
    return Verdict("waiting", verdict.reason) if verdict.lacks_source else None


def firmest(verdicts: Iterable[Verdict | None]) -> Verdict | None:
    """Of some reasons to wait, one that will not pass by itself if there is any."""
    return min(filter(None, verdicts), key=lambda verdict: verdict.will_run, default=None)
