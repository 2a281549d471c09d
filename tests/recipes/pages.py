"""The examples in the docs."""

import json
import re
from pathlib import Path
from textwrap import dedent
from types import SimpleNamespace

from ruamel.yaml import YAML

DOCS = Path(__file__).parents[2] / "docs"
PAGE = (DOCS / "recipes.md").read_text("utf-8")
TABLE = r"((?:\|.*\n)+)"
EXAMPLE = re.compile(
    rf"Input:\n\n{TABLE}\n(?:Table `(\w+)`:\n\n{TABLE}\n)?```yaml\n([^`]+)```\n\nOutput:\n\n{TABLE}"
)


def parsed(table):
    header, _, *rows = (
        [cell.strip(" `") for cell in line.split("|")[1:-1]] for line in table.splitlines()
    )
    return header, [list(map(value_of, row)) for row in rows]


def value_of(cell):
    try:
        return json.loads("null" if cell == "NULL" else cell)
    except ValueError:
        return cell


def literal(value):
    if isinstance(value, dict):
        return f"STRUCT({', '.join(f'{literal(item)} AS {name}' for name, item in value.items())})"
    if isinstance(value, list):
        return f"[{', '.join(map(literal, value))}]"
    return "NULL" if value is None else repr(value)


def query_for(table):
    header, rows = parsed(table)
    return " UNION ALL ".join(
        "SELECT "
        + ", ".join(f"{literal(value)} AS {name}" for name, value in zip(header, row, strict=True))
        for row in rows
    )


EXAMPLES = [
    SimpleNamespace(
        query=query_for(source),
        other=f"CREATE TABLE main.{name} AS {query_for(other)}" if name else "",
        text=text,
        transforms=YAML(typ="safe").load(text),
        output=parsed(output),
    )
    for source, name, other, text, output in EXAMPLE.findall(PAGE)
]


def blocks(page):
    """Its fenced blocks, less the EXAMPLES. A test unpacks them all, so none can be left out."""
    text = EXAMPLE.sub("", (DOCS / page).read_text("utf-8"))
    return list(map(dedent, re.findall(r"```\w*\n(.*?) *```", text, re.DOTALL)))
