"""Which file or result covers which partition, and so whose rows each partition is to hold."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from itertools import groupby, pairwise

from msgspec import Struct

from bqfeed.writing.sources import Origin


class Cover(Struct, frozen=True):
    """The rows that one file or result has in one partition."""

    part: str
    origin: Origin
    # For a staged one, its file's number and how many rows.
    number: int | None = None
    rows: int = 0

    @property
    def is_staged(self) -> bool:
        return self.number is not None

    @property
    def place(self) -> tuple[str, bool, str]:
        """Equal within one version of a delivery, and greater for a later one."""
        return self.origin.rank, self.is_staged, self.origin.writer


# The deliveries of one source for one partition, in their order. The last one wins.
Contest = list[list[Cover]]


def by_partition(covers: Iterable[Cover]) -> dict[str, list[Cover]]:
    found: dict[str, list[Cover]] = {}
    for cover in sorted(covers, key=lambda cover: cover.place):
        found.setdefault(cover.part, []).append(cover)
    return found


def contests(covers: Iterable[Cover], source_of: Callable[[Origin], str]) -> Iterator[Contest]:
    for own in by_partition(covers).values():
        sources = [source_of(cover.origin) for cover in own]
        groups: dict[str, list[Cover]] = {}
        are_apart = all(sources)
        for source, cover in zip(sources, own, strict=True):
            groups.setdefault(source if are_apart else "", []).append(cover)
        for group in groups.values():
            yield [list(same) for _, same in groupby(group, lambda cover: cover.place)]


def shrinkings(
    contest: Contest, stored: Mapping[tuple[str, str], int]
) -> Iterator[tuple[Cover, int, Cover, int]]:
    """Each delivery that has under half of the rows of the one before: both, with their counts.

    `stored` has the table's count for each partition and label.
    """

    def count(delivery: list[Cover]) -> int:
        labelled = {(cover.part, cover.origin.label) for cover in delivery if not cover.is_staged}
        return sum(cover.rows for cover in delivery) + sum(stored.get(key, 0) for key in labelled)

    for earlier, later in pairwise(contest):
        if (earlier[0].is_staged or later[0].is_staged) and count(later) * 2 < count(earlier):
            yield earlier[0], count(earlier), later[0], count(later)
