"""Reads on while the last piece is worked on, so that neither side waits for the other."""

import time
from collections.abc import Generator, Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

T = TypeVar("T")


def one_ahead(pieces: Generator[T], head_start: float = 0) -> Iterator[T]:
    """The reader has `head_start` seconds to ask for the next piece before one is handed on."""
    reader = ThreadPoolExecutor(1)
    coming = reader.submit(next, pieces, None)
    try:
        while True:
            # Its next task is there before it ends this one, so it goes on without a pause.
            taken, coming = coming, reader.submit(next, pieces, None)
            if (piece := taken.result()) is None:
                return
            if not coming.done():
                time.sleep(head_start)
            yield piece
    finally:
        # Neither a failure nor Ctrl+C waits for a slow server.
        reader.shutdown(wait=False)
        coming.add_done_callback(lambda _: pieces.close())
