"""The transforms that fit a column, by its type and its values."""

import json
import re
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from bqfeed.editing.new_feeds import slug
from bqfeed.editing.recipes import Entry
from bqfeed.preview import Preview, Profile
from bqfeed.recipes.expressions import GOOGLESQL, quoted
from bqfeed.schema import NUMBER_TYPES
from bqfeed.sqltext.routines import routines_in
from bqfeed.sqltext.words import words_of

_FEW = 10
# What all of a text column's values may look like, the type that they then fit, and its name.
_LOOKS = (
    (r"-?(0|[1-9]\d{0,17})", "INT64", "whole numbers"),
    (r"-?(0|[1-9]\d*)(\.\d{1,9})?", "NUMERIC", "numbers"),
    (r"\d{4}-\d\d-\d\d", "DATE", "dates"),
    (r"(?i:true|false)", "BOOL", "true or false"),
)


class Offer(NamedTuple):
    label: str
    entry: Entry
    # Whether a person must fill in the rest.
    is_open: bool


def _offer(label: str, kind: str, **options: Any) -> Offer:
    entry = Entry(kind, {key.removesuffix("_"): value for key, value in options.items()})
    return Offer(label, entry, label.endswith("…"))


def offers_for(preview: Preview, name: str, functions: Mapping[str, str]) -> dict[str, list[Offer]]:
    """Under their headings. `functions` has the text of each of the project's files of them."""
    at, column = next((n, c) for n, c in enumerate(preview.columns) if c.name == name)
    values = [row[at] for row in preview.rows if row[at] is not None]
    groups = {
        "This column": [*_of_type(column, values), *_of_any(column)],
        "Rows": list(_of_rows(column, preview.row_count)),
        "Summaries": list(_of_summaries(column)),
        "The project's functions": list(_of_functions(column, functions)),
    }
    return {heading: offers for heading, offers in groups.items() if offers}


def _is_simple(column: Profile) -> bool:
    return not column.type.startswith(("ARRAY", "STRUCT", "JSON", "GEOGRAPHY"))


def _of_any(column: Profile) -> Iterator[Offer]:
    name = column.name
    yield _offer("Rename…", "rename", names={name: name})
    yield _offer("Remove", "drop", columns=[name])
    if column.nulls and _is_simple(column):
        yield _offer("Fill the empty values…", "fill", columns=[name], with_="")
    yield _offer("Combine with other columns in one…", "nest", columns=[name], as_="combined")
    yield _offer("Work out a new column…", "derive", values={f"{name}_2": quoted(name)})


def _of_type(column: Profile, values: Sequence[Any]) -> Iterator[Offer]:
    name, value, type = column.name, quoted(column.name), column.type
    if type.startswith("ARRAY"):
        yield _offer("Make a row of each element", "flatten", column=name)
        yield _offer(
            "Count its elements", "derive", values={f"{name}_count": f"ARRAY_LENGTH({value})"}
        )
    elif type.startswith("STRUCT"):
        yield _offer("Make a column of each part", "unnest", column=name)
    elif type in ("STRING", "JSON"):
        texts = [each if isinstance(each, str) else json.dumps(each) for each in values]
        yield from _of_json(name, texts)
        yield from _of_text(column, texts) if type == "STRING" else ()
    elif type in NUMBER_TYPES and type != "INT64":
        yield _offer("Round to two decimals", "set", values={name: f"ROUND({value}, 2)"})
    elif type in ("DATE", "DATETIME", "TIMESTAMP"):
        day = value if type == "DATE" else f"DATE({value})"
        parts = {"year": f"EXTRACT(YEAR FROM {day})", "month": f"DATE_TRUNC({day}, MONTH)"}
        for part, sql in (parts | ({"day": day} if type != "DATE" else {})).items():
            yield _offer(f"Add its {part}", "derive", values={f"{name}_{part}": sql})
    if _is_simple(column) and type != "STRING":
        yield _offer("Turn into text", "cast", types={name: "STRING"})


def _of_json(name: str, texts: list[str]) -> Iterator[Offer]:
    try:
        documents = list(map(json.loads, texts))
    except ValueError:
        return
    if documents and all(isinstance(each, list) for each in documents):
        count = f"ARRAY_LENGTH(JSON_QUERY_ARRAY({quoted(name)}))"
        yield _offer("Count its elements", "derive", values={f"{name}_count": count})
        yield _offer("Make a row of each element", "flatten", column=name)
    elif documents and all(isinstance(each, dict) for each in documents):
        keys = list({key: None for each in documents for key in each})
        yield _offer("Make a column of each key", "unnest", column=name, fields=keys)


def _of_text(column: Profile, texts: list[str]) -> Iterator[Offer]:
    name, value = column.name, quoted(column.name)
    texts = [*texts, *filter(None, (column.min, column.max))]
    for look, type, words in _LOOKS:
        if texts and all(re.fullmatch(look, text) for text in texts):
            yield _offer(f"Read as {words}", "cast", types={name: type})
            break
    if any(text != text.strip() for text in texts):
        yield _offer("Trim the spaces around it", "set", values={name: f"TRIM({value})"})
    for label, function, change in (("small", "LOWER", str.lower), ("capital", "UPPER", str.upper)):
        if any(text != change(text) for text in texts):
            yield _offer(f"Write in {label} letters", "set", values={name: f"{function}({value})"})
    common = (mark for mark in ",;|/@:-_ " if 2 * sum(mark in text for text in texts) > len(texts))
    if mark := next(common, ""):
        parts = [f"{name}_1", f"{name}_2"]
        yield _offer(f'Split at "{mark}"…', "split", column=name, delimiter=mark, as_=parts)
    if any(re.search(r"\d", text) and re.search(r"[^\d.-]", text) for text in texts):
        yield _offer(
            "Copy out its number", "extract", column=name, pattern=r"\d+", as_=[f"{name}_number"]
        )
    yield _offer("Replace some text…", "replace", columns=[name], find="")
    yield _offer(
        "Join with other columns as text…", "concat", columns=[name], delimiter=" ", as_="joined"
    )


def _of_rows(column: Profile, rows: int) -> Iterator[Offer]:
    name, value = column.name, quoted(column.name)
    if column.nulls:
        yield _offer(
            "Remove those where it is empty", "filter", conditions=[f"{value} IS NOT NULL"]
        )
    if not _is_simple(column):
        return
    if column.distinct <= _FEW and column.type in ("STRING", "BOOL", "INT64"):
        for bar in column.histogram:
            given = GOOGLESQL.text(bar.label) if column.type == "STRING" else bar.label
            yield _offer(f"Keep only {bar.label}", "filter", conditions=[f"{value} = {given}"])
    elif column.is_binned:
        least = column.min if column.type in NUMBER_TYPES else f"'{column.min}'"
        yield _offer("Keep those from a value on…", "filter", conditions=[f"{value} >= {least}"])
    if column.distinct + bool(column.nulls) < rows:
        yield _offer("Keep one for each value", "deduplicate", by=[name])
    yield _offer("Sort, smallest first", "sort", by=[name])
    yield _offer("Sort, largest first", "sort", by=[f"{name} DESC"])


def _of_summaries(column: Profile) -> Iterator[Offer]:
    name, value = column.name, quoted(column.name)
    if _is_simple(column):
        yield _offer(
            "Count the rows of each value", "group", by=[name], values={"row_count": "COUNT(*)"}
        )
    if column.type in NUMBER_TYPES:
        for label, word, function in (("Add up", "total", "SUM"), ("Average", "average", "AVG")):
            yield _offer(
                f"{label}, for each…", "group", values={f"{word}_{name}": f"{function}({value})"}
            )
        yield _offer("Add a running total…", "window", values={f"running_{name}": f"SUM({value})"})
    if not column.type.startswith("ARRAY"):
        gathered = f"ARRAY_AGG({value}{' IGNORE NULLS' * bool(column.nulls)})"
        yield _offer("Gather into a list, for each…", "group", values={f"{name}_list": gathered})
    if column.type == "STRING" and column.distinct <= _FEW:
        yield _offer("Make a column of each value…", "pivot", column=name)


def _of_functions(column: Profile, functions: Mapping[str, str]) -> Iterator[Offer]:
    """Those whose first parameter can take the column."""
    own = re.split(r"\W", column.type)[0]
    for routine in (each for text in functions.values() for each in routines_in(text)):
        words = [word.keyword for word in words_of(routine.rest)]
        takes = words[2] if len(words) > 2 and words[1] != ")" else ""
        if routine.kind == "FUNCTION" and (
            takes in (own, "ANY") or (own == "INT64" and takes in NUMBER_TYPES)
        ):
            call = {slug(routine.name.rpartition(".")[2]): f"{routine.name}({quoted(column.name)})"}
            yield _offer(f"Call {routine.name}…", "derive", values=call)
