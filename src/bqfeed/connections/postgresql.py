"""PostgreSQL, read by COPY in its binary form."""

from __future__ import annotations

import re
import tempfile
from collections.abc import Generator, Iterator, Sequence
from contextlib import closing, contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any
from urllib.parse import quote, urlencode

from bqfeed.connections.database import Column, Database, decimal_type
from bqfeed.errors import Error, TransientError

if TYPE_CHECKING:
    import pyarrow as pa

# The types whose binary form the driver gives as it is. The server spells out all others.
_EXACT = {
    *("bool", "int2", "int4", "int8", "float4", "float8", "bytea", "text", "varchar", "bpchar"),
    *("date", "time", "timestamp", "timestamptz", "numeric"),
}
_BATCH_BYTES = 8 << 20
# Local to the transaction, as a pooler needs.
_START = """
    BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY;
    SET LOCAL TimeZone = 'UTC'; SET LOCAL DateStyle = 'ISO'; SET LOCAL IntervalStyle = 'iso_8601';
    SET LOCAL synchronize_seqscans = off; SET LOCAL lock_timeout = {}"""
# Classes of SQLSTATE: a lost connection, a rollback, a lack of resources, a lock, a shutdown.
_PASSING = ("08", "40", "53", "55P03", "57")


class Postgresql(Database):
    extra, quote, as_text = "postgresql", '"', "{}::text"

    def _describe(self, source: str) -> list[Column]:
        with self._statement(f"SELECT * FROM {source}") as statement:
            import pyarrow as pa

            return [self._column(field) for field in pa.schema(statement.execute_schema())]

    def _column(self, field: pa.Field) -> Column:
        import pyarrow as pa

        is_list = pa.types.is_list(field.type)
        own = field.type.value_field if is_list else field
        name, type, sql = own.metadata.get(b"POSTGRESQL:type", b"").decode(), own.type, "{0}"
        if name not in _EXACT:
            type, sql = pa.string(), "{0}::text[]" if is_list else self.as_text
        elif name == "numeric":
            # The server spells a number several times as quickly as the driver does.
            sql = "{0}::text[]" if is_list else self.as_text
            modifier = int(own.metadata.get(b"POSTGRESQL:typmod", -1)) - 4
            type = (
                decimal_type(modifier >> 16, modifier & 0xFFFF) if modifier > 0 else decimal_type()
            )
        if is_list:
            # The driver would flatten an array of arrays. One with a NULL stays text.
            sql = f"CASE WHEN array_ndims({{0}}) > 1 THEN '{{{{NULL}}}}' ELSE {sql} END"
        return Column(field.name, sql, pa.list_(type) if is_list else type)

    def _read(self, select: str) -> Generator[Sequence[pa.Array]]:
        import pyarrow as pa

        with self._statement(select) as statement:
            statement.set_options(**{"adbc.postgresql.batch_size_hint_bytes": _BATCH_BYTES})
            with closing(pa.RecordBatchReader.from_stream(statement.execute_query()[0])) as reader:
                yield from (batch.columns for batch in reader)

    @contextmanager
    def _statement(self, sql: str) -> Iterator[Any]:
        with self.importing():
            import adbc_driver_manager as adbc
            import adbc_driver_postgresql

        try:
            with (
                adbc_driver_postgresql.connect(self._url()) as database,
                adbc.AdbcConnection(database) as link,
                adbc.AdbcStatement(link) as statement,
            ):
                for each in _START.format(round(self.timeout * 1000)).split(";"):
                    statement.set_sql_query(each)
                    statement.execute_update()
                statement.set_sql_query(sql)
                yield statement
        except (adbc.Error, OSError, ValueError) as error:
            raise self._failure(error) from None

    def _url(self) -> str:
        address, seconds = self.address, max(round(self.timeout), 2)
        settings = {
            "host": address.host,
            "port": address.port or 5432,
            "user": address.user,
            "password": address.password,
            "dbname": address.path,
            "application_name": "bqfeed",
            "client_encoding": "UTF8",
            "connect_timeout": seconds,
            "keepalives_idle": seconds,
            "keepalives_interval": 5,
            "sslmode": self.ssl_mode,
        }
        if self.options.ca:
            file = Path(self.stack.enter_context(tempfile.TemporaryDirectory()), "ca.pem")
            file.write_text(self.reveal(self.options.ca))
            settings["sslrootcert"] = str(file)
        given = {name: value for name, value in (settings | address.query).items() if value}
        return f"postgresql://?{urlencode(given, quote_via=quote)}"

    def _failure(self, error: Exception) -> Error:
        state = getattr(error, "sqlstate", None) or ""
        words = re.split(r"(?:ERROR|FATAL):  |failed: ", str(error).partition("\n")[0])[-1]
        message = f"{self.name} says: {words.rstrip('.')}."
        if re.search("SSL|certificate", words) and "unexpectedly" not in words:
            hint = (
                "Give its `ca`; or, on a network that you trust, end its url in ?sslmode=disable."
            )
            return Error(message, hint=hint)
        is_refused = re.search("authentication|password|does not exist|pg_hba|URI", words)
        is_passing = state.startswith(_PASSING) if state else not is_refused
        if is_passing and not (re.search("ERROR:  ", str(error)) and not state):
            return TransientError(message)
        return Error(message, hint="Check the `table` or `query`." if state else "")


KIND = Postgresql
