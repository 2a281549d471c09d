"""bqfeed's own statements, as DuckDB spells them."""

from collections.abc import Iterable, Sequence

import msgspec

from bqfeed.dialect import Dialect
from bqfeed.embedded import big_numbers
from bqfeed.embedded.types import duckdb_type
from bqfeed.schema import Field, TableName

# What the warehouse's file is called in SQL, by bqfeed as by any program that opens it.
DATABASE = "warehouse"
# Where temporary tables are.
TEMPORARY = "temp.main"
# A latitude past a pole, or a third coordinate.
_NOT_ON_EARTH = r"\d -?(9[1-9]|90\.|\d{3}|[\d.]+e\+)| (Z|M|ZM) |nan|inf"


class DuckDialect(Dialect):
    def name(self, name: str) -> str:
        return '"' + name.replace('"', '""') + '"'

    def dataset(self, name: str) -> str:
        """DuckDB would take one that is named like a database for that."""
        return f"{DATABASE}." * (name.lower() in (DATABASE, "temp", "system")) + self.name(name)

    def table(self, name: TableName) -> str:
        return f"{self.dataset(name.dataset)}.{self.name(name.table)}"

    def text(self, value: str) -> str:
        quoted = "'" + value.replace("'", "''") + "'"
        return "(" + quoted.replace("\0", "' || chr(0) || '") + ")" if "\0" in value else quoted

    def text_list(self, values: Sequence[str | None]) -> str:
        # One literal is parsed far quicker than a literal for each value.
        return f"""from_json({self.text(msgspec.json.encode(values).decode())}, '["VARCHAR"]')"""

    def scalar_type(self, type: str) -> str:
        return duckdb_type(type)

    def type(self, field: Field) -> str:
        members = ", ".join(
            f"{self.name(member.name)} {self.type(member)}" for member in field.fields
        )
        element = f"STRUCT({members})" if field.type == "STRUCT" else duckdb_type(field.type)
        return f"{element}[]" if field.repeated else element

    def safe_cast(self, text: str, type: str) -> str:
        if type == "BYTES":
            return f"TRY(from_base64({text}))"
        if type == "BIGNUMERIC":
            return big_numbers.from_text(text)
        value = f"TRY_CAST({text} AS {duckdb_type(type)})"
        if type == "GEOGRAPHY":
            is_misplaced = f"regexp_matches(CAST({value} AS VARCHAR), '{_NOT_ON_EARTH}')"
            return f"CASE WHEN NOT {is_misplaced} THEN {value} END"
        return value

    def as_text(self, value: str, type: str) -> str:
        text = f"CAST({value} AS VARCHAR)"
        special = {
            "BYTES": f"to_base64({value})",
            "NUMERIC": f"rtrim(rtrim({text}, '0'), '.')",
            "BIGNUMERIC": big_numbers.to_text(value),
            "GEOGRAPHY": rf"regexp_replace({text}, '([A-Z]) \(', '\1(', 'g')",
            "FLOAT64": f"CASE WHEN suffix({text}, '.0') THEN {text}[:-3] ELSE {text} END",
        }
        return special.get(type, text)

    def shortest_float(self, value: str) -> str:
        return f"replace({self.as_text(value, 'FLOAT64')}, '-nan', 'nan')"

    def bytes_in(self, text: str) -> str:
        return f"strlen({text})"

    def matches(self, text: str, pattern: str) -> str:
        return f"regexp_full_match({text}, {self.text(pattern)})"

    def extract(self, text: str, pattern: str) -> str:
        return f"regexp_extract({text}, {self.text(pattern)}, 1)"

    def substitute(self, text: str, pattern: str, replacement: str) -> str:
        return f"regexp_replace({text}, {self.text(pattern)}, {self.text(replacement)}, 'g')"

    def printf(self, template: str, *values: str) -> str:
        return f"printf({self.text(template)}, {', '.join(values)})"

    def parse_time(self, text: str, template: str, type: str) -> str:
        return self.cast(f"try_strptime({text}, {self.text(template)})", type)

    def truncate(self, value: str, type: str, unit: str) -> str:
        return self.cast(f"date_trunc('{unit}', {value})", type)

    def micros(self, timestamp: str) -> str:
        return f"epoch_us({timestamp})"

    def struct(self, members: Iterable[tuple[str, str]]) -> str:
        return "{" + ", ".join(f"{self.text(name)}: {value}" for name, value in members) + "}"

    def each(self, array: str, element: str, value: str) -> str:
        return f"list_transform({array}, lambda {element}: {value})"

    def gather(self, array: str, element: str, values: str) -> str:
        return f"flatten({self.each(array, element, values)})"

    def to_json(self, value: str) -> str:
        return f"CAST(to_json({value}) AS VARCHAR)"

    def checksum(self, values: Sequence[str]) -> str:
        return f"CAST(hash(hash({', '.join(values)})) % 2147483648 + 1 AS BIGINT)"

    def sha256(self, text: str) -> str:
        return f"sha256({text})"

    def json_text(self, json: str, key: str) -> str:
        return f"json_extract_string({json}, '$.{key}')"

    def grouping(self, value: str, type: str) -> str:
        return value

    def first_of_each(self, rows: str, group: Sequence[str], order: str, unique: str = "") -> str:
        if not unique:
            return super().first_of_each(rows, group, order)
        # Sorting a few columns is quicker than sorting whole rows, and a join with the rows that
        # lose, which are usually few, need not spill.
        window = f"PARTITION BY {', '.join(group)} ORDER BY {order}"
        losers = f"SELECT {unique} FROM {rows} QUALIFY row_number() OVER ({window}) > 1"
        return f"SELECT * FROM {rows} ANTI JOIN ({losers}) USING ({unique})"

    def explode(self, source: str, keep: str, array: str, element: str) -> str:
        # Many times quicker than a join with UNNEST.
        return f"SELECT {keep}, unnest({array}) AS {element} FROM {source}"


DUCKDB = DuckDialect()
