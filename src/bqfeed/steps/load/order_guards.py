"""Finds files whose place among the others, in a merge or in partitions, reads two ways."""

from collections.abc import Iterator, Sequence

from bqfeed.errors import DataError
from bqfeed.pending.arrivals import Arrival
from bqfeed.ranks import day_in
from bqfeed.remedies import Hint, adding, running
from bqfeed.spec.models import Load
from bqfeed.steps.load.precedence import Precedence
from bqfeed.steps.load.rewrites import Treatment, rewrite_remedies
from bqfeed.writing.modes import Mode
from bqfeed.writing.modes.merge import Merge
from bqfeed.writing.modes.partitions import ReplacePartitions
from bqfeed.writing.modes.snapshots import SnapshotHistory
from bqfeed.writing.target import Target

Objection = tuple[int, DataError]
Chosen = Sequence[tuple[Arrival, Treatment]]


def objections(
    target: Target, mode: Mode, chosen: Chosen, precedence: Precedence
) -> list[Objection]:
    """Those of the first kind that has any. Ranks that are not to count go into the change."""

    def held(found: Iterator[tuple[int, str, Hint]]) -> list[Objection]:
        return [(n, DataError(text, path=chosen[n][0].path, hint=hint)) for n, text, hint in found]

    if isinstance(mode, Merge):
        return held(_outdone(mode)) or list(_outranked(mode, chosen, precedence))
    if isinstance(mode, ReplacePartitions):
        return (
            held(_unclear_sources(target, mode))
            or held(_left_ahead(mode))
            or list(_outranked(mode, chosen, precedence))
            or held(_shrinkings(target, mode))
        )
    return held(_odd_snapshots(target, mode)) if isinstance(mode, SnapshotHistory) else []


def _outranked(mode: Mode, chosen: Chosen, precedence: Precedence) -> Iterator[Objection]:
    for number, rival in mode.rivals():
        try:
            if precedence.gives_way(rival, chosen[number][0]):
                mode.change.demoted.add(rival.rank)
        except DataError as doubt:
            yield number, doubt


def _outdone(mode: Merge) -> Iterator[tuple[int, str, Hint]]:
    for number, key in mode.outdone():
        message = (
            f"It has been rewritten, and its change of {key} would lose to its earlier version."
        )
        yield number, message, rewrite_remedies()


def _unclear_sources(target: Target, mode: ReplacePartitions) -> Iterator[tuple[int, str, Hint]]:
    for ours, theirs in mode.rivals_or_sources():
        hint = [
            adding("If each has a part of the rows", files="all"),
            adding("If the later name replaces the earlier", files="latest"),
        ]
        if target.sources.are_several and not target.source_column:
            alter = f"ALTER TABLE `{target.name}` ADD COLUMN _source_file STRING"
            hint[0] = running("To keep the rows of both", "query", alter)
        other = theirs.origin.path or "an earlier file"
        yield ours.number or 0, f"It has rows for {ours.part}, and so has {other}.", hint


def _left_ahead(mode: ReplacePartitions) -> Iterator[tuple[int, str, Hint]]:
    for number, part in mode.left_ahead():
        yield (
            number,
            f"It has been rewritten, and has no rows for {part} any more.",
            rewrite_remedies(),
        )


def _shrinkings(target: Target, mode: ReplacePartitions) -> Iterator[tuple[int, str, Hint]]:
    assert isinstance(target.options, Load)
    hint = (
        "If these are late rows, give their file that whole partition, or use mode merge.",
        adding("If the fewer rows are all that there should be", allow_shrink=True),
    )
    for earlier, had, later, has in () if target.options.allow_shrink else mode.shrinkings():
        rows = f"{has:,} row{'s' * (has != 1)}"
        if later.number is not None and later.number not in mode.change.helpers:
            yield (
                later.number,
                f"It would replace the {had:,} rows for {later.part} with {rows}.",
                hint,
            )
        elif earlier.number is not None and earlier.number not in mode.change.helpers:
            other = later.origin.path or "a later file"
            message = f"Its {had:,} rows for {later.part} would lose to the {rows} of {other}."
            yield earlier.number, message, hint


def _odd_snapshots(target: Target, mode: SnapshotHistory) -> Iterator[tuple[int, str, Hint]]:
    assert isinstance(target.options, Load)
    for earlier, later in mode.neighbours():
        if later.number is None or later.number in mode.change.helpers:
            continue
        if later.rank < earlier.rank and not day_in(later.rank):
            message = (
                "It came after a snapshot whose name sorts later, and nothing says when it is of."
            )
            yield later.number, message, "Put its date into its name."
        elif later.rows * 2 < earlier.rows and not target.options.allow_shrink:
            message = (
                f"It has {later.rows:,} of the {earlier.rows:,} rows of the snapshot before it."
            )
            yield later.number, message, [adding("If the others were deleted", allow_shrink=True)]
