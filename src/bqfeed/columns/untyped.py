"""Values that have no BigQuery type yet."""

# Types that a value has only before it is read. TEXT may be anything; QUOTED was marked as text
# by its format, so it is never taken for a number; EMPTY has held no value to show its shape.
TEXT, QUOTED, EMPTY = "TEXT", "QUOTED", "EMPTY"
