"""Pairs what feeds.yaml has now with what it had, so that an edit repeats and forgets nothing."""

from collections.abc import Callable, Hashable, Iterable, Sequence
from typing import TypeVar

T = TypeVar("T")


def pair_up(
    new: Sequence[T], old: Sequence[T], likenesses: Iterable[Callable[[T], Hashable]]
) -> dict[int, int]:
    """From positions in `new` to positions in `old`.

    The first likeness pairs those that have it in common, in order. Each later one pairs only two
    that no other shares it with. A false value is like nothing.
    """
    pairs: dict[int, int] = {}
    for number, likeness in enumerate(likenesses):
        groups: dict[Hashable, tuple[list[int], list[int]]] = {}
        for side, (things, taken) in enumerate(((new, {*pairs}), (old, {*pairs.values()}))):
            for at, thing in enumerate(things):
                if at not in taken and (key := likeness(thing)):
                    groups.setdefault(key, ([], []))[side].append(at)
        for ours, theirs in groups.values():
            if number == 0 or len(ours) == len(theirs) == 1:
                pairs |= zip(ours, theirs, strict=False)
    return pairs


def unused(name: str, taken: Iterable[str]) -> str:
    names, number, free = set(taken), 1, name
    while free in names:
        free = f"{name} ~{(number := number + 1)}"
    return free
