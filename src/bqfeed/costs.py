"""What each step of a run took and billed. Only its end tells that, so it is a note."""

from collections.abc import Iterable
from contextlib import suppress

from bqfeed.errors import Error
from bqfeed.notes import Note
from bqfeed.ports import Store
from bqfeed.report import Report, StepResult

# For each piece of work: its seconds, and its bytes billed.
_Costs = dict[str, tuple[float, int | None]]


def _note(store: Store, run: str) -> Note[_Costs]:
    return Note(store, _Costs, "costs", run)


def _key(result: StepResult) -> str:
    return str(
        (result.feed, result.step, result.outcome, sorted(result.values.items()), result.target)
    )


def save_costs(store: Store, report: Report) -> None:
    costs: _Costs = {}
    for result in (result for result in report.results if result.outcome != "unchanged"):
        seconds, billed = costs.get(_key(result), (0, 0))
        more = None if result.billed is None else result.billed + (billed or 0)
        costs[_key(result)] = round(seconds + result.seconds, 3), more
    if costs:
        with suppress(Error, OSError):  # the work itself is recorded
            _note(store, report.run).write(costs)


def add_costs(store: Store, results: Iterable[StepResult]) -> None:
    runs: dict[str, _Costs] = {}
    for result in results:
        if result.run not in runs:
            runs[result.run] = _note(store, result.run).read() or {}
        result.seconds, result.billed = runs[result.run].get(_key(result), (0, None))
