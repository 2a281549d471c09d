"""Sets aside files that read well but would harm their table, or fail the step's `checks`."""

from bqfeed.errors import DataError, QueryError
from bqfeed.functions import install_functions
from bqfeed.headers import key_of
from bqfeed.ports import FILE
from bqfeed.reading.batch import Batch
from bqfeed.remedies import Hint, adding
from bqfeed.run import Run
from bqfeed.schema import Field
from bqfeed.spec.models import Load
from bqfeed.sqltext.words import names_in
from bqfeed.steps.load import order_guards
from bqfeed.steps.load.column_guards import error_documents, unseen_secrets, vanished_columns
from bqfeed.steps.load.precedence import Precedence
from bqfeed.steps.load.rounding import rounded_files
from bqfeed.steps.load.twins import copy_doubt
from bqfeed.writing.checks import failed_checks, repeated_keys
from bqfeed.writing.key_checks import blanking_files, tied_files
from bqfeed.writing.modes.mode import Change, Mode
from bqfeed.writing.target import Target

_ALLOW_SHRINK = adding("If that is right", allow_shrink=True)


class Guards:
    def __init__(
        self,
        run: Run,
        target: Target,
        batch: Batch,
        chosen: order_guards.Chosen,
        precedence: Precedence,
    ) -> None:
        """`chosen` are the batch's files, in its order."""
        self._run, self._target, self._batch = run, target, batch
        self._chosen, self._precedence = chosen, precedence
        self._arrivals = [arrival for arrival, _ in chosen]
        self._options: Load = batch.options

    def object_to(self, change: Change | None, *, may_shrink: bool) -> bool:
        """Whether files were set aside, so that the rest must be staged again."""
        if not may_shrink and self._check_size(change):
            return True
        checks = (
            *(self._check_copies, self._check_columns, self._check_scales),
            *(self._check_merge, self._check_rows),
        )
        return change is not None and any(check(change) for check in checks)

    def object_to_order(self, mode: Mode) -> bool:
        found = order_guards.objections(self._target, mode, self._chosen, self._precedence)
        for number, error in found:
            self._batch.set_aside(number, error)
        return bool(found)

    def _check_copies(self, change: Change) -> bool:
        copies = [
            n for n, rows in change.staged.counts.items() if rows and self._chosen[n][1].copies
        ]
        for number in copies:
            arrival, treatment = self._chosen[number]
            self._batch.set_aside(number, copy_doubt(arrival.path, treatment.copies))
        return bool(copies)

    def _check_scales(self, change: Change) -> bool:
        table = self._target.table
        rounded = rounded_files(table, change.staged, self._run.warehouse) if table else []
        for number, message in rounded:
            self._hold(number, message, "Correct the file, or give the column more decimals.")
        return bool(rounded)

    def _hold(self, number: int, message: str, hint: Hint) -> None:
        self._batch.set_aside(
            number, DataError(message, path=self._arrivals[number].path, hint=hint)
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
        self._hold(next(iter(self._batch.entries)), message, [_ALLOW_SHRINK])
        return True

    def _check_columns(self, change: Change) -> bool:
        target, files = self._target, self._batch.readable
        objections = [
            *unseen_secrets(target, files),
            *error_documents(target, change, files),
            *vanished_columns(target, change, files, self._run.warehouse),
        ]
        for objection in objections:
            self._hold(*objection)
        return bool(objections)

    def _check_merge(self, change: Change) -> bool:
        if not self._options.is_keyed:
            return False

        target, batch, warehouse = self._target, self._batch, self._run.warehouse
        # The warehouse's own reader does not keep the order of lines.
        if any(entry.raw for entry in batch.entries.values()) and (
            tied := tied_files(target, change, warehouse)
        ):
            for number, _ in tied:
                batch.demote(batch.entries[number], needs_lines=True)
            return True
        lacking: dict[tuple[Field, ...], list[int]] = {}
        for number, entry in (
            batch.entries.items()
            if not (self._options.ignore_null_updates or self._options.snapshot)
            else ()
        ):
            has = {key_of(field.name) for field in entry.fields} | target.conditions
            if missing := tuple(
                field for field in change.plan.fields if key_of(field.name) not in has
            ):
                lacking.setdefault(missing, []).append(number)
        blanking = blanking_files(target, change, lacking, warehouse) if lacking else []
        for number, column in blanking:
            hint = (
                "Give the file the column.",
                adding(
                    "To keep stored values wherever a change has none", ignore_null_updates=True
                ),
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
        unit = FILE if len(firsts) == len(units) else f"CASE {starts} END"
        try:
            failures = self._failed_checks(change, unit, counts)
        except QueryError:
            # One file's stray text may have given a new column a type that the check cannot use.
            checked = {name for sql in self._options.checks.holds for name in names_in(sql)}
            if checked <= self._target.typed:
                raise
            self._target.typed |= checked
            return True
        if not failures and self._options.checks.unique and self._target.mode.accumulates:
            failures = repeated_keys(self._target, change, self._run.warehouse)
        for number, message in failures.items():
            self._hold(number, message, "Correct the file, or the check.")
        return bool(failures)

    def _failed_checks(self, change: Change, unit: str, counts: dict[int, int]) -> dict[int, str]:
        """If a value makes a check's expression fail, halving the files finds whose it is."""
        checks, numbers = self._options.checks, sorted(counts)
        assert checks
        own = f"{unit} BETWEEN {numbers[0]} AND {numbers[-1]}" if numbers else "FALSE"
        rows = f"""(
            SELECT * FROM {change.staged.sql}
            WHERE {own} AND NOT COALESCE({change.is_delete}, FALSE))"""
        fields, run = change.plan.staged, self._run
        try:
            return failed_checks(
                checks, rows, fields, run.warehouse, run.config.vars, unit=unit, counts=counts
            )
        except QueryError as error:
            if not numbers:  # it fails on no rows at all, so the check itself is at fault
                raise
            if len(numbers) == 1:
                self._failed_checks(change, unit, {})
                return {numbers[0]: f"A check cannot be worked out for its rows: {error.message}"}
        middle = len(numbers) // 2
        halves = ({n: counts[n] for n in half} for half in (numbers[:middle], numbers[middle:]))
        return {
            n: why for half in halves for n, why in self._failed_checks(change, unit, half).items()
        }
