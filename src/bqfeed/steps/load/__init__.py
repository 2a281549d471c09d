"""The `load` step: each table's due files are written together, and their records with them."""

from bqfeed.errors import Conflict, TooManyPartitions
from bqfeed.ledger.records import Answer
from bqfeed.pending.files import FilePlan
from bqfeed.pending.scene import Plan
from bqfeed.pending.shares import Share
from bqfeed.spec.resolved import Step
from bqfeed.steps.kind import Kind
from bqfeed.steps.load.table_load import TableLoad
from bqfeed.writing.modes import mode_of
from bqfeed.writing.opening import drop_sides


class LoadStep(Kind):
    # How many deliveries one commit takes, once all at a time have been too many.
    _most: int | None = None

    @staticmethod
    def words(step: Step) -> str:
        return f"{mode_of(step.options).words.format(step.files)} the table {step.table}"

    def carry_out(self, plan: Plan) -> bool:
        assert isinstance(plan, FilePlan)
        is_whole = True
        if new := [entry for entry in plan.nameless.values() if entry.verdict.kind == "due"]:
            self.run.ledger.add(
                self.run.record(self.step, *entry.work.id, Answer(problem=entry.problem), "held")
                for entry in new
            )
            self.run.tell(self.step, "held", files=len(new), problems=[e.problem for e in new])
        for share in plan.shares.values():
            entries = share.entries.values()
            if share.notes or any(e.verdict.kind == "due" or e.verdict.is_news for e in entries):
                self.run.start_step()
                with self.run.warehouse.session():
                    if share.dropped:
                        drop_sides(self.run, plan.role.mode.side, share.name, share.dropped)
                    is_whole &= self._load(plan, share)
        if stale := [share.name for share in plan.shares.values() if share.is_stale]:
            raise Conflict(f"A file for {stale[0]} kept changing while it was being read.")
        return is_whole

    def _load(self, plan: FilePlan, share: Share) -> bool:
        load = TableLoad(plan, share, self._most)
        try:
            load.load()
        except TooManyPartitions:
            self._most = len(load.deliveries) // 2
            return False
        return not load.put_off


KIND = LoadStep
