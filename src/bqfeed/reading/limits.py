"""The most that a file may ask of the reader. Past these it is held, before memory runs out."""

from typing import NamedTuple

from bqfeed.spec.models import Environment, Writes

# However much memory there is. The columns and the nesting are BigQuery's own limits.
RECORD_CHARACTERS = 16 << 20
COLUMNS = 10_000
NESTING = 15
# An archive may expand to this many times its size, or to EXPANDED_BYTES if that is more.
EXPANSION = 250
EXPANDED_BYTES = 128 << 20
# How much text is passed to the engine at a time. A sample needs only the first chunk.
FIRST_CHUNK_CHARACTERS = 128 << 10
CHUNK_CHARACTERS = 4 << 20

MORE_MEMORY = "More `memory` in the environment allows more."
_USUAL_MEMORY = 256 << 20


class Room(NamedTuple):
    """The limits that grow with the memory."""

    record_characters: int = RECORD_CHARACTERS
    columns: int = COLUMNS

    @classmethod
    def of(cls, environment: Environment, options: Writes) -> "Room":
        times = max(1, (environment.memory or 0) / _USUAL_MEMORY)
        # The engine gives each column buffers of its own, in each stage of a merge's sort too.
        columns = 500 if options.is_keyed else 1200
        return cls(
            min(int(times * (4 << 20)), RECORD_CHARACTERS), min(int(times * columns), COLUMNS)
        )
