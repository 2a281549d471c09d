"""Edits of a query's mode, keys or variables, after which it cannot find its earlier rows.

Such a table is outdated as a whole. It is rebuilt by a write that first takes away all its rows,
which makes the work of every other value due.
"""

from collections.abc import Iterator, Sequence

from msgspec.structs import replace

from bqfeed.digest import fingerprint
from bqfeed.errors import Error
from bqfeed.headers import key_of
from bqfeed.ledger.items import layout_item
from bqfeed.ledger.records import Layout, Record
from bqfeed.patterns import Variable
from bqfeed.pending.causes import Cause
from bqfeed.pending.scene import Entry, Scene
from bqfeed.pending.work import Work
from bqfeed.schema import MANAGED, Table
from bqfeed.spec.models import Writes
from bqfeed.spec.resolved import Feed, Step

WITHOUT_REBUILDING = "`bqfeed skip` accepts it as it is. To start afresh, drop the table."


class Layouts:
    def __init__(self, scene: Scene, step: Step) -> None:
        self._scene, self._step, self._role = scene, step, scene.roles[step]
        self._today = Layout()
        if step.table and isinstance(options := step.options, Writes):
            feed, role = scene.run.config.feeds[step.feed], self._role
            keys = [key_of(name) for name in (*options.primary_key, "", *options.sequence_by)]
            partitioning = step.partitioning if role.mode.has_sources else None
            self._today = Layout(
                keys=fingerprint(options.write_mode, keys, partitioning),
                names=tuple(sorted(role.uses)),
                trigger=_causes_of(feed),
                is_derived=role.overwrites
                or (role.takes_back and feed.is_watching and not options.snapshot),
            )

    def _stored(self, work: Work, identity: str) -> Layout | None:
        record = self._scene.run.ledger.latest(Layout, work.writer, layout_item(work.output))
        return record.facts if record and record.facts.identity == identity else None

    def rebuilt_at(self, work: Work, table: Table | None) -> int:
        stored = table and self._stored(work, table.identity)
        return stored.rebuilt_at if stored else 0

    def is_mixed(self, work: Work, table: Table | None) -> bool:
        """Whether the table has rows that today's step would neither write nor take back."""
        stored, today = table and self._stored(work, table.identity), self._today
        if self._role.overwrites or not (stored and stored.is_derived and today.is_derived):
            return False
        return (stored.keys, stored.names) != (today.keys, today.names)

    def rebuilds(self, work: Work, table: Table | None) -> bool:
        """Unasked, only if that takes one query, or all the step's work is new in any case."""
        if not (table and self.is_mixed(work, table)) or work.is_retracted or self._obstacle(table):
            return False
        stored, today = self._stored(work, table.identity), self._today
        assert stored
        is_all_new = stored.names != today.names and stored.trigger != today.trigger
        is_asked = work.id in self._scene.request.redone
        return is_asked or not today.names or (is_all_new and not self._needs_causes)

    def check_rebuilding(self, work: Work, table: Table | None, causes: Sequence[Cause]) -> None:
        """Raises unless a table that `is_mixed` can get this work's rows back."""
        assert table
        obstacle = self._obstacle(table)
        is_there = any(c.blob or c.item.startswith(("table:", "set:")) for c in causes)
        if self._needs_causes and not (is_there or obstacle):
            obstacle = f"{causes[0].item or work.part.removeprefix('part:')} is gone."
        if obstacle:
            raise Error(f"{table.name} cannot be rebuilt: {obstacle}", hint=WITHOUT_REBUILDING)

    def _obstacle(self, table: Table) -> str:
        lineage = self._scene.lineage
        if len(lineage.writers(lineage.writes[self._step])) > 1:
            return "another step writes it too."
        whole = self._scene.run.table(table.name)
        return "" if whole and MANAGED in whole.labels else "bqfeed did not make it."

    @property
    def _needs_causes(self) -> bool:
        """Whether a value's rows can be made again only while its file or table is there."""
        has_work_table = any(self._scene.roles[source].is_shared for source in self._role.sources)
        return has_work_table or not all(table.is_literal for table in self._step.reads)

    def records(
        self, entry: Entry, table: Table | None, identity: str, outcome: str, commit: int
    ) -> Iterator[Record[Layout]]:
        """`identity` is the table's after the work, and `commit` that of its write, if any."""
        work, is_accepted = entry.work, outcome == "skipped" and entry.verdict.kind == "outdated"
        if not (self._step.table and identity and (commit or is_accepted)):
            return
        stored, layout = self._stored(work, identity), replace(self._today, identity=identity)
        if self.rebuilds(work, table) and not is_accepted:
            layout = replace(layout, rebuilt_at=commit)
        elif stored and not self._role.overwrites:
            layout = replace(
                layout,
                keys="" if self.is_mixed(work, table) and not is_accepted else layout.keys,
                is_derived=layout.is_derived and stored.is_derived,
                rebuilt_at=stored.rebuilt_at,
            )
        if layout != stored:
            yield Record(work.writer, layout_item(work.output), layout)


def _causes_of(feed: Feed) -> str:
    """A fingerprint of its trigger, whatever the variables are called."""
    parts = (part for pattern in (*feed.files, *feed.tables) for part in pattern.parts)
    unnamed = [part.format if isinstance(part, Variable) else str(part) for part in parts]
    return fingerprint(unnamed, list(feed.each.values()))
