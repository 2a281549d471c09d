"""The columns that bqfeed adds to rows for its own use."""

from bqfeed.schema import Field

# In users' tables: where a row came from, and when a version held.
SOURCE_FILE, SOURCE_RUN = "_source_file", "_source_run"
VALID_FROM, VALID_TO = "valid_from", "valid_to"

# What orders changes after their sequence: the delivery, which loading of it, and the line.
RANK, COMMIT, LINE = "_bqfeed_rank", "_bqfeed_commit", "_bqfeed_line"
IS_DELETE = "_bqfeed_is_delete"
# Which columns a change gave, where it may leave some as they were.
GIVEN = "_bqfeed_given"

# The alias of a table whose columns are named without one. In GoogleSQL a bare name means a
# table before it means a column, so no other alias may be in sight of a user's column.
ROWS = "_bqfeed_rows"

# What an envelope knows of each change. UNCHANGED lists columns' keys, each between commas.
ORDER, DELETED, UNCHANGED, CHANGED_AT = (
    "_bqfeed_order",
    "_bqfeed_deleted",
    "_bqfeed_unchanged",
    "_bqfeed_changed_at",
)
FROM_ENVELOPE = (
    Field(ORDER, "STRING"),
    Field(DELETED, "BOOL"),
    Field(UNCHANGED, "STRING"),
    Field(CHANGED_AT, "TIMESTAMP"),
)
