"""DuckDB's failures, as bqfeed's errors with their remedies."""

import os
import re
from collections.abc import Iterator
from contextlib import contextmanager

from bqfeed.embedded import core
from bqfeed.errors import SYSTEM_HINTS, Error, InUse, OutOfMemory, QueryError

_DAMAGE = r'Corrupt database file|not a valid DuckDB|enough bytes from file "[^"]*\.duckdb"'


@contextmanager
def reporting_errors() -> Iterator[None]:
    """Raise DuckDB's failures as bqfeed's."""
    try:
        yield
    except core.OutOfMemoryException as error:
        hint = "Allow more with `memory` on the environment in feeds.yaml, such as `memory: 2GB`."
        raise OutOfMemory("The work needs more memory than it is allowed.", hint=hint) from error
    except core.InterruptException:
        raise KeyboardInterrupt from None
    except RuntimeError as error:
        if str(error) == "Query interrupted":  # how DuckDB passes on Ctrl-C
            raise KeyboardInterrupt from None
        raise
    except core.Error as error:
        raise _failure(error) from error


def _failure(error: core.Error) -> Error:
    gist = gist_of(error)
    for number, hint in SYSTEM_HINTS.items():
        reason = os.strerror(number)
        if reason in gist and (found := re.search(r'file \\?"([^"]+?)\\?": ', gist)):
            return Error(f"{reason}: {found[1]}.", hint=hint)
    if re.search(_DAMAGE, gist):
        hint = (
            "Restore .bqfeed/warehouse.duckdb from a backup. Or move .bqfeed away, and the next"
            " run loads again the files that are still there."
        )
        return Error(f"The warehouse is damaged: {gist}", hint=hint)
    if "Could not set lock" in gist:
        return InUse(gist, hint="Close the other program that has the warehouse open.")
    if "file handle conflict" in gist:
        hint = "Close its DuckDB connection to .bqfeed/warehouse.duckdb first."
        return Error("This program has the warehouse open already.", hint=hint)
    if "Cannot create schema in system catalog" in gist:
        message = "The local warehouse keeps pg_catalog and information_schema for itself."
        return Error(message, hint="Give the dataset another name.")
    # A file that has gone is for its reader to look into.
    if isinstance(error, core.IOException | core.FatalException) and "No files" not in gist:
        hint = "Check that the disk has room and that the project's folder can be written."
        return Error(gist, hint=hint)
    return QueryError(gist)


def gist_of(error: Exception) -> str:
    """The message without its class or its quotation of SQL that the user never wrote."""
    return str(error).partition("Error: ")[2].partition("\n\nLINE ")[0].strip() or str(error)
