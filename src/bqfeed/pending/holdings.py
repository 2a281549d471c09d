"""Which value a destination holds, where the values of a step write over one another."""

import datetime as dt

from msgspec.structs import replace

from bqfeed.ledger.items import holding_item
from bqfeed.ledger.records import Facts, Holding, Part, Record
from bqfeed.pending.causes import parse_time
from bqfeed.pending.recalled import all_parts
from bqfeed.pending.scene import Scene
from bqfeed.pending.work import Work
from bqfeed.ranks import rank
from bqfeed.spec.resolved import Step

# A rank that no value has.
_UNKNOWN = "\0"


class Holdings:
    def __init__(self, scene: Scene, step: Step) -> None:
        self._scene, self._run, self._step, self._role = scene, scene.run, step, scene.roles[step]
        self._writer = scene.roster[step].target
        # Whether the greatest value may go again. A download does only for a load that needs it.
        self.returns = self._role.can_return and step.is_repeatable and not step.fetches

    def of(self, output: str) -> Holding:
        run, names = self._run, self._role.uses
        record = run.ledger.latest(Holding, self._writer, holding_item(output))
        if record is None or record.facts.names != names:
            return Holding(names=names)
        # A clock that was ahead must not keep the destination for its day.
        tomorrow = (run.now + dt.timedelta(days=1)).date().isoformat()
        is_ahead = record.facts.top[: len(tomorrow)] > tomorrow
        if is_ahead and not run.config.feeds[self._step.feed].is_watching:
            return Holding(names=names)
        return record.facts

    def is_displaced(self, work: Work) -> bool:
        return self._role.is_shared and self.of(work.output).rank not in ("", work.rank)

    def greatest_besides(self, work: Work) -> str:
        """The rank of the greatest other value that has a result for the same destination."""
        self._run.ledger.recall(all_parts(self._scene, [self._step]))
        parts = (r.facts for r in self._run.ledger.about(Part, self._writer) if r.item != work.part)
        dated = {name for name, value in work.values.items() if isinstance(value, dt.date)}
        return max(
            (
                rank(
                    {n: parse_time(p.values[n]) if n in dated else p.values[n] for n in work.values}
                )
                for p in parts
                if p.destination == work.output and not p.is_retracted
                if p.values.keys() == work.values.keys()
            ),
            default="",
        )

    def before(self, work: Work) -> list[Record[Facts]]:
        """The records to commit before a file or a script's table is overwritten for another value.

        After a crash nobody knows which value it holds, so later steps must take it for none.
        """
        step, holding = self._step, self.of(work.output)
        is_outside = self._role.takes_turns and not (step.table or step.fetches)
        if not (is_outside and self.is_displaced(work)) or holding.rank == _UNKNOWN:
            return []
        is_behind = holding.is_behind or work.rank < holding.top
        return self._records(work, replace(holding, rank=_UNKNOWN, is_behind=is_behind))

    def after(self, work: Work, outcome: str, commit: int) -> list[Record[Facts]]:
        role, holding = self._role, self.of(work.output)
        is_late = work.rank < holding.top
        if outcome == "done" and work.is_retracted:
            return self._records(work, self._without(work, commit))
        if outcome == "done" and (role.overwrites or role.is_ordered):
            top = max(holding.top, work.rank)
            return self._records(work, replace(holding, rank=work.rank, top=top, is_behind=is_late))
        if is_late and outcome == "superseded" and role.looks_back:
            return self._records(work, replace(holding, is_behind=True))
        return []

    def reopened(self, work: Work) -> list[Record[Facts]]:
        """The records that make the destination's greatest value due again."""
        if not self._run.ledger.latest(Holding, self._writer, holding_item(work.output)):
            return []
        return self._records(work, replace(self.of(work.output), is_behind=True))

    def _without(self, work: Work, commit: int) -> Holding:
        role, holding = self._role, self.of(work.output)
        if work.rank in (holding.rank, holding.top):
            top = self.greatest_besides(work)
            holding = replace(holding, top=top, is_behind=bool(top))
        is_one_partition = role.mode.has_sources and any(f.low == f.high for f in role.filters)
        if role.mode.side and commit and not is_one_partition:
            holding = replace(holding, reopened=commit)
        return holding

    def _records(self, work: Work, holding: Holding) -> list[Record[Facts]]:
        return [Record(self._writer, holding_item(work.output), holding)]
