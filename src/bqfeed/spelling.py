"""How each type is written in a text file, as SQL for either engine."""

from collections.abc import Iterable, Sequence

from bqfeed.dialect import Dialect
from bqfeed.schema import Field


def spelled(dialect: Dialect, fields: Sequence[Field], format: str) -> list[str]:
    """An expression for each column, ready for the engine's own writer."""
    spell = {"csv": _as_text, "jsonl": _as_json}.get(format)
    return [
        spell(dialect, dialect.name(f.name), f) if spell else dialect.name(f.name) for f in fields
    ]


def csv_line(cells: Iterable[str | None], delimiter: str = ",") -> str:
    """As the engines write one: NULL is nothing, and empty text is a pair of quotes."""

    def quoted(text: str) -> str:
        is_plain = text and not (delimiter in text or '"' in text or "\n" in text or "\r" in text)
        return text if is_plain else '"' + text.replace('"', '""') + '"'

    return delimiter.join("" if cell is None else quoted(cell) for cell in cells) + "\n"


def _as_text(dialect: Dialect, value: str, field: Field) -> str:
    if field.type in ("STRING", "INT64", "DATE"):
        return value
    if field.type == "FLOAT64":
        return dialect.shortest_float(value)
    text = dialect.as_text(value, field.type)
    if field.type not in ("TIME", "DATETIME", "TIMESTAMP"):
        return text
    # Engines differ in the zeros that they put after a fraction of a second.
    trimmed = dialect.substitute(
        f"REPLACE({text}, 'T', ' ')", r"(\.[0-9]*[1-9])0*(?:\+00)?$|\+00$", r"\1"
    )
    return f"{trimmed} || ' UTC'" if field.type == "TIMESTAMP" else trimmed


def _as_json(dialect: Dialect, value: str, field: Field, depth: int = 0) -> str:
    if field.repeated:
        items = dialect.each(
            value, f"_e{depth}", _as_json(dialect, f"_e{depth}", field.element, depth + 1)
        )
        return f"COALESCE({items}, [])"
    if field.type == "STRUCT":
        members = (
            (m.name, _as_json(dialect, f"{value}.{dialect.name(m.name)}", m, depth))
            for m in field.fields
        )
        return f"CASE WHEN {value} IS NOT NULL THEN {dialect.struct(members)} END"
    if field.type == "FLOAT64":
        # JSON has no number for these.
        text = dialect.shortest_float(value)
        return (
            f"CASE WHEN {text} IN ('nan', 'inf', '-inf') THEN TO_JSON({text}) ELSE"
            f" TO_JSON({value}) END"
        )
    return value if field.type in ("BOOL", "JSON") else _as_text(dialect, value, field)
