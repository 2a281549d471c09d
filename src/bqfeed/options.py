"""What every part of feeds.yaml is declared with."""

from typing import Any

from msgspec import Meta, Struct

# Wherever the type is a tuple, one item may be written without its brackets.
Names = tuple[str, ...]
# The keys and indexes that lead to a value.
Place = tuple[str | int, ...]


class Model(Struct, frozen=True, kw_only=True, forbid_unknown_fields=True, omit_defaults=True):
    pass


def doc(description: str, **limits: Any) -> Meta:
    return Meta(description=description, **limits)
