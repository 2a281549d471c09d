"""Sets aside files that read well but would harm their table, or fail the step's `checks`."""

from collections.abc import Sequence

from bqfeed.errors import DataError
from bqfeed.functions import install_functions
from bqfeed.headers import key_of
from bqfeed.pending.arrivals import Arrival
from bqfeed.ports import FILE
from bqfeed.reading.batch import Batch
from bqfeed.run import Run
from bqfeed.schema import Field
from bqfeed.spec.models import Load
from bqfeed.writing.checks import failed_checks
from bqfeed.writing.modes.merge import blanking_files, tied_files
from bqfeed.writing.modes.mode import Change
from bqfeed.writing.target import Target


class Guards:
    def __init__(self, run: Run, target: Target, batch: Batch, arrivals: Sequence[Arrival]) -> None:
        """`arrivals` are the batch's files, in its order."""
        self._run, self._target, self._batch, self._arrivals = run, target, batch, arrivals
        self._options: Load = batch.options

    def object_to(self, change: Change | None, *, may_shrink: bool) -> bool:
        """Whether files were set aside, so that the rest must be staged again."""
        return (not may_shrink and self._check_size(change)) or bool(
            change and (self._check_merge(change) or self._check_rows(change))
        )

    def _hold(self, number: int, message: str, hint: str) -> None:
        self._batch.set_aside(
            number, DataError(message, path=self._arrivals[number].blob.path, hint=hint)
        )

    def _check_size(self, change: Change | None) -> bool:
        table, rows = self._target.table, (change.staged.rows or 0) if change else 0
        is_guarded = self._target.mode.overwrites and not self._options.allow_shrink
        if not (is_guarded and self._batch.entries and table):
            return False
        # The catalogue's count is free, but may be out of date and leaves out streamed rows.
        if rows * 2 >= table.rows and not table.is_streamed:
            return False
        dialect = self._run.warehouse.dialect
        ((stored,),) = self._run.warehouse.select(
            f"SELECT COUNT(*) FROM {dialect.table(table.name)} AS __t"
            f" WHERE {dialect.any_row(table, '__t')}"
        )
        assert isinstance(stored, int)
        if rows * 2 >= stored:
            return False
        size = f"{rows:,} row{'s' * (rows > 1)}" if rows else "no rows (it is empty)"
        message = f"It would replace the {stored:,} rows of {table.name} with {size}."
        self._hold(
            next(iter(self._batch.entries)), message, "If that is right, add `allow_shrink: true`."
        )
        return True

    def _check_merge(self, change: Change) -> bool:
        if not self._target.mode.is_keyed:
            return False

        target, batch, warehouse = self._target, self._batch, self._run.warehouse
        # The warehouse's own reader does not keep the order of lines.
        if any(entry.raw for entry in batch.entries.values()) and (
            tied := tied_files(target, change, warehouse)
        ):
            for number, _ in tied:
                batch.read_carefully(batch.entries[number])
            return True
        lacking: dict[tuple[Field, ...], list[int]] = {}
        for number, entry in batch.entries.items() if not self._options.ignore_null_updates else ():
            has = {key_of(field.name) for field in entry.fields} | target.conditions
            if missing := tuple(
                field for field in change.plan.fields if key_of(field.name) not in has
            ):
                lacking.setdefault(missing, []).append(number)
        blanking = blanking_files(target, change, lacking, warehouse) if lacking else []
        for number, column in blanking:
            hint = (
                "Add `ignore_null_updates: true` to keep those values, or give the file the column."
            )
            self._hold(
                number,
                f'It has no column "{column}", so it would blank values that are stored.',
                hint,
            )
        return bool(blanking)

    def _check_rows(self, change: Change) -> bool:
        if not self._options.checks:
            return False

        install_functions(self._run)
        # A delivery is checked as a whole, under the number of its first file.
        firsts: dict[str, int] = {}
        units = {n: firsts.setdefault(self._arrivals[n].delivery, n) for n in self._batch.entries}
        counts = dict.fromkeys(firsts.values(), 0)
        for number, count in change.staged.counts.items():
            counts[units[number]] += count
        starts = " ".join(
            f"WHEN {FILE} >= {first} THEN {first}" for first in reversed(firsts.values())
        )
        failures = failed_checks(
            self._options.checks,
            f"(SELECT * FROM {change.staged.sql} WHERE NOT COALESCE({change.is_delete}, FALSE))",
            change.plan.staged,
            self._run.warehouse,
            self._run.config.vars,
            unit=FILE if len(firsts) == len(units) else f"CASE {starts} END",
            counts=counts,
        )
        for number, message in failures.items():
            self._hold(number, message, "Correct the file, or the check.")
        return bool(failures)
