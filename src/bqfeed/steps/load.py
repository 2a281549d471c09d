"""The `load` step: which files go to which table, and which causes may then go on."""

import os
from bisect import bisect_left
from collections.abc import Iterator

from msgspec.structs import replace

from bqfeed.errors import Error
from bqfeed.ledger import SETTLED, Record, Scope
from bqfeed.names import fill_table, match_path, matching_files
from bqfeed.patterns import Pattern, Value, Values, rank
from bqfeed.ports import Blob
from bqfeed.run import Run
from bqfeed.schema import TableName
from bqfeed.spec.models import Load
from bqfeed.spec.resolved import Feed, Step
from bqfeed.steps.arrivals import Arrival
from bqfeed.steps.each_value import identities
from bqfeed.triggers.cause import Cause, Wave
from bqfeed.writing.target import is_valid

_DATA_EXTENSIONS = (
    ".csv",
    ".tsv",
    ".json",
    ".jsonl",
    ".ndjson",
    ".parquet",
    ".avro",
    ".xlsx",
    ".gz",
    ".zip",
)


class LoadStep:
    def __init__(self, run: Run, feed: Feed, step: Step) -> None:
        assert isinstance(step.options, Load) and step.files
        self._run, self._feed, self._step = run, feed, step
        self._options, self._pattern = step.options, step.files
        # The latest record of each file, and the rank that each replaced table holds.
        self._records: dict[str, Record] = {}
        self._ranks: dict[TableName, str] = {}
        self._tables: dict[str, TableName] = {}

    def __call__(self, wave: Wave) -> list[Cause]:
        """Returns the causes whose files are now in their tables."""
        step = self._step
        found = self._own_files(wave) if step.takes_trigger else self._files_from(wave.causes)
        arrivals = {arrival.blob.path: arrival for group in found.values() for arrival in group}
        scope = wave.scope | Scope.of(*arrivals)
        if not step.takes_trigger and len(arrivals) > 100:
            scope = wave.scope | Scope(prefixes=frozenset([os.path.commonprefix(list(arrivals))]))
        self._load_tables(
            list(arrivals.values()),
            scope,
            is_sweep=wave.prefix is not None or not step.takes_trigger,
        )
        if not step.takes_trigger:
            return [
                cause
                for cause in wave.causes
                for cause in self._after_files(cause, found[cause.item])
            ]
        if step is self._feed.steps[-1]:
            return []
        waiting = [
            a.values
            for path, a in arrivals.items()
            if a.values and self._outcome(path) not in SETTLED
        ]
        ready = [
            replace(
                cause,
                stamp=self._records[cause.item].detail.stamp,
                overtaken=cause.overtaken | self._overtaken([arrivals[cause.item]]),
            )
            for cause in wave.causes
            if self._outcome(cause.item) in ("done", "superseded")
        ]
        return [
            cause
            for cause in (*ready, *self._since_deleted(wave, arrivals))
            if cause.values not in waiting
        ]

    def _outcome(self, path: str) -> str:
        return self._records[path].outcome if path in self._records else "pending"

    def _overtaken(self, arrivals: list[Arrival]) -> set[str]:
        tables = {self._tables[arrival.blob.path] for arrival in arrivals}
        latest = max((arrival.delivery for arrival in arrivals), default="")
        return {table.table.lower() for table in tables if self._ranks.get(table, "") > latest}

    def _arrival(self, blob: Blob, values: Values) -> Arrival:
        options, own = self._options, rank(values, blob.path)
        is_marked = self._feed.is_watching and not self._step.takes_trigger
        in_parts = options.mode == "replace" or (
            options.mode == "replace_partitions" and (values or is_marked or options.files)
        )
        return Arrival(
            blob, values, own, rank(values) if in_parts and options.files != "latest" else own
        )

    def _own_files(self, wave: Wave) -> dict[str, list[Arrival]]:
        arrivals = [self._arrival(cause.blob, cause.values) for cause in wave.causes if cause.blob]
        is_whole = self._options.mode == "external" or any(
            arrival.delivery != arrival.rank for arrival in arrivals
        )
        if wave.prefix is None and is_whole and not self._pattern.is_literal:
            # An event names one part, and a delivery is all of them.
            is_external = self._options.mode == "external"
            causes = [
                replace(
                    c,
                    values={
                        n: v
                        for n, v in c.values.items()
                        if not is_external or n in self._step.tables[0].names
                    },
                )
                for c in wave.causes
            ]
            return self._files_from(causes)
        return {"": arrivals}

    def _files_from(self, causes: list[Cause]) -> dict[str, list[Arrival]]:
        """For each cause, the files that match once its variables are filled in."""
        patterns = {cause.item: self._pattern.bind(cause.values) for cause in causes}
        distinct = {pattern.parts: pattern for pattern in patterns.values()}
        listed = dict(zip(distinct, self._list(list(distinct.values())), strict=True))
        used = self._step.uses
        return {
            cause.item: [
                self._arrival(
                    blob,
                    {name: value for name, value in cause.values.items() if name in used} | values,
                )
                for blob, values in listed[patterns[cause.item].parts]
                if not self._is_marker(blob)
            ]
            for cause in causes
        }

    def _list(self, patterns: list[Pattern]) -> Iterator[list[tuple[Blob, dict[str, Value]]]]:
        store = self._run.store
        if len(patterns) <= 3:
            yield from (list(matching_files(store, pattern)) for pattern in patterns)
            return
        blobs = sorted(
            store.list(os.path.commonprefix([p.prefix for p in patterns])),
            key=lambda blob: blob.path,
        )
        paths = [blob.path for blob in blobs]
        for pattern in patterns:
            near = blobs[
                bisect_left(paths, pattern.prefix) : bisect_left(
                    paths, pattern.prefix + "\U0010ffff"
                )
            ]
            yield [
                (blob, values)
                for blob in near
                if (values := match_path(pattern, blob.path)) is not None
            ]

    def _is_marker(self, blob: Blob) -> bool:
        """A file that only says that a delivery is complete."""
        if self._step.takes_trigger or not any(
            p.match(blob.path) is not None for p in self._feed.files
        ):
            return False
        return not (blob.size and blob.path.lower().endswith(_DATA_EXTENSIONS))

    def _load_tables(self, arrivals: list[Arrival], scope: Scope, *, is_sweep: bool) -> None:
        from bqfeed.steps.table_load import TableLoad

        run, step = self._run, self._step
        by_table: dict[TableName, list[Arrival]] = {}
        only = self._table_for({}) if step.tables[0].is_literal else None
        if only and is_sweep and self._options.write_mode == "append":
            by_table[only] = []  # to note, before any file comes, whether it has rows already
        for arrival in sorted(arrivals, key=lambda arrival: (arrival.delivery, arrival.rank)):
            try:
                table = self._tables[arrival.blob.path] = only or self._table_for(arrival.values)
                by_table.setdefault(table, []).append(arrival)
            except Error as error:
                error.location = arrival.blob.path
                run.tell_failure(step, error)
        if len(by_table) > 1:
            by_table = self._unsettled(by_table, scope)
        for table, files in by_table.items():
            run.start_step()
            own = (
                scope
                if only or len(files) == len(arrivals)
                else Scope.of(*(a.blob.path for a in files))
            )
            load = TableLoad(run, step, table, files, own, self._feed.options.batch_window)
            self._records |= load()
            self._ranks[table] = load.rank_held

    def _table_for(self, values: Values) -> TableName:
        return self._run.warehouse.locate(
            fill_table(self._step.tables[0], values, self._run.config.dataset)
        )

    def _unsettled(
        self, by_table: dict[TableName, list[Arrival]], scope: Scope
    ) -> dict[TableName, list[Arrival]]:
        """Leaves out, with one look for all, the tables whose files are as they were recorded."""
        snapshot = self._run.ledger.recall(scope)
        existing = identities(self._run, self._step, by_table)
        unsettled = {}
        for table, files in by_table.items():
            records = [snapshot.latest.get((str(table), arrival.blob.path)) for arrival in files]
            if all(
                record
                and record.outcome in SETTLED
                and record.detail.version == arrival.blob.version
                and is_valid(record, existing.get(table, ""))
                for record, arrival in zip(records, files, strict=True)
            ):
                self._records |= {record.item: record for record in records if record}
            else:
                unsettled[table] = files
        return unsettled

    def _after_files(self, cause: Cause, arrivals: list[Arrival]) -> list[Cause]:
        """The cause, unless one of its files stops it."""
        records = [self._records.get(arrival.blob.path) for arrival in arrivals]
        # A file that is not tied to the cause by a variable stops only the run that holds it.
        is_tied = bool(self._pattern.names & cause.values.keys()) or cause.kind != "slot"
        for record in records:
            if not record or (
                record.outcome not in SETTLED
                and (is_tied or record.outcome == "failed" or record.run == self._run.id)
            ):
                return []
        commit = max((record.detail.commit for record in records if record), default=0)
        return [
            replace(
                cause,
                commit=max(commit, cause.commit),
                overtaken=cause.overtaken | self._overtaken(arrivals),
            )
        ]

    def _since_deleted(self, wave: Wave, arrivals: dict[str, Arrival]) -> Iterator[Cause]:
        """Files that were loaded and then removed, whose later steps may still be owed."""
        if wave.prefix is None and not self._pattern.is_literal:
            return
        scope = wave.scope if wave.prefix is not None else Scope.of(self._pattern.prefix)
        snapshot = self._run.ledger.recall(scope)
        following = self._feed.steps[-1]
        for (target, path), record in list(snapshot.done.items()):
            if (
                record.kind != "file"
                or path in arrivals
                or (values := self._pattern.match(path)) is None
            ):
                continue
            last = snapshot.latest.get((following.key, path))
            is_through = (
                last and last.outcome in SETTLED and last.detail.stamp == record.detail.stamp
            )
            if (
                not is_through
                and record.detail.owes == following.key
                and target == str(self._table_for(values))
            ):
                yield Cause(path, "file", values, record.detail.stamp)
