"""CAST ... FORMAT for numbers, with models such as '$9,999.00'."""

import re
from decimal import ROUND_HALF_EVEN, ROUND_HALF_UP, Decimal, localcontext

_MODEL = re.compile(
    r"(?P<lead>S?)(?P<whole>[09][09,G]*|)(?P<point>[.D]?)(?P<part>[09]*)"
    r"(?P<exponent>(?:EEEE)?)(?P<trail>S|MI|PR|)"
)


def to_text(number: int | float | Decimal, model: str) -> str:
    flags = re.findall("FM|[$CLB]", model, re.IGNORECASE)
    bare = re.sub("FM|[$CLB]", "", model.upper())
    compact, value = "FM" in model.upper(), Decimal(number)
    if re.fullmatch("[0X]*X[0X]*", bare) and value.is_finite():
        return _hexadecimal(value, bare, lower="x" in model, compact=compact)
    found = _MODEL.fullmatch(bare)
    if (
        not found
        or not (found["whole"] or found["part"])
        or not value.is_finite()
        or "B" in model.upper()
    ):
        raise ValueError(f'The format "{model}" is invalid, or not supported locally for {number}.')
    symbols = {"$": "$", "L": "$", "l": "$", "C": "USD", "c": "usd"}
    currency = "".join(symbols.get(flag, "") for flag in flags)
    # A float is printed as C prints it, with an exact half going to the even digit.
    rounding = ROUND_HALF_EVEN if isinstance(number, float) else ROUND_HALF_UP
    with localcontext(prec=400, rounding=rounding):
        digits = _digits(value.copy_abs(), found, compact)
    negative = value < 0
    signs = {
        "": ("-" if negative else "", ""),
        "S": ("", "-" if negative else "+"),
        "MI": ("", "-" if negative else " "),
        "PR": ("<", ">") if negative else ("", " "),
    }
    before, after = ("-" if negative else "+", "") if found["lead"] else signs[found["trail"]]
    text = before + currency + digits.lstrip() + after
    room = len(currency + digits + after) + (found["trail"] in ("", "PR"))
    return text.strip() if compact else text.rjust(room)


def _digits(value: Decimal, model: re.Match[str], compact: bool) -> str:
    places, suffix = len(model["part"]), ""
    step = Decimal(1).scaleb(-places)
    if model["exponent"]:
        power = value.adjusted() if value else 0
        power += value.scaleb(-power).quantize(step) >= 10
        value, suffix = value.scaleb(-power), f"E{power:+03}"
    whole, _, part = f"{value.quantize(step):f}".partition(".")
    slots = "9" if suffix else model["whole"].replace("G", ",")
    count, point = len(slots.replace(",", "")), "." * bool(model["point"])
    whole = "" if whole == "0" and places and not suffix else whole
    if len(whole) > count:
        return re.sub("[09]", "#", slots + point + model["part"])
    whole = whole.zfill(len(slots.replace(",", "").lstrip("9")))
    waiting, text = list(whole), ""
    for slot in reversed(slots):
        text = (" " if not waiting else "," if slot == "," else waiting.pop()) + text
    if compact:
        part = part.rstrip("0")
        text = text if whole or part else "0"
    return text + point + part + suffix


def _hexadecimal(value: Decimal, model: str, *, lower: bool, compact: bool) -> str:
    whole = int(value.to_integral_value(ROUND_HALF_UP))
    digits = format(abs(whole), "x" if lower else "X").zfill(len(model.lstrip("X")))
    text = "-" * (whole < 0) + ("#" * len(model) if len(digits) > len(model) else digits)
    return text if compact else text.rjust(len(model) + 1)
