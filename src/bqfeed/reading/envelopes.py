"""Change events from Debezium and Datastream, as plain rows that know their order."""

import base64
import datetime as dt
import re
from collections.abc import Callable, Collection, Iterator
from decimal import Decimal
from typing import Any, NamedTuple

import msgspec
from msgspec.structs import replace

from bqfeed.columns.own import CHANGED_AT, DELETED, ORDER, UNCHANGED
from bqfeed.columns.untyped import TEXT
from bqfeed.embedded.engine import Engine
from bqfeed.headers import key_of
from bqfeed.ports import FileFormat
from bqfeed.reading.contents import Contents
from bqfeed.reading.json_files import JsonSource
from bqfeed.schema import Field
from bqfeed.spec.models import Load

Event = dict[str, Any]
_EPOCH = dt.datetime.fromtimestamp(0, dt.UTC)
_UNAVAILABLE = "__debezium_unavailable_value"
_PLACEHOLDERS = (_UNAVAILABLE, base64.b64encode(_UNAVAILABLE.encode()).decode(), [_UNAVAILABLE])
# The fields of `source` that give a change's place in the log, for each kind of database.
_DEBEZIUM_POSITIONS = (
    ("file", "pos", "row"),
    ("commit_lsn", "change_lsn", "event_serial_no"),
    ("lsn",),
    ("scn",),
    ("ts_ms", "ord"),
)
_NANOSECONDS = {"": 10**6, "Micro": 10**3, "Nano": 1}
_decode = msgspec.json.Decoder(float_hook=Decimal).decode
_encode = msgspec.json.Encoder(decimal_format="number").encode


class Unwrapped(NamedTuple):
    row: Event
    position: list[Any]
    at: dt.datetime | str
    is_delete: bool = False
    # The columns that its schema calls decimals.
    decimals: Collection[str] = ()


class EnvelopeSource(JsonSource):
    def __init__(
        self,
        contents: Contents,
        options: Load,
        known: tuple[Field, ...],
        engine: Engine,
        format: str,
    ) -> None:
        self._is_avro = format == "avro"
        self.unit = "row" if self._is_avro else "line"
        self._keys = {key_of(name) for name in options.primary_key}
        self._renamed = {key_of(old): key_of(new) for old, new in options.rename.items()}
        # By name: whether NUMERIC holds each value of a column that is declared a decimal.
        self._exact: dict[str, bool] = {}
        super().__init__(contents, options, known, engine)
        self.examine(engine)
        self.layout = None
        self.fields = tuple(
            replace(field, type="NUMERIC")
            if self._exact.get(key) and field.type_text == TEXT
            else field
            for key, field in zip(self._shape, self.fields, strict=True)
        )

    def careful(self, engine: Engine) -> Iterator[str]:
        exact = (f"c{at}" for at, field in enumerate(self.fields) if field.type == "NUMERIC")
        casts = ", ".join(f"{engine.dialect.cast(name, 'NUMERIC')} AS {name}" for name in exact)
        return (
            f"SELECT * REPLACE ({casts}) FROM ({rows})" if casts else rows
            for rows in super().careful(engine)
        )

    def direct(self) -> tuple[FileFormat, tuple[Field, ...]] | None:
        return None

    def names_of(self, keys: list[str]) -> list[str]:
        own = (ORDER, DELETED, UNCHANGED, CHANGED_AT)
        return [
            key if key in own else name
            for key, name in zip(keys, super().names_of(keys), strict=True)
        ]

    def _events(self) -> Iterator[tuple[int, Any]]:
        if not self._is_avro:
            yield from super().records()
            return
        import fastavro

        try:
            with self.contents.binary() as stream:
                yield from enumerate(fastavro.reader(stream), 1)
        except (ValueError, StopIteration, IndexError, KeyError) as error:
            raise self.error(f"The file cannot be read as Avro ({error}).") from error

    def records(self) -> Iterator[tuple[int, str]]:
        for line, raw in self._events():
            try:
                event = _decode(raw) if isinstance(raw, str) else raw
                changes = (
                    self._debezium(event)
                    if self.options.envelope == "debezium"
                    else _datastream(event)
                )
                texts = [_encode(self._row(change)).decode() for change in changes]
            except (
                msgspec.DecodeError,
                KeyError,
                TypeError,
                AttributeError,
                ValueError,
                OverflowError,
                RecursionError,
            ) as error:
                lacks = f"it has no {error}" if isinstance(error, KeyError) else error
                message = (
                    f"This is not a {self.options.envelope} change that can be applied: {lacks}."
                )
                self.reject(line, self.error(message, "Check `envelope`.", line), str(raw))
            else:
                yield from ((line, text) for text in texts)

    def _debezium(self, event: Event | None) -> Iterator[Unwrapped]:
        declared = _columns(event.get("schema")) if event and "payload" in event else []
        decoders = {f["field"]: decode for f in declared if (decode := _decoder(f))}
        decimals = {f["field"] for f in declared if (f.get("name") or "").endswith("Decimal")}
        event = event.get("payload", event) if event else event
        # A null follows each delete, for Kafka's sake; "m" is a message, and no change.
        if event is None or event["op"] == "m":
            return
        if event["op"] not in ("c", "r", "u", "d"):
            raise ValueError(f'its op is "{event["op"]}"; drop the table to apply a truncate')
        source = event["source"]
        known = (names for names in _DEBEZIUM_POSITIONS if source.get(names[0]) is not None)
        names = next(known, None)
        position = [source.get(name) or 0 for name in names] if names else [event["ts_ms"]]
        # A snapshot holds what came before its own place in the log.
        position.append(int(event["op"] != "r"))
        at = _EPOCH + dt.timedelta(milliseconds=source.get("ts_ms", event.get("ts_ms")) or 0)
        before, after = (_decoded(event.get(side), decoders) for side in ("before", "after"))
        if event["op"] == "d":
            yield Unwrapped(before or event["before"].copy(), position, at, True, decimals)
            return
        keys = (name for name in before if self._column_key(name) in self._keys)
        if any(before[key] not in (None, after.get(key)) for key in keys):
            yield Unwrapped(before, position, at, True, decimals)
        yield Unwrapped(after or event["after"].copy(), position, at, False, decimals)

    def _column_key(self, name: str) -> str:
        return self._renamed.get(key_of(name), key_of(name))

    def _row(self, change: Unwrapped) -> Event:
        unchanged = [name for name, value in change.row.items() if value in _PLACEHOLDERS]
        for name, value in change.row.items():
            if name in change.decimals or (self._is_avro and isinstance(value, Decimal)):
                self._exact[name] = self._exact.get(name, True) and _is_numeric(value)
        return {
            **change.row,
            **dict.fromkeys(unchanged),
            ORDER: " ".join(map(_sortable, change.position)),
            DELETED: change.is_delete,
            UNCHANGED: "".join(f",{self._column_key(name)}," for name in unchanged),
            CHANGED_AT: change.at,
        }


def _sortable(value: Any) -> str:
    """A part of a position, as text that sorts as the log does."""
    text = str(value)
    if postgres := re.fullmatch(r"([0-9A-F]+)/([0-9A-F]+)", text):
        text = str(int(postgres[1], 16) << 32 | int(postgres[2], 16))
    # A number, or the one that ends the name of a MySQL log file.
    return re.sub(r"(?:^|(?<=\.))\d+$", lambda digits: digits[0].zfill(24), text, count=1)


def _decoded(row: Event | None, decoders: dict[str, Callable[[Any], Any]]) -> Event:
    return {
        name: decoders[name](value)
        if name in decoders and value is not None and value not in _PLACEHOLDERS
        else value
        for name, value in (row or {}).items()
    }


def _columns(schema: Event | None) -> list[Event]:
    after: Event = next((f for f in (schema or {}).get("fields", ()) if f["field"] == "after"), {})
    return list(after.get("fields", ()))


def _is_numeric(value: Any) -> bool:
    if not isinstance(value, Decimal):
        return value is None or isinstance(value, int)
    whole, _, fraction = f"{value:f}".lstrip("-").partition(".")
    return value.is_finite() and len(whole) <= 29 and len(fraction.rstrip("0")) <= 9


def _decoder(field: Event) -> Callable[[Any], Any] | None:
    """For a logical type of Kafka Connect or Debezium."""
    name = (field.get("name") or "").rpartition(".")[2]
    if field.get("type") == "array" and (item := _decoder(field["items"])):
        return lambda items: [None if value is None else item(value) for value in items]
    if name == "Decimal":
        return lambda value: _decimal(value, int(field["parameters"]["scale"]))
    if name == "VariableScaleDecimal":
        return lambda value: _decimal(value["value"], value["scale"])
    if name == "Date":
        return lambda days: _EPOCH.date() + dt.timedelta(days)
    if found := re.fullmatch("(Micro|Nano|)Time(stamp)?", name):
        return lambda count: _moment(count * _NANOSECONDS[found[1]], with_date=bool(found[2]))
    return None


def _decimal(value: Any, scale: int) -> Any:
    if not isinstance(value, str):  # the converter was set to write numbers
        return value
    return Decimal(f"{int.from_bytes(base64.b64decode(value), signed=True)}e{-scale}")


def _moment(nanoseconds: int, *, with_date: bool) -> str:
    seconds, fraction = divmod(nanoseconds, 10**9)
    digits = f".{fraction:09}".rstrip("0").rstrip(".")
    if with_date:
        return (_EPOCH + dt.timedelta(seconds=seconds)).replace(tzinfo=None).isoformat() + digits
    # MySQL's TIME can pass 24 hours, so this is not a clock's time.
    hours, rest = divmod(abs(seconds), 3600)
    return f"{'-' * (seconds < 0)}{hours:02}:{rest // 60:02}:{rest % 60:02}{digits}"


def _datastream(event: Event) -> Iterator[Unwrapped]:
    metadata, at = event["source_metadata"], event["source_timestamp"]
    if isinstance(at, int):
        at = _EPOCH + dt.timedelta(milliseconds=at)
    elif isinstance(at, str):
        at = dt.datetime.fromisoformat(at)
    at = at.astimezone(dt.UTC) if at.tzinfo else at.replace(tzinfo=dt.UTC)
    places = ("log_file", "log_position", "scn", "rs_id", "ssn", "lsn")
    milliseconds = (at - _EPOCH) // dt.timedelta(milliseconds=1)
    position = event.get("sort_keys") or [
        milliseconds,
        *(metadata.get(name) or 0 for name in places),
    ]
    # A changed key comes as UPDATE-DELETE and UPDATE-INSERT, both at one place in the log.
    kind = metadata.get("change_type") or ""
    is_delete = bool(metadata.get("is_deleted")) or kind.endswith("DELETE")
    row = {name: _joined(value) for name, value in event["payload"].items()}
    yield Unwrapped(row, [*position, int(kind != "UPDATE-DELETE")], at, is_delete)


def _joined(value: Any) -> Any:
    """Datastream's Avro writes some times as records of two parts."""
    if isinstance(value, dict) and isinstance(value.get("date"), dt.date) and len(value) == 2:
        return dt.datetime.combine(value["date"], value["time"])
    if isinstance(value, dict) and value.keys() == {"timestamp", "offset"}:
        return value["timestamp"]
    return value
