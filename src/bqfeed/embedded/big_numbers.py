"""BIGNUMERIC in DuckDB, whose decimals are too short: a BIGNUM that counts units of 1e-38.

DuckDB orders, groups, adds and subtracts those exactly. Any other arithmetic on them is in floats.
"""

from decimal import Context, Decimal

SCALE = 38
LEAST, MOST = -(2**255), 2**255 - 1
_PARTS = r"^([-+]?)(\d*)\.?(\d*)(?:[eE]([-+]?\d{1,3}))?$"


def units_of(number: Decimal) -> int:
    return int(number.scaleb(SCALE, Context(prec=80)))


def number_of(units: str) -> Decimal:
    return Decimal(f"{units}e-{SCALE}")


def units(count: int) -> str:
    return f"CAST('{count}' AS BIGNUM)"


def is_in_range(value: str) -> str:
    return f"{value} BETWEEN {units(LEAST)} AND {units(MOST)}"


def to_text(value: str) -> str:
    digits = f"printf('%{SCALE + 1}s', ltrim(_units, '-')).replace(' ', '0')"
    pointed = rf"regexp_replace({digits}, '(\d{{{SCALE}}})$', '.\1')"
    text = f"if(prefix(_units, '-'), '-', '') || rtrim(rtrim({pointed}, '0'), '.')"
    return _given(f"CAST({value} AS VARCHAR)", "_units", text)


def from_text(text: str) -> str:
    """NULL unless every digit is kept."""
    parts = f"regexp_extract({text}, '{_PARTS}', ['sign', 'whole', 'fraction', 'exponent'])"
    digits = "(_parts.whole || _parts.fraction)"
    shift = f"({SCALE} + coalesce(TRY_CAST(_parts.exponent AS INT), 0) - length(_parts.fraction))"
    shifted = f"""CASE WHEN {digits} = '' THEN NULL
        WHEN {shift} >= 0 THEN {digits} || repeat('0', {shift})
        WHEN ltrim(right({digits}, -{shift}), '0') = '' THEN left({digits}, {shift}) END"""
    number = f"CAST(replace(_parts.sign, '+', '') || '0' || {shifted} AS BIGNUM)"
    checked = f"CASE WHEN {is_in_range('_number')} THEN _number END"
    return _given(_given(parts, "_parts", number), "_number", checked)


def _given(value: str, name: str, result: str) -> str:
    return f"list_transform([{value}], lambda {name}: {result})[1]"
