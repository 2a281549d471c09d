"""What was erased, as hashes: each key with the last change that stays out, or else each row;
and the values that picked the rows, with the time, which hold whatever the mode and keys become.

They are kept by the table's name, so that they outlast its being dropped or built anew.
"""

from collections.abc import Mapping, Sequence

from bqfeed.dialect import Dialect
from bqfeed.digest import fingerprint
from bqfeed.ledger.records import Memory
from bqfeed.ports import FILE
from bqfeed.schema import Field, find

KEY, UNTIL, UNTIL_RANK, IS_ONE_VERSION = "key_hash", "until", "until_rank", "is_one_version"
ERASED_FIELDS = (
    *(Field(name, "STRING") for name in (KEY, UNTIL, UNTIL_RANK)),
    Field(IS_ONE_VERSION, "BOOL"),
)


def _texts(dialect: Dialect, alias: str, fields: Sequence[Field]) -> list[str]:
    return [dialect.as_text(f"{alias}.{dialect.name(f.name)}", f.type) for f in fields]


def key_hash(dialect: Dialect, alias: str, keys: Sequence[Field]) -> str:
    """The same after a key column has become text."""
    return dialect.sha256(" || CHR(31) || ".join(_texts(dialect, alias, keys)))


def picked_hash(dialect: Dialect, alias: str, fields: Sequence[Field]) -> str:
    """NULL if one of the values is."""
    names = dialect.text(fingerprint([field.name.lower() for field in fields]))
    return dialect.sha256(" || CHR(31) || ".join([names, *_texts(dialect, alias, fields)]))


def _member(field: Field) -> str:
    return f"s{fingerprint(field.name.lower())}"


def sequence_text(dialect: Dialect, alias: str, sequence: Sequence[Field]) -> str:
    members = zip(map(_member, sequence), _texts(dialect, alias, sequence), strict=True)
    return dialect.to_json(dialect.struct(members)) if sequence else "'{}'"


def sequence_values(dialect: Dialect, alias: str, sequence: Sequence[Field]) -> list[str]:
    """What `sequence_text` stored. NULL for a column that was not in the sequence then."""
    texts = (dialect.json_text(f"{alias}.{dialect.name(UNTIL)}", _member(f)) for f in sequence)
    return [dialect.safe_cast(text, f.type) for text, f in zip(texts, sequence, strict=True)]


def row_hash(dialect: Dialect, alias: str, fields: Sequence[Field], names: Sequence[str]) -> str:
    """Of the columns `names`. One that is not among the `fields` counts as empty."""
    texts: list[str] = []
    for field in (find(fields, name) for name in names):
        value = f"{alias}.{dialect.name(field.name)}" if field else ""
        if field and (field.repeated or field.fields):
            value = f"CASE WHEN {value} IS NOT NULL THEN {dialect.to_json(value)} END"
        elif field:
            value = dialect.as_text(value, field.type)
        texts += (f"COALESCE({value}, '')" if field else "''", "CHR(31)")
    return dialect.sha256(f"CONCAT({', '.join(texts)})")


def comes_back(
    dialect: Dialect, bars: str, memory: Memory, fields: Sequence[Field], known: Mapping[int, int]
) -> str:
    """Whether the staged row __s was erased. Empty if none can have been.

    `known` has the number of each file that was read before, and since when it has had these
    bytes, or 0 if it has changed.
    """
    if not known:
        return ""
    tests = [
        f"(__s.{FILE} IN ({', '.join(map(str, known))})"
        f" AND {row_hash(dialect, '__s', fields, names)} IN (SELECT {KEY} FROM {bars}))"
        for names in memory.erased_by
    ]
    by_time: dict[int, list[str]] = {}
    for number, since in known.items():
        by_time.setdefault(since, []).append(str(number))
    whens = " ".join(
        f"WHEN __s.{FILE} IN ({', '.join(numbers)}) THEN {since or 'NULL'}"
        for since, numbers in by_time.items()
    )
    until = dialect.safe_cast(f"__b.{dialect.name(UNTIL)}", "INT64")
    for names in memory.picked_by:
        if len(own := [f for name in names if (f := find(fields, name))]) == len(names):
            tests.append(f"""EXISTS (
                SELECT 1 FROM {bars} AS __b
                WHERE __b.{KEY} = {picked_hash(dialect, "__s", own)}
                    AND {until} > CASE {whens} END)""")
    return " OR ".join(tests)
