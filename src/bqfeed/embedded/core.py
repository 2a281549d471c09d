"""DuckDB's compiled part, which is all that most runs need.

The package `duckdb` gives out these same objects, and adds relations and Arrow sources to them.
To import it takes longer than all the queries of a small load.
"""

from _duckdb import DuckDBPyConnection as Connection
from _duckdb import (
    Error,
    FatalException,
    InterruptException,
    IOException,
    OutOfMemoryException,
    connect,
)

__all__ = [
    "Connection",
    "Error",
    "FatalException",
    "IOException",
    "InterruptException",
    "OutOfMemoryException",
    "complete",
    "connect",
]


def complete() -> None:
    """Before a connection makes a relation, or takes or gives Arrow."""
    import duckdb  # noqa: F401
