"""The few spots where bqfeed's own statements differ between engines.

Loads and merges are written once, in the SQL that BigQuery and DuckDB share, and call these
methods for the rest. This class writes GoogleSQL. Users' SQL never passes through it.
"""

from collections.abc import Iterable, Sequence

from bqfeed.schema import Field, Table, TableName, find

_ESCAPES = str.maketrans({"\\": "\\\\", "'": "\\'", "`": "\\`", "\n": "\\n", "\r": "\\r"})
MISFIT = "'A value does not fit its type.'"


class Dialect:
    def name(self, name: str) -> str:
        return f"`{name.translate(_ESCAPES)}`"

    def names(self, names: Iterable[str]) -> str:
        return ", ".join(map(self.name, names))

    def table(self, name: TableName) -> str:
        return ".".join(
            self.name(part) for part in (name.project, name.dataset, name.table) if part
        )

    def text(self, value: str) -> str:
        return f"'{value.translate(_ESCAPES)}'"

    def texts(self, values: Iterable[str]) -> str:
        return ", ".join(map(self.text, values))

    def scalar_type(self, type: str) -> str:
        return type

    def type(self, field: Field) -> str:
        members = ", ".join(
            f"{self.name(member.name)} {self.type(member)}" for member in field.fields
        )
        element = f"STRUCT<{members}>" if field.type == "STRUCT" else self.scalar_type(field.type)
        return f"ARRAY<{element}>" if field.repeated else element

    def cast(self, value: str, type: str) -> str:
        return f"CAST({value} AS {self.scalar_type(type)})"

    def safe_cast(self, text: str, type: str) -> str:
        """Text as a value of `type`, or NULL. BYTES are read from base64."""
        special = {
            "JSON": self._parsed_json(text),
            "BYTES": f"SAFE.FROM_BASE64({text})",
            "GEOGRAPHY": f"SAFE.ST_GEOGFROMTEXT({text})",
        }
        return special.get(type, f"SAFE_CAST({text} AS {type})")

    def _parsed_json(self, text: str) -> str:
        # The exact mode refuses even some short decimals, such as -0.507299.
        numbers = self.substitute(text, r'"(?:[^"\\]|\\.)*"', "")
        is_past_a_float = f"REGEXP_CONTAINS({numbers}, '[1-9](?:[.]?[0-9]){{17}}')"
        rounded = f"SAFE.PARSE_JSON({text}, wide_number_mode => 'round')"
        return f"CASE WHEN {is_past_a_float} THEN SAFE.PARSE_JSON({text}) ELSE {rounded} END"

    def as_text(self, value: str, type: str) -> str:
        """A scalar as text that `safe_cast` reads back unchanged."""
        special = {
            "JSON": f"IF({value} IS NULL, NULL, TO_JSON_STRING({value}))",
            "BYTES": f"TO_BASE64({value})",
            "GEOGRAPHY": f"ST_ASTEXT({value})",
            "NUMERIC": self.substitute(
                f"CAST({value} AS STRING)", r"(\.[0-9]*[1-9])0+$|\.0+$", r"\1"
            ),
        }
        return special.get(type, f"CAST({value} AS STRING)")

    def shortest_float(self, value: str) -> str:
        """The fewest digits that read back the same, with an exponent from 1e16 and below 1e-4."""
        short, middling, long = (self.printf(f"%.{digits}g", value) for digits in (15, 16, 17))
        is_whole_already = f"ABS({value}) >= 1e15 AND ABS({value}) < 1e16"
        return f"""CASE
            WHEN CAST({short} AS FLOAT64) = {value} AND NOT ({is_whole_already}) THEN {short}
            WHEN CAST({middling} AS FLOAT64) = {value} THEN {middling} ELSE {long} END"""

    def null(self, field: Field) -> str:
        """What a column holds when it is given nothing. BigQuery stores no NULL array."""
        return f"CAST({'[]' if field.repeated else 'NULL'} AS {self.type(field)})"

    def or_fail(self, converted: str, original: str, type: str, message: str = MISFIT) -> str:
        """The converted value. If a value was lost, the statement fails with the SQL `message`."""
        failure = f"ERROR({message})"
        lost = f"CASE WHEN {original} IS NULL THEN {self.cast('NULL', type)} ELSE {failure} END"
        return f"COALESCE({converted}, {lost})"

    def reshape(self, value: str, old: Field, new: Field, depth: int = 0) -> str:
        """A stored value in its column's new type. Members that a struct gains are NULL."""
        if old.type_text == new.type_text:
            return value
        if old.repeated:
            element = f"_e{depth}"
            inner = self.reshape(element, old.element, new.element, depth + 1)
            return self.each(value, element, inner)
        if old.type != "STRUCT":
            # Through text, so that 0.1 does not become the float's 0.1000000000000000055.
            text = self.as_text(value, old.type)
            return (
                text
                if new.type == "STRING"
                else self.or_fail(self.safe_cast(text, new.type), value, new.type)
            )
        members = [
            (
                (field.name, self.reshape(f"{value}.{self.name(was.name)}", was, field, depth))
                if (was := find(old.fields, field.name))
                else (field.name, self.null(field))
            )
            for field in new.fields
        ]
        return f"CASE WHEN {value} IS NOT NULL THEN {self.struct(members)} END"

    def typed(self, fields: Iterable[Field]) -> str:
        """The columns of these names, each cast to its type."""
        return ", ".join(
            f"CAST({self.name(f.name)} AS {self.type(f)}) AS {self.name(f.name)}" for f in fields
        )

    def reshaped(self, old: Iterable[Field], new: Iterable[Field]) -> str:
        """A select list that makes each column its counterpart, in name and type."""
        return ", ".join(
            f"{self.reshape(self.name(was.name), was, field)} AS {self.name(field.name)}"
            for was, field in zip(old, new, strict=True)
        )

    def any_row(self, table: Table, alias: str) -> str:
        """True of every row, even for a table that demands a filter on its partitions."""
        if not table.filtered_by:
            return "TRUE"
        field = find(table.fields, table.filtered_by)
        column = f"{alias}.{self.name(field.name)}" if field else table.filtered_by
        least = str(-(2**63)) if field and field.type == "INT64" else "'0001-01-01'"
        return f"({column} >= {least} OR {column} IS NULL)"

    def bytes_in(self, text: str) -> str:
        return f"BYTE_LENGTH({text})"

    def matches(self, text: str, pattern: str) -> str:
        """Whether all of the text matches an RE2 pattern."""
        return f"REGEXP_CONTAINS({text}, {self.text(f'^(?:{pattern})$')})"

    def extract(self, text: str, pattern: str) -> str:
        """The pattern's one group, or '' if the text does not hold it."""
        return f"COALESCE(REGEXP_EXTRACT({text}, {self.text(pattern)}), '')"

    def substitute(self, text: str, pattern: str, replacement: str) -> str:
        return f"REGEXP_REPLACE({text}, {self.text(pattern)}, {self.text(replacement)})"

    def printf(self, template: str, *values: str) -> str:
        return f"FORMAT({self.text(template)}, {', '.join(values)})"

    def parse_time(self, text: str, template: str, type: str) -> str:
        """Text as a DATETIME or TIMESTAMP by a strftime template, or NULL."""
        return f"SAFE.PARSE_{type}({self.text(template)}, {text})"

    def truncate(self, value: str, type: str, unit: str) -> str:
        return f"{type}_TRUNC({value}, {unit})"

    def micros(self, timestamp: str) -> str:
        return f"UNIX_MICROS({timestamp})"

    def struct(self, members: Iterable[tuple[str, str]]) -> str:
        return f"STRUCT({', '.join(f'{value} AS {self.name(name)}' for name, value in members)})"

    def each(self, array: str, element: str, value: str) -> str:
        """The array of `value` for each `element`, in order."""
        source = f"UNNEST({array}) AS {element} WITH OFFSET AS {element}_at"
        return f"ARRAY(SELECT {value} FROM {source} ORDER BY {element}_at)"

    def gather(self, array: str, element: str, values: str) -> str:
        """The arrays `values` of every `element`, as one array in any order."""
        return (
            f"ARRAY(SELECT {element}_item FROM UNNEST({array}) AS {element}, UNNEST({values}) AS"
            f" {element}_item)"
        )

    def to_json(self, value: str) -> str:
        """Any value as JSON text."""
        return f"TO_JSON_STRING({value})"

    def checksum(self, values: Sequence[str]) -> str:
        """A number from 1 to 2**31 for a row of these values, so that no sum of them overflows."""
        row = self.to_json(self.struct((f"c{at}", value) for at, value in enumerate(values)))
        return f"(ABS(MOD(FARM_FINGERPRINT({row}), 2147483648)) + 1)"

    def sha256(self, text: str) -> str:
        return f"TO_HEX(SHA256({text}))"

    def json_text(self, json: str, key: str) -> str:
        """A string at a plain key of an object that is held as text, or NULL."""
        return f"JSON_VALUE({json}, '$.{key}')"

    def grouping(self, value: str, type: str) -> str:
        """The value, as PARTITION BY takes it. BigQuery takes no float there."""
        return f"CAST({value} AS STRING)" if type == "FLOAT64" else value

    def first_of_each(self, rows: str, group: Sequence[str], order: str, unique: str = "") -> str:
        """A query for each group's first row. `unique` is a column that no two rows share."""
        window = f"PARTITION BY {', '.join(dict.fromkeys(group))} ORDER BY {order}"
        return f"SELECT * FROM {rows} WHERE TRUE QUALIFY ROW_NUMBER() OVER ({window}) = 1"

    def explode(self, source: str, keep: str, array: str, element: str) -> str:
        """A query with a row for each `element` of an array, beside the columns in `keep`."""
        return f"SELECT {keep}, {element} FROM {source}, UNNEST({array}) AS {element}"
