"""Strings, bytes, regular expressions and hashes."""

from functools import reduce

from bqfeed.googlesql.bridge import Python
from bqfeed.googlesql.casts import cast
from bqfeed.googlesql.functions.signatures import Implementation
from bqfeed.googlesql.problems import Problem, refusal
from bqfeed.googlesql.types import BOOL, INT64, STRING, Type, array_of
from bqfeed.googlesql.values import Value, fill, guard, shared, unless_null

# Unicode's white space. DuckDB's own trim leaves tabs and line ends.
_SPACES = "\t\n\v\f\r \x85\xa0\u1680\u2028\u2029\u202f\u205f\u3000" + "".join(
    map(chr, range(0x2000, 0x200B))
)
# DuckDB's positions and lengths have 32 bits.
_FAR = 2**31 - 1
_START = (
    f"CASE WHEN $1 > 0 THEN least($1, {_FAR}) WHEN $1 = 0 OR $1 < -length($0) THEN 1 ELSE $1 END"
)
_CAPPED = f"CASE WHEN {{0}} > {_FAR} THEN {_FAR} ELSE {{0}} END"
# The Latin letters whose capitals are several letters.
_SPELLED_OUT = reduce(
    lambda sql, letter: f"replace({sql}, '{letter}', '{letter.upper()}')", "ßŉǰﬀﬁﬂﬃﬄﬅﬆ", "$0"
)
# The Latin, Greek and Cyrillic letters. A class of every letter is slow to compile.
_CASED = "A-Za-zÀ-ÖØ-öø-ɏΆ-ӿḀ-ῼ"
_TRIMS = "trim", "ltrim", "rtrim"


def _not_negative(template: str, length: str, name: str) -> str:
    return guard(
        template,
        f"{length} < 0 AND $0 IS NOT NULL AND $1 IS NOT NULL",
        f"{name} needs a length of 0 or more.",
    )


def _trim(function: str) -> str:
    # Trimming by a set of characters is slow, and needless where only spaces pad the text.
    ends = f"left({function}($0), 1)", f"right({function}($0), 1)"
    plain = " AND ".join(f"ascii({end}) BETWEEN 33 AND 126" for end in ends)
    return f"CASE WHEN {plain} THEN {function}($0) ELSE {function}($0, '{_SPACES}') END"


def _pad(function: str) -> str:
    name = function.upper()
    padded = guard(
        f"{function}($0, CAST($1 AS INTEGER), $2)", "$2 = ''", f"{name} needs a pattern."
    )
    limited = guard(padded, "$1 > 1048576", f"The result of {name} would be larger than 1 MB.")
    return _not_negative(limited, "$1", name)


def concatenated(*values: Value) -> Value:
    return Value(f"({' || '.join(value.sql for value in values)})", values[0].type)


def _concatenated_as_text(*values: Value) -> Value:
    if odd := next(
        (v for v in values if v.type.holds("BYTES", "JSON", "GEOGRAPHY", "ARRAY", "STRUCT")), None
    ):
        raise Problem(f"A value of type {odd.type} cannot be joined with these.")
    return concatenated(*(cast(value, STRING) for value in values))


def like(text: Value, pattern: Value) -> Value:
    escapes = not isinstance(pattern.known, str) or "\\" in pattern.known
    return fill("($0 LIKE $1 ESCAPE '\\')" if escapes else "($0 LIKE $1)", BOOL, text, pattern)


def _by_groups(template: str, type: Type, text: Value, pattern: Value) -> Value:
    """Fills a template whose $2 is the pattern's one capturing group, or else the whole match."""
    plain = r"regexp_replace($0, '(?s)\\Q.*?\\E|\\.|\[\^?\]?(?:\[:\w+:\]|\\.|[^\]])*\]', '.', 'g')"
    plain = f"replace({plain}, '((', '(.(')"
    groups = fill(rf"len(regexp_extract_all({plain}, '\((?:\?P?<|[^?])'))", INT64, pattern)
    whole, group = (template.replace("$2", number) for number in "01")
    message = "A regular expression for extraction can have only one capturing group."
    checked = guard(f"CASE $2 WHEN 0 THEN {whole} ELSE {group} END", "$2 > 1", message)
    return fill(checked, type, text, pattern, groups)


def _extract_all(text: Value, pattern: Value) -> Value:
    # DuckDB also finds an empty match at the very end.
    last_is_spare = "regexp_extract_all($0, $1)[-1] = '' AND len(regexp_extract_all($0, $1)) > 1"
    last_is_spare += " AND regexp_matches(right($0, 1), '(?s:^.)(?:' || $1 || ')$')"
    found = "list_transform(regexp_extract_all($0, $1, $2), lambda m: coalesce(m, ''))"
    template = f"list_slice({found}, 1, if({last_is_spare}, -2, -1))"
    return _by_groups(template, array_of(STRING), text, pattern)


def _extract(text: Value, pattern: Value) -> Value:
    return _by_groups("regexp_extract_all($0, $1, $2)[1]", STRING, text, pattern)


def _extract_from(text: Value, pattern: Value, position: Value, occurrence: Value) -> Value:
    start = "CASE WHEN $1 <= greatest(length($0), 1) THEN substr($0, $1) END"
    rest = fill(guard(start, "$1 < 1", "A position must be positive."), STRING, text, position)
    found = _by_groups("regexp_extract_all($0, $1, $2)", array_of(STRING), rest, pattern)
    template = guard("($0)[$1]", "$1 < 1", "An occurrence must be positive.")
    return fill(template, STRING, found, occurrence)


def _regexp_instr(*arguments: Value) -> Value:
    def checked(ready: list[Value]) -> Value:
        # DuckDB's RE2 judges the pattern, and Python finds the position.
        position = Python("text.regexp_instr")(INT64, *ready)
        return unless_null(_extract_all(*ready[:2]), position)

    return shared(arguments, checked)


def _normalize(function: str) -> Implementation:
    def implementation(text: Value, form: Value) -> Python:
        if form.known not in ("NFC", "NFKC", "NFD", "NFKD"):
            raise Problem(f"{form.known} is not one of NFC, NFKC, NFD and NFKD.")
        return Python(f"text.{function}")

    return implementation


def _contains_substr(value: Value, wanted: Value) -> Python:
    if not isinstance(wanted.known, str):
        raise Problem("CONTAINS_SUBSTR searches for a string literal or parameter.")
    if value.type.holds("JSON", "BYTES", "GEOGRAPHY"):
        raise refusal(f"CONTAINS_SUBSTR on {value.type}")
    return Python("printing.contains_substr", typed=True)


_REGULAR_EXPRESSIONS: dict[str, Implementation] = {
    "REGEXP_CONTAINS(TEXT, TEXT) BOOL": "regexp_matches($0, $1)",
    "REGEXP_EXTRACT REGEXP_SUBSTR(TEXT, TEXT) TEXT": _extract,
    "REGEXP_EXTRACT REGEXP_SUBSTR(TEXT, TEXT, INT64, INT64 = 1) TEXT": _extract_from,
    "REGEXP_EXTRACT_ALL(TEXT, TEXT) ARRAY<TEXT>": _extract_all,
    "REGEXP_INSTR(TEXT, TEXT, INT64 = 1, INT64 = 1, INT64 = 0) INT64": _regexp_instr,
    "REGEXP_REPLACE(TEXT, TEXT, TEXT) TEXT": "regexp_replace($0, $1, $2, 'g')",
}

_ENCODINGS: dict[str, Implementation] = {
    "TO_HEX(BYTES) STRING": "lower(hex($0))",
    "FROM_HEX(STRING) BYTES": "unhex($0)",
    "TO_BASE64(BYTES) STRING": "to_base64($0)",
    "FROM_BASE64(STRING) BYTES": Python("binary.from_base64"),
    "TO_BASE32(BYTES) STRING": Python("binary.to_base32"),
    "FROM_BASE32(STRING) BYTES": Python("binary.from_base32"),
    "SAFE_CONVERT_BYTES_TO_STRING(BYTES) STRING": Python("text.decode_leniently"),
    "ASCII(STRING) INT64": guard(
        "CAST(ascii($0) AS BIGINT)", "ascii($0) > 127", "The first character is not ASCII: ", "$0"
    ),
    "ASCII(BYTES) INT64": Python("binary.first_byte"),
    "UNICODE(STRING) INT64": "CAST(ascii($0) AS BIGINT)",
    "CHR(INT64) STRING": "chr(CAST($0 AS INTEGER))",
    "TO_CODE_POINTS(TEXT) ARRAY<INT64>": (
        "list_transform(regexp_extract_all($0, '(?s).'), lambda c: CAST(ascii(c) AS BIGINT))"
    ),
    "CODE_POINTS_TO_STRING(ARRAY<INT64>) STRING": Python("text.from_code_points"),
    "CODE_POINTS_TO_BYTES(ARRAY<INT64>) BYTES": Python("binary.from_code_points"),
    **{
        f"{function.upper()}({type}) BYTES": f"unhex({function}($0))"
        for function in ("md5", "sha1", "sha256")
        for type in ("STRING", "BYTES")
    },
    **{f"SHA512({type}) BYTES": Python("binary.sha512") for type in ("STRING", "BYTES")},
    **{
        f"FARM_FINGERPRINT({type}) INT64": Python("farmhash.fingerprint")
        for type in ("STRING", "BYTES")
    },
    "GENERATE_UUID() STRING": "CAST(uuid() AS VARCHAR)",
    "NET.HOST(STRING) STRING": Python("net.host"),
    "NET.IP_FROM_STRING NET.SAFE_IP_FROM_STRING(STRING) BYTES": Python("net.ip_from_string"),
    "NET.IP_TO_STRING(BYTES) STRING": Python("net.ip_to_string"),
    "NET.IP_NET_MASK(INT64, INT64) BYTES": Python("net.ip_net_mask"),
    "NET.IP_TRUNC(BYTES, INT64) BYTES": Python("net.ip_trunc"),
    "NET.IPV4_FROM_INT64(INT64) BYTES": Python("net.ipv4_from_int64"),
    "NET.IPV4_TO_INT64(BYTES) INT64": Python("net.ipv4_to_int64"),
}

FUNCTIONS: dict[str, Implementation] = {
    "CONCAT ||(STRING, STRING...) STRING": concatenated,
    "CONCAT ||(BYTES, BYTES...) BYTES": concatenated,
    "CONCAT ||(ANY, ANY...) STRING": _concatenated_as_text,
    "LIKE(TEXT, TEXT) BOOL": like,
    "LENGTH CHAR_LENGTH CHARACTER_LENGTH(STRING) INT64": "length($0)",
    "BYTE_LENGTH OCTET_LENGTH(STRING) INT64": "strlen($0)",
    "LENGTH BYTE_LENGTH OCTET_LENGTH(BYTES) INT64": "octet_length($0)",
    # DuckDB maps one letter to one letter, whatever stands beside it.
    "UPPER(STRING) STRING": (
        f"upper(CASE WHEN strlen($0) = length($0) THEN $0 ELSE {_SPELLED_OUT} END)"
    ),
    "LOWER(STRING) STRING": rf"""lower(CASE WHEN strlen($0) = length($0) THEN $0 ELSE
        regexp_replace(replace($0, 'İ', 'i̇'),
            '([{_CASED}])Σ([^{_CASED}]|$)', '\1ς\2', 'g') END)""",
    "UPPER(BYTES) BYTES": Python("binary.upper"),
    "LOWER(BYTES) BYTES": Python("binary.lower"),
    **{f"{name.upper()}(STRING) STRING": _trim(name) for name in _TRIMS},
    **{f"{name.upper()}(TEXT, TEXT) TEXT": f"{name}($0, $1)" for name in _TRIMS},
    "SUBSTR SUBSTRING(TEXT, INT64) TEXT": f"substr($0, {_START})",
    "SUBSTR SUBSTRING(TEXT, INT64, INT64) TEXT": _not_negative(
        f"substr($0, {_START}, {_CAPPED.format('$2')})", "$2", "SUBSTR"
    ),
    "LEFT(TEXT, INT64) TEXT": _not_negative(f"left($0, {_CAPPED.format('$1')})", "$1", "LEFT"),
    "RIGHT(TEXT, INT64) TEXT": _not_negative(f"right($0, {_CAPPED.format('$1')})", "$1", "RIGHT"),
    "LPAD(TEXT, INT64, TEXT = ' ') TEXT": _pad("lpad"),
    "RPAD(TEXT, INT64, TEXT = ' ') TEXT": _pad("rpad"),
    "REPEAT(TEXT, INT64) TEXT": _not_negative(
        guard("repeat($0, $1)", "strlen($0) * $1 > 1048576", "REPEAT would give more than 1 MB."),
        "$1",
        "REPEAT",
    ),
    "REPLACE(TEXT, TEXT, TEXT) TEXT": "replace($0, $1, $2)",
    # DuckDB's reverse keeps an accent with its letter.
    "REVERSE(TEXT) TEXT": "array_to_string(list_reverse(string_split($0, '')), '')",
    "STARTS_WITH(TEXT, TEXT) BOOL": "starts_with($0, $1)",
    "ENDS_WITH(TEXT, TEXT) BOOL": "ends_with($0, $1)",
    "STRPOS INSTR(TEXT, TEXT) INT64": "strpos($0, $1)",
    "INSTR(TEXT, TEXT, INT64, INT64 = 1) INT64": Python("text.instr"),
    "SPLIT(STRING) ARRAY<STRING>": "string_split($0, ',')",
    "SPLIT(TEXT, TEXT) ARRAY<TEXT>": (
        "CASE WHEN $1 IS NULL THEN NULL WHEN $0 = '' THEN [''] ELSE string_split($0, $1) END"
    ),
    "TRANSLATE(TEXT, TEXT, TEXT) TEXT": guard(
        "translate($0, $1, $2)",
        "list_unique(string_split($1, '')) < length($1)",
        "TRANSLATE has a source character twice: ",
        "$1",
    ),
    "INITCAP(STRING) STRING": Python("text.initcap"),
    "INITCAP(STRING, STRING) STRING": Python("text.initcap"),
    "SOUNDEX(STRING) STRING": Python("text.soundex"),
    "EDIT_DISTANCE(TEXT, TEXT) INT64": Python("text.edit_distance"),
    "EDIT_DISTANCE(TEXT, TEXT, max_distance: INT64) INT64": Python("text.edit_distance"),
    "NORMALIZE(STRING, WORD = NFC) STRING": _normalize("normalize"),
    "NORMALIZE_AND_CASEFOLD(STRING, WORD = NFC) STRING": _normalize("normalize_and_casefold"),
    "CONTAINS_SUBSTR(ANY, STRING) BOOL": _contains_substr,
    "FORMAT(STRING, ANY...) STRING": Python("printing.printf", strict=1, typed=True),
    **_REGULAR_EXPRESSIONS,
    **_ENCODINGS,
}
