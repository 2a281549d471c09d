"""JSON, both as its own type and as text."""

from bqfeed.googlesql.bridge import Python
from bqfeed.googlesql.functions.signatures import Implementation
from bqfeed.googlesql.problems import Problem
from bqfeed.googlesql.runtime.json_paths import parse_path, split_mode
from bqfeed.googlesql.types import BOOL, INT64, JSON, STRING, Type, array_of
from bqfeed.googlesql.values import Value, constant, fill, shared

_ELEMENTS = "CAST(json_extract(json_extract($0, $1), '$[*]') AS JSON[])"
# DuckDB would write 1e20 in full.
_SCALAR = """CASE json_type({0}) WHEN 'OBJECT' THEN NULL WHEN 'ARRAY' THEN NULL
    WHEN 'DOUBLE' THEN CAST(CAST(json_extract_string({0}) AS DOUBLE) AS VARCHAR)
    ELSE json_extract_string({0}) END"""
# How DuckDB makes each kind of extraction from a JSON value.
_EXTRACTIONS = {
    "query": "json_extract($0, $1)",
    "value": _SCALAR.format("$0, $1"),
    "query_array": f"CASE WHEN json_type($0, $1) = 'ARRAY' THEN {_ELEMENTS} END",
    "value_array": f"""CASE WHEN json_type($0, $1) = 'ARRAY'
        AND NOT list_has_any(list_transform({_ELEMENTS}, lambda e: json_type(e)),
            ['OBJECT', 'ARRAY'])
        THEN list_transform({_ELEMENTS}, lambda e: {_SCALAR.format("e, '$'")}) END""",
}
# In text, a number keeps its spelling, a fault after the value does not matter, and escaped
# surrogates are not paired. Python takes those rows, as $2.
_VALUE_OF_TEXT = r"""CASE
    if(json_valid($0) AND NOT regexp_matches($0, '\\u[dD]'), json_type($0, $1), 'DOUBLE')
    WHEN 'DOUBLE' THEN $2
    WHEN 'OBJECT' THEN NULL WHEN 'ARRAY' THEN NULL ELSE json_extract_string($0, $1) END"""


def json_member(document: Value, key: Value) -> Value:
    """document.key, document['key'] or document[0]"""
    if key.type == INT64:
        template = "CASE WHEN $1 >= 0 THEN json_extract($0, '$[' || $1 || ']') END"
    else:
        pointer = "'/' || replace(replace($1, '~', '~0'), '/', '~1')"
        template = f"CASE WHEN json_type($0) = 'OBJECT' THEN json_extract($0, {pointer}) END"
    if isinstance(key.known, str) and key.known.isidentifier():
        template = "json_extract($0, '/' || $1)"
    return fill(template, JSON, document, key)


def _pointer(path: Value, legacy: bool) -> Value | None:
    """A JSON Pointer, which like BigQuery lets a number be an index or a key."""
    if not isinstance(path.known, str) or split_mode(path.known)[0]:
        return None
    try:
        steps = map(str, parse_path(path.known, legacy))
    except ValueError as error:
        if path.flexible:
            raise Problem(str(error)) from None
        return None
    pointer = "".join("/" + step.replace("~", "~0").replace("/", "~1") for step in steps)
    return constant(pointer or "$", STRING)


def _extraction(kind: str, type: Type, *, legacy: bool) -> Implementation:
    def extract(document: Value, path: Value) -> Value:
        if path.reads_columns:
            raise Problem("A JSONPath must be the same for every row.")
        pointer = _pointer(path, legacy)
        if pointer and document.type == JSON:
            return fill(_EXTRACTIONS[kind], type, document, pointer)

        def exactly(text: Value) -> Value:
            function = Python("json_values.extract" if text.type == JSON else "json_text.extract")
            return function(type, text, path, constant(kind, STRING), constant(legacy, BOOL))

        if not pointer or kind != "value" or document.is_constant:
            return exactly(document)
        return shared(
            [document], lambda one: fill(_VALUE_OF_TEXT, type, *one, pointer, exactly(*one))
        )

    return extract


def _pairs(function: str) -> Implementation:
    def implementation(document: Value, *rest: Value) -> Python:
        *pairs, _ = rest
        if (
            not pairs
            or len(pairs) % 2
            or any(v.type != STRING and v.known is not None for v in pairs[::2])
        ):
            raise Problem("The JSON value must be followed by pairs of a path and a value.")
        return Python(f"json_edits.{function}", strict=1, typed=True)

    return implementation


def _object(*arguments: Value) -> Python:
    keys = arguments[::2]
    arrays = [value.type.kind for value in arguments] == ["ARRAY", "ARRAY"]
    if len(arguments) % 2 or any(k.type != (array_of(STRING) if arrays else STRING) for k in keys):
        raise Problem("JSON_OBJECT takes pairs of a STRING and a value, or two arrays.")
    return Python("json_values.make_object", strict=0, typed=True)


def _extractions() -> dict[str, Implementation]:
    table: dict[str, Implementation] = {}
    legacy_names = "EXTRACT", "EXTRACT_SCALAR", "EXTRACT_ARRAY", "EXTRACT_STRING_ARRAY"
    for kind, legacy_name in zip(_EXTRACTIONS, legacy_names, strict=True):
        path = "STRING" if kind == "query" else "STRING = '$'"
        for source in STRING, JSON:
            element: Type = STRING if "value" in kind else source
            result = array_of(element) if "array" in kind else element
            for name in kind.upper(), legacy_name:
                implementation = _extraction(kind, result, legacy=name == legacy_name)
                table[f"JSON_{name}({source}, {path}) {result}"] = implementation
    return table


FUNCTIONS: dict[str, Implementation] = {
    **_extractions(),
    "PARSE_JSON(STRING, wide_number_mode: STRING = 'exact') JSON": Python("json_values.parse"),
    "TO_JSON(ANY, stringify_wide_numbers: BOOL = False) JSON": Python(
        "json_values.to_json", strict=0, typed=True
    ),
    "TO_JSON_STRING(ANY, BOOL = False) STRING": Python(
        "json_text.to_json_string", strict=0, typed=True
    ),
    "JSON_TYPE(JSON) STRING": """CASE WHEN json_type($0) IN ('BIGINT', 'UBIGINT', 'DOUBLE')
        THEN 'number' ELSE replace(lower(json_type($0)), 'varchar', 'string') END""",
    "JSON_KEYS(JSON, max_depth: INT64 = None, mode: STRING = 'strict') ARRAY<STRING>": Python(
        "json_values.keys", strict=1
    ),
    "JSON_FLATTEN(JSON) ARRAY<JSON>": Python("json_values.flatten"),
    "JSON_ARRAY(ANY...) JSON": Python("json_values.make_array", strict=0, typed=True),
    "JSON_OBJECT(ANY...) JSON": _object,
    "JSON_REMOVE(JSON, STRING, STRING...) JSON": Python("json_edits.remove", strict=1),
    "JSON_SET(JSON, ANY..., create_if_missing: BOOL = True) JSON": _pairs("put"),
    "JSON_ARRAY_APPEND(JSON, ANY..., append_each_element: BOOL = True) JSON": _pairs("append"),
    "JSON_ARRAY_INSERT(JSON, ANY..., insert_each_element: BOOL = True) JSON": _pairs("insert"),
    "JSON_STRIP_NULLS(JSON, STRING = '$', include_arrays: BOOL = True, "
    "remove_empty: BOOL = False) JSON": Python("json_edits.strip_nulls", strict=1),
    **{
        f"{t}(JSON) {t}": Python(f"json_scalars.as_{t.lower()}")
        for t in ("BOOL", "INT64", "STRING")
    },
    "FLOAT64(JSON, wide_number_mode: STRING = 'round') FLOAT64": Python("json_scalars.as_float64"),
    **{
        f"LAX_{type}(JSON) {type}": Python(f"json_scalars.lax_{type.lower()}")
        for type in ("BOOL", "INT64", "FLOAT64", "STRING")
    },
}
