"""The lines around the one that a held file was held for."""

import io
from contextlib import closing, suppress

from bqfeed.errors import Error
from bqfeed.names import match_path
from bqfeed.ports import Store
from bqfeed.reading.contents import Contents, Scratch
from bqfeed.report import Problem
from bqfeed.spec.resolved import Feed

_AROUND = 2
_LONGEST_LINE = 400
_MOST_CHARACTERS = 64 << 20


def excerpt(store: Store, feed: Feed, problem: Problem) -> list[tuple[int, str]]:
    """Numbered lines, the first line among them. None if the file is gone or is not text."""
    encodings = (
        getattr(step.options, "encoding", "")
        for step in feed.steps
        if step.files and match_path(step.files.loosened(), problem.path) is not None
    )
    # With no room for copies, a file in a bucket is read only as far as it has to be.
    with suppress(Error, OSError, UnicodeError), closing(Scratch(0)) as scratch:
        if problem.line and (blob := store.stat(problem.path)):
            contents = Contents(store, blob, scratch, next(encodings, ""))
            if not contents.head.startswith(
                (b"PK\x03\x04", b"PAR1", b"Obj\x01", b"\xd0\xcf\x11\xe0")
            ):
                with contents.binary() as stream:
                    return _lines(
                        io.TextIOWrapper(stream, contents.encoding, "replace"), problem.line
                    )
    return []


def _lines(text: io.TextIOBase, wanted: int) -> list[tuple[int, str]]:
    lines, number, read, is_start = [], 0, 0, True
    while read < _MOST_CHARACTERS and (piece := text.readline(_LONGEST_LINE)):
        number += is_start
        if number > wanted + _AROUND:
            break
        if is_start and (number == 1 or number >= wanted - _AROUND):
            is_cut = len(piece) == _LONGEST_LINE and not piece.endswith("\n")
            lines.append((number, piece.rstrip("\n") + "…" * is_cut))
        is_start, read = piece.endswith("\n"), read + len(piece)
    return lines if number >= wanted else []
