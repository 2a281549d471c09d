"""`erase`: removes some rows of a table, and every copy that bqfeed keeps of them."""

import datetime as dt
import re
from collections.abc import Callable, Sequence
from typing import Any

from msgspec import Struct
from msgspec.structs import replace

from bqfeed.check import price
from bqfeed.columns.own import RANK, ROWS, SOURCE_FILE
from bqfeed.errors import ConfigError
from bqfeed.functions import install_functions
from bqfeed.headers import key_of
from bqfeed.ledger.items import memory_item
from bqfeed.ledger.records import Answer, Memory
from bqfeed.ledger.scope import Scope
from bqfeed.mending.aftermath import follow, run_for_stray, upgrade
from bqfeed.mending.consequences import built_on
from bqfeed.mending.traces import blank_alerts, blank_messages, rejects_to_erase
from bqfeed.patterns import Pattern
from bqfeed.pending.scene import Scene
from bqfeed.ports import Transaction
from bqfeed.report import Report, StepResult
from bqfeed.run import Request, Run
from bqfeed.schema import Field, Table, TableName
from bqfeed.spec.resolved import Step
from bqfeed.sqltext.words import names_in
from bqfeed.steps.load.rejects import rejects_of
from bqfeed.tables import existing_table
from bqfeed.writing import erased
from bqfeed.writing.edits import Edits
from bqfeed.writing.memory import remember
from bqfeed.writing.opening import opened
from bqfeed.writing.write import editing

_FILES_NAMED = 20


class Erasure(Struct):
    """What `erase` will do, and what it cannot reach."""

    # The rows themselves, and then the work that is built on them.
    work: list[StepResult]
    out_of_reach: list[str]


def erase(run: Run, table: str, where: str, confirm: Callable[[Erasure], bool]) -> Report:
    name = existing_table(run, table).name
    upgrade(run)
    lineage = Scene(run, Request()).lineage
    steps = [step for step in lineage.writers([Pattern([str(name).lower()])]) if step.table]
    own = run if steps else run_for_stray(run, name)
    step = steps[0] if steps else own.config.feeds["load"].steps[0]

    def eraser() -> Eraser:
        own.ledger.forget()
        return Eraser(Scene(own, Request()), step, name, where)

    with run.warehouse.session():
        erasure = own.persist(lambda: eraser().preview())
    price(run, erasure.work[1:])
    # Others may work while a person makes up their mind.
    run.pause()
    if not confirm(erasure):
        return run.report
    own.start_step()
    own.persist(lambda: eraser().carry_out())
    return follow(run, {step.feed for step in steps})


class Eraser:
    def __init__(self, scene: Scene, step: Step, name: TableName, where: str) -> None:
        """`step` is one that writes the table."""
        self._scene, self._run, self._step, self._where = scene, scene.run, step, where
        run, self._dialect = scene.run, scene.run.warehouse.dialect
        run.ledger.recall(scope := Scope([memory_item(name)]))
        self._target = opened(run, step, name, scope)
        if not (table := self._target.table) or table.kind != "TABLE":
            raise ConfigError(
                f"{name} has no rows of its own.", hint="Erase them where it reads them."
            )
        install_functions(run)
        self._table, self._condition = (
            table,
            run.warehouse.expression(where, table.fields, run.config.vars),
        )
        self._rows = self._matching(table)
        self._later = built_on(scene, [(each, {}) for each in scene.lineage.rivals(step)])

    def _matching(self, table: Table, condition: str = "") -> str:
        """What stands after FROM."""
        every = self._dialect.any_row(table, ROWS)
        rows = f"{self._dialect.table(table.name)} AS {ROWS}"
        return f"{rows} WHERE {every} AND {condition or self._condition}"

    def _count(self) -> int:
        found: list[Any] = self._run.warehouse.select(f"SELECT COUNT(*) FROM {self._rows}")
        return int(found[0][0])

    def preview(self) -> Erasure:
        is_billed = bool(self._run.config.environment.project)
        own = StepResult(
            feed=self._step.feed,
            step=self._step.name,
            outcome="erased",
            target=str(self._table.name),
            rows=self._count(),
            reason="With their order, their rejects, and the messages that may quote them.",
            billed=self._table.size if is_billed else None,
        )
        return Erasure([own, *self._later], self._out_of_reach())

    def _out_of_reach(self) -> list[str]:
        run, lines = self._run, []
        steps = self._scene.lineage.rivals(self._step)
        patterns = [str(step.files) for step in steps if step.files and not run.config.is_ad_hoc]
        paths: list[str] = []
        if any(field.name == SOURCE_FILE for field in self._table.fields):
            select = (
                f"SELECT DISTINCT {SOURCE_FILE} FROM {self._rows} ORDER BY 1 LIMIT {_FILES_NAMED}"
            )
            paths = [str(path) for (path,) in run.warehouse.select(select) if path]
        others = ", ".join(pattern for pattern in patterns if pattern not in paths)
        if named := ", and maybe others of ".join(filter(None, (", ".join(paths), others))):
            lines.append(f"The files that they came from, in an archive too: {named}.")
        lineage = self._scene.lineage
        readers = [s for f in lineage.order for s in f.steps if self._step in lineage.sources(s)]
        starts = [(step, dict[str, str]()) for step in readers]
        places = [
            *(str(s.destination or "") for s in readers),
            *(r.target for r in built_on(self._scene, starts)),
        ]
        if places := [place for place in dict.fromkeys(places) if place]:
            lines.append(f"Earlier results in {', '.join(places)}, unless they are made again.")
        lines.append(
            "Alerts that were sent, logs, backups, and values in the names of files and reports."
        )
        if run.config.environment.project:
            lines.append(
                "BigQuery's time travel, for up to 7 days, and its fail-safe, for 7 more. Staged"
                " rows of the last hour, which expire in a day. A bucket's soft-deleted objects."
                " The records of BigQuery's jobs, which have small batches' rows, for six months."
            )
        return lines

    def carry_out(self) -> None:
        run, step, table, target = self._run, self._step, self._table, self._target
        named = names_in(self._where) | {*target.keys}
        words = [found[2] for found in re.finditer(r"""(['"])(.+?)\1""", self._where)]
        rejects, count = rejects_to_erase(run, table, self._condition, named, words), self._count()
        feeds = {step.feed for step in self._scene.lineage.rivals(step)} | {
            r.feed for r in self._later
        }
        steps = (each for feed in feeds for each in run.config.feeds[feed].steps)
        targets = {str(table.name), *(self._scene.roster[each].target for each in steps)}
        blank_alerts(run, feeds)
        run.warehouse.purge()
        self._scene.roster.note_mending(step)
        audience, commit = self._scene.roles.audience(step), run.ledger.next_commit()
        with editing(run, target, audience, table.fields, commit) as (transaction, edits, added):
            memory = target.memory
            if step.files or target.keys:
                memory, bars = replace(memory, has_erased=True), self._bars(transaction)
                if rejects:
                    edits.insert(bars, {erased.KEY: self._dialect.sha256("raw")}, rejects)
                if target.keys:
                    picked, rows = self._fields(target.keys, table), self._bar_keys(bars, edits)
                else:
                    picked, rows = self._picking_fields(), self._rows
                    memory = self._bar_rows(bars, edits, memory)
                if picked and step.files:
                    memory = self._bar_values(bars, edits, memory, picked, rows, commit)
            edits.delete(table, self._rows.partition(" WHERE ")[2], ROWS)
            if rejects:
                transaction.execute(f"DELETE FROM {rejects}", writes=rejects_of(table.name))
            added += remember(run.ledger, table.name, memory)
            added += blank_messages(run, transaction, targets)
            facts = Answer(destination=str(table.name))
            added.append(
                run.record(step, str(table.name), f"erased:{commit}", facts, "erased", count)
            )
        run.tell(step, "erased", target=str(table.name), rows=count)

    def _fields(self, keys: Sequence[str], *tables: Table | None) -> list[Field]:
        """Of the first table that has them all."""
        for table in filter(None, tables):
            own = {key_of(field.name): field for field in table.fields}
            if own.keys() >= {*keys}:
                return [own[key] for key in keys]
        return []

    def _bars(self, transaction: Transaction) -> Table:
        name = self._target.erased_name
        return self._run.table(name) or transaction.create(Table(name, erased.ERASED_FIELDS))

    def _bar_rows(self, bars: Table, edits: Edits, memory: Memory) -> Memory:
        """So that they stay out when a file is read again, as one that has grown is."""
        fields = self._table.fields
        names = tuple(field.name for field in fields if not field.name.startswith("_source_"))
        hashes = {erased.KEY: erased.row_hash(self._dialect, ROWS, fields, names)}
        edits.insert(bars, hashes, self._rows)
        return replace(memory, erased_by=tuple(dict.fromkeys((*memory.erased_by, names))))

    def _picking_fields(self) -> list[Field]:
        """The condition's, if any row with their values in an erased one would meet it too."""
        fields = [f for f in self._table.fields if key_of(f.name) in names_in(self._where)]
        are_plain = not any(f.repeated or f.fields or f.name.startswith("_") for f in fields)
        return fields if are_plain else []

    def _bar_values(
        self, bars: Table, edits: Edits, memory: Memory, picked: list[Field], rows: str, commit: int
    ) -> Memory:
        """So that today's files bring back no such row, even one that was overwritten by now."""
        hashes = f"SELECT DISTINCT {erased.picked_hash(self._dialect, ROWS, picked)} AS own"
        values = {erased.KEY: "own", self._dialect.name(erased.UNTIL): f"'{commit}'"}
        edits.insert(bars, values, f"({hashes} FROM {rows}) AS __h WHERE own IS NOT NULL")
        names = tuple(field.name for field in picked)
        return replace(memory, picked_by=tuple(dict.fromkeys((*memory.picked_by, names))))

    def _bar_keys(self, bars: Table, edits: Edits) -> str:
        """Note the last change of each key that is to stay out, and forget the keys' order.

        Returns what stands after FROM for those keys.
        """
        dialect, target, table = self._dialect, self._target, self._table
        side = target.side if target.mode.is_keyed else None
        keys = self._fields(target.keys, table)
        names = dialect.names(field.name for field in keys)
        whole = f"""
            SELECT {names} FROM {self._matching(table, "TRUE")}
            GROUP BY {names} HAVING COUNTIF({self._condition}) = COUNT(*)"""
        if side and names_in(self._where) & {key_of(f.name) for f in table.fields} <= {
            *target.keys
        }:
            whole += f" UNION DISTINCT SELECT {names} FROM {self._matching(side)}"  # deleted ones
        gone = edits.keep(whole)
        same = " AND ".join(f"__k.{n} = __t.{n}" for n in (dialect.name(f.name) for f in keys))
        is_gone = f"EXISTS (SELECT 1 FROM {gone} AS __k WHERE {same})"
        sequence = self._fields(target.sequence, side, table)
        order = dialect.names(field.name for field in (*keys, *sequence))
        known = [
            f"SELECT {order}, {RANK if t is side else dialect.text('')} AS {RANK}"
            f" FROM {dialect.table(t.name)} AS __t WHERE {dialect.any_row(t, '__t')} AND {is_gone}"
            for t in (table, side)
            if t and (not sequence or self._fields(target.sequence, t))
        ]
        newest = ", ".join(
            f"{name} DESC" for name in (*(dialect.name(f.name) for f in sequence), RANK)
        )
        groups = [dialect.grouping(dialect.name(field.name), field.type) for field in keys]
        last = dialect.first_of_each(f"({' UNION ALL '.join(known)})", groups, newest)
        top = f"GREATEST({RANK}, {dialect.text(target.memory.top)})"
        self._add_bars(
            edits, bars, f"({self._until_now(last, keys, sequence)})", keys, sequence, top, "FALSE"
        )
        if target.mode.has_periods and sequence and self._fields(target.sequence, table):
            rows = f"(SELECT * FROM {self._rows})"
            self._add_bars(edits, bars, rows, keys, sequence, "''", "TRUE")
        if side:
            edits.delete(side, is_gone)
        return f"{gone} AS {ROWS}"

    def _until_now(self, last: str, keys: list[Field], sequence: list[Field]) -> str:
        """Where the sequence is a time, every change from before the erasure is an old one."""
        dialect, now = self._dialect, self._run.now.astimezone(dt.UTC).replace(tzinfo=None)
        columns = [dialect.name(field.name) for field in (*keys, *sequence)]
        if sequence and (type := sequence[0].type) in ("DATE", "DATETIME", "TIMESTAMP"):
            moment = dialect.cast(dialect.text(str(now.date() if type == "DATE" else now)), type)
            name = columns[len(keys)]
            columns[len(keys)] = f"GREATEST({name}, {moment}) AS {name}"
        return f"SELECT {', '.join(columns)}, {RANK} FROM ({last}) AS __l"

    def _add_bars(
        self,
        edits: Edits,
        bars: Table,
        rows: str,
        keys: list[Field],
        sequence: list[Field],
        *rest: str,
    ) -> None:
        dialect = self._dialect
        values = (
            erased.key_hash(dialect, "__t", keys),
            erased.sequence_text(dialect, "__t", sequence),
            *rest,
        )
        columns = (dialect.name(field.name) for field in erased.ERASED_FIELDS)
        edits.insert(bars, dict(zip(columns, values, strict=True)), f"{rows} AS __t")
