"""MySQL and MariaDB. Values are taken as the server spells them, and Arrow types them."""

from __future__ import annotations

import datetime as dt
import re
from collections.abc import Generator, Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from typing import TYPE_CHECKING, Any

from bqfeed.connections.database import Column, Database, decimal_type
from bqfeed.errors import Error, TransientError

if TYPE_CHECKING:
    import pyarrow as pa

_BATCH_BYTES, _MOST_ROWS = 4 << 20, 20_000
_BINARY_CHARSET = 63
# Too many connections, a shutdown, a lock, a deadlock, a killed query, and lost connections.
_PASSING = {1040, 1053, 1205, 1213, 1317, 1927, 2002, 2003, 2006, 2013}


class Mysql(Database):
    extra, quote, as_text = "mysql", "`", "CAST({} AS CHAR)"

    def _describe(self, source: str) -> list[Column]:
        with self._executed(f"SELECT * FROM {source} LIMIT 0") as cursor:
            # Only the result's own fields tell signs and character sets.
            return [_column(field) for field in cursor._result.fields]

    def _instant(self, text: str) -> str:
        """MariaDB reads no zone."""
        if not re.search(r":\d\d(\.\d+)?(Z|[+-][\d:]+)$", text):
            return text
        return str(dt.datetime.fromisoformat(text).astimezone(dt.UTC).replace(tzinfo=None))

    def _read(self, select: str) -> Generator[Sequence[pa.Array]]:
        import pyarrow as pa

        with self._executed(select) as cursor:
            types, count = [_column(field).type for field in cursor._result.fields], 100
            while rows := cursor.fetchmany(count):
                arrays = [pa.array(values, pa.binary()) for values in zip(*rows, strict=True)]
                size = sum(array.nbytes for array in arrays)
                count = min(_BATCH_BYTES * len(rows) // size + 1, count * 4, _MOST_ROWS)
                yield list(map(_castable, arrays, types))

    @contextmanager
    def _executed(self, sql: str) -> Iterator[Any]:
        with self.importing():
            import pymysql

        address, spellings = self.address, dict[Any, Any](pymysql.converters.encoders)
        try:
            link = pymysql.connect(
                host=address.host,
                port=address.port or 3306,
                user=address.user,
                password=address.password.encode(),
                database=address.path or None,
                # With no decoders, values stay as the server spells them.
                conv=spellings,
                use_unicode=False,
                connect_timeout=self.timeout,
                read_timeout=self.timeout,
                **self._encryption(),
            )
            with closing(link):
                cursor: Any = link.cursor(pymysql.cursors.SSCursor)
                # The server gives up on a reader that is busy for longer than this.
                cursor.execute("SET time_zone = '+00:00', net_write_timeout = 600")
                cursor.execute("START TRANSACTION WITH CONSISTENT SNAPSHOT, READ ONLY")
                cursor.execute(sql)
                try:
                    yield cursor
                finally:
                    # Or the cursor would read all the rest, from a socket that is closed.
                    cursor.connection = None
                    cursor._result.unbuffered_active = False
        except pymysql.MySQLError as error:
            raise self._failure(*[0, "", *error.args][-2:]) from None

    def _encryption(self) -> dict[str, Any]:
        import ssl

        if (mode := self.ssl_mode) in ("disable", "prefer"):
            return {"ssl_disabled": mode == "disable"}
        context = self.tls()
        context.check_hostname = mode == "verify-full"
        if mode == "require" and not self.options.ca:
            context.verify_mode = ssl.CERT_NONE
        return {"ssl": context}

    def _failure(self, code: Any, words: Any) -> Error:
        message = f"{self.name} says: {str(words).rstrip('.')}."
        if "SSL" in message:
            hint = (
                "Give its `ca`; or, on a network that you trust, end its url in ?sslmode=disable."
            )
            return Error(message, hint=hint)
        return TransientError(message) if code in _PASSING else Error(message)


def _column(field: Any) -> Column:
    import pyarrow as pa
    from pymysql.constants import FIELD_TYPE as T
    from pymysql.constants import FLAG

    code, is_unsigned = field.type_code, bool(field.flags & FLAG.UNSIGNED)
    if code == T.BIT or (code == T.LONGLONG and is_unsigned):
        return Column(field.name, "{} + 0", decimal_type(20, 0))
    if code == T.FLOAT:  # which the server would spell with six digits
        return Column(field.name, "{} + 0e0", pa.float32())
    if code == T.NEWDECIMAL:
        digits = field.length - bool(field.scale) - (not is_unsigned)
        return Column(field.name, "{}", decimal_type(digits, field.scale))
    types = {
        **dict.fromkeys((T.TINY, T.SHORT, T.INT24, T.LONG, T.LONGLONG, T.YEAR), pa.int64()),
        T.DOUBLE: pa.float64(),
        T.DATE: pa.date32(),
        T.TIME: pa.time64("us"),
        T.DATETIME: pa.timestamp("us"),
        T.TIMESTAMP: pa.timestamp("us", "UTC"),
        T.JSON: pa.string(),
    }
    other = pa.binary() if field.charsetnr == _BINARY_CHARSET else pa.string()
    return Column(field.name, "{}", types.get(code, other))


def _castable(array: pa.Array, type: pa.DataType) -> pa.Array:
    """Arrow reads no time of day from text, nor an instant that names no zone."""
    import pyarrow as pa
    import pyarrow.compute as pc

    if type == pa.binary():
        return array
    array = array.cast(pa.string())
    if pa.types.is_time(type):
        array = pc.binary_join_element_wise("2000-01-01 ", array, "")
    if pa.types.is_time(type) or pa.types.is_timestamp(type):
        with suppress(pa.ArrowInvalid):  # such as 838:59:59, whose column then stays text
            return array.cast(pa.timestamp("us"))
    return array


KIND = Mysql
