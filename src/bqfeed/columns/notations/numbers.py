"""Numbers, money and percentages."""

from collections.abc import Mapping

from bqfeed.columns.notations.notation import (
    DECLARED,
    FRACTIONAL,
    NOTHING,
    NUMBERS,
    TYPED,
    Notation,
    Rewrite,
    as_written,
)
from bqfeed.dialect import Dialect
from bqfeed.spec.models import Load


def _marked(decimal: str) -> Rewrite:
    """Drop the thousands marks, and make the decimal mark a point."""
    return lambda dialect, text: (
        f"REPLACE({dialect.substitute(text, f'[^0-9{decimal}eE+-]', '')}, ',', '.')"
    )


def _with_point(dialect: Dialect, text: str) -> str:
    return f"REPLACE({text}, ',', '.')"


def number_notations(options: Load | None) -> list[Notation]:
    plain, point, comma = {"": as_written}, {".": _marked(".")}, {",": _marked(",")}
    whole, lead, exponent = "(?:0|[1-9][0-9]*)", "[+-]?[1-9][0-9]{0,2}", "(?:[eE][+-]?[0-9]{1,3})?"
    gap = "[ '’\xa0\u202f\u2009]"
    spaces = NOTHING if options and options.thousands == " " else FRACTIONAL

    def number(
        name: str,
        pattern: str,
        rewrites: Mapping[str, Rewrite],
        needs: int = NOTHING,
        proves: int = FRACTIONAL,
    ) -> Notation:
        return Notation(
            name, pattern, NUMBERS, rewrites, needs, proves if needs == NOTHING else NOTHING
        )

    return [
        number(
            "point or thousands", rf"{lead}\.[0-9]{{3}}", {".": as_written} | comma, proves=TYPED
        ),
        number("point", rf"[+-]?{whole}?\.[0-9]+{exponent}", {".": as_written}),
        number(
            "comma or thousands", f"{lead},[0-9]{{3}}", {",": _with_point} | point, proves=TYPED
        ),
        number("comma", f"[+-]?{whole},[0-9]+{exponent}", {",": _with_point}),
        number("exponent", "-0|-?[1-9][eE][+-][0-9]{1,3}|0[eE][+-]0+", plain),
        number("commas", f"{lead}(?:,[0-9]{{2,3}})*,[0-9]{{3}}", point, proves=TYPED),
        number("commas and point", rf"{lead}(?:,[0-9]{{2,3}})*,[0-9]{{3}}\.[0-9]+", point),
        number("address", r"[12][0-9]{0,2}(?:\.[0-2][0-9][0-9]){3}", comma, TYPED),
        number("points", rf"{lead}(?:\.[0-9]{{3}})+", comma, proves=TYPED),
        number("points and comma", rf"{lead}(?:\.[0-9]{{3}})+,[0-9]+", comma),
        number("spaces", f"{lead}(?: [0-9]{{3}})+", {"": _marked("")}, spaces, TYPED),
        number("gaps", f"{lead}(?:{gap}[0-9]{{3}})+", {"": _marked("")}, proves=TYPED),
        number("gaps and point", rf"{lead}(?:{gap}[0-9]{{3}})+\.[0-9]+", point),
        number("gaps and comma", f"{lead}(?:{gap}[0-9]{{3}})+,[0-9]+", comma),
        number("code", f"[+-]?{whole}{exponent}", plain, FRACTIONAL),
        number("padded", r"[+-]?[0-9]+", plain, DECLARED),
        number("padded point", r"[+-]?[0-9]+\.[0-9]*", {".": as_written}, DECLARED),
        number("padded comma", r"[+-]?[0-9]+,[0-9]*", {",": _with_point}, DECLARED),
        Notation("infinite", "(?i:nan|[+-]?inf(?:inity)?)", ("FLOAT64",), plain, TYPED, NOTHING),
    ]


_CURRENCY = (
    r"(?:(?:US|[ACR]|NZ|HK)?\p{Sc}|kr\.?|zł|Kč|Fr\.|USD|EUR|GBP|CHF|JPY|CNY|CAD|AUD|NZD|HKD|SGD|INR"
    "|BRL|MXN|ZAR|SEK|NOK|DKK|PLN|CZK|HUF|TRY|AED|KRW)"
)


def amounts() -> list[Notation]:
    """Money and percentages, and minus signs as accountants write them."""
    space, minus = "[ \xa0\u202f]*", "[-\u2212]"
    before, after = f"{_CURRENCY}{space}", f"{space}(?:{_CURRENCY}|%)"

    def amount(name: str, digits: str, marks: str) -> Notation:
        sign = f"(?:[+]|{minus}){space}"
        n = f"(?:{digits})"
        shapes = [
            f"(?:{sign})?{before}{n}",
            f"{before}(?:{sign}{n}|{n}{minus}|[(]{n}[)])",
            f"(?:{sign})?{n}(?:{after})",
            f"{n}{minus}(?:{after})?",
            f"[(](?:{before})?{n}(?:{after})?[)](?:{after})?",
            f"\u2212{n}",
        ]
        pattern = "|".join(shapes)
        rewrites = {mark.strip(): _amount(mark.strip()) for mark in marks}
        return Notation(name, pattern, NUMBERS, rewrites, DECLARED, NOTHING, is_on_request=True)

    def grouped(mark: str) -> str:
        return f"[0-9]{{1,3}}(?:[{mark}][0-9]{{2,3}})*[{mark}][0-9]{{3}}"

    gaps = " '’\xa0\u202f"
    return [
        amount("amount", f"[0-9]+|{grouped(gaps)}", " "),
        amount("amount, point or thousands", r"[1-9][0-9]{0,2}\.[0-9]{3}", ".,"),
        amount("amount, comma or thousands", "[1-9][0-9]{0,2},[0-9]{3}", ",."),
        amount("amount, point", rf"(?:[0-9]*|{grouped(',' + gaps)})\.[0-9]+|{grouped(',')}", "."),
        amount("amount, comma", f"(?:[0-9]+|{grouped('.' + gaps)}),[0-9]+|{grouped('.')}", ","),
    ]


def _amount(decimal: str) -> Rewrite:
    def rewrite(dialect: Dialect, text: str) -> str:
        unnamed = dialect.substitute(text, r"[a-z]\.", "")
        digits = f"REPLACE({dialect.substitute(unnamed, f'[^0-9{decimal}]', '')}, ',', '.')"
        sign = f"CASE WHEN {dialect.matches(text, _NEGATIVE)} THEN '-' ELSE '' END"
        hundredths = f"CASE WHEN STRPOS({text}, '%') > 0 THEN 'e-2' ELSE '' END"
        return f"({sign} || {digits} || {hundredths})"

    return rewrite


_NEGATIVE = ".*[-\u2212(].*"


def holds_number(dialect: Dialect, plain: str, type: str, *, may_round: bool = False) -> str:
    """Whether a number of this type keeps every digit that was written."""
    as_float = dialect.safe_cast(plain, "FLOAT64")
    digits = _digits(dialect, plain)
    if type == "INT64":
        whole = dialect.safe_cast(dialect.substitute(plain, r"\.0*$", ""), "INT64")
        return f"({dialect.matches(plain, r'[+-]?[0-9]+(?:[.]0*)?')} AND {whole} IS NOT NULL)"
    if type == "FLOAT64":
        printed = _digits(
            dialect, dialect.printf("%.*e", f"GREATEST(LENGTH({digits}) - 1, 0)", as_float)
        )
        rounded = f" WHEN ABS({as_float}) BETWEEN 1e-300 AND 9e15 THEN TRUE" if may_round else ""
        has_no_exponent = f"STRPOS({plain}, 'e') + STRPOS({plain}, 'E') = 0"
        return f"""CASE WHEN LENGTH({plain}) <= 15 AND {has_no_exponent} THEN TRUE{rounded}
            WHEN CAST({as_float} AS STRING) = {plain} THEN TRUE
            WHEN LENGTH({plain}) < 400 THEN COALESCE({printed} = {digits}, FALSE) ELSE FALSE END"""
    places = 9 if type == "NUMERIC" else 38
    fixed = dialect.matches(
        plain, rf"[+-]?0*[0-9]{{0,{29 if type == 'NUMERIC' else 38}}}(?:[.][0-9]{{0,{places}}}0*)?"
    )
    as_numeric = f"CAST({dialect.safe_cast(plain, 'NUMERIC')} AS STRING)"
    return f"""CASE WHEN {fixed} THEN TRUE WHEN STRPOS(LOWER({plain}), 'e') > 0
        THEN COALESCE({_digits(dialect, as_numeric)} = {digits}, FALSE) ELSE FALSE END"""


def _digits(dialect: Dialect, plain: str) -> str:
    """The significant ones."""
    return f"TRIM({dialect.substitute(plain, '[eE].*|[^0-9]', '')}, '0')"


def plain_number(dialect: Dialect, plain: str, type: str) -> str:
    return dialect.substitute(plain, r"\.0*$", "") if type == "INT64" else plain


def number_shortcut(dialect: Dialect, text: str, decimal: str) -> tuple[str, str]:
    # A float keeps any 15 digits.
    short = f"-?(?:0|[1-9][0-9]{{0,8}})[{decimal}][0-9]{{1,6}}"
    plain = text if decimal == "." else _with_point(dialect, text)
    return dialect.matches(text, short), dialect.safe_cast(plain, "FLOAT64")
