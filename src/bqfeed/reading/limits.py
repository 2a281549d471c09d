"""The most that a file may ask of the reader. Past these it is held, before memory runs out."""

RECORD_CHARACTERS = 16 << 20
# BigQuery's own limits.
COLUMNS = 10_000
NESTING = 15
# An archive may expand to this many times its size, or to EXPANDED_BYTES if that is more.
EXPANSION = 250
EXPANDED_BYTES = 128 << 20
# How much text is passed to the engine at a time. A sample needs only the first chunk.
FIRST_CHUNK_CHARACTERS = 128 << 10
CHUNK_CHARACTERS = 4 << 20
