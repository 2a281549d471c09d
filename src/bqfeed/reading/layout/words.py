"""How totals, notes and settings announce themselves. RE2 reads these patterns too."""

import re

_TOTAL = (
    "totals?|totaal|totale|totalt|totales|summe|gesamt|insgesamt|summa|razem|celkem|toplam|yhteensä"
    "|összesen|i alt|итого|всего|合计|合計|总计|總計|総計|합계|小计|小計"
)
# These can be nothing else.
_OUTRIGHT = (
    f"(?:grand|sub|sous|overall|report)[ -]?(?:{_TOTAL})(?:[ :(].*)?|totals|(?:{_TOTAL}) ?:.*"
    f"|(?:{_TOTAL}) (?:[-\u2013\u2014(]|for |of |de |général|general|geral|complessivo).*"
    "|gesamt(?:summe|ergebnis|betrag):?|zwischensumme|eindtotaal"
)
# These may as well be a name, or a search term. They count only with a capital.
_LOOSE = (
    f"(?:{_TOTAL}|sum|all)[ _].*|.*[ _](?:{_TOTAL}|ergebnis):?"
    "|(?:sum|all|overall|summary|average|avg|mean|median|min|max|minimum|maximum|count):?"
    "|(?:(?:opening|closing|beginning|starting|ending|final) balance|(?:anfangs|end)saldo).*"
)
PLAIN_TOTAL = f"(?i:{_OUTRIGHT}|{_TOTAL})"

OUTRIGHT, BARE, LOOSE = "outright", "bare", "loose"
_LABEL = (
    rf"(?i)[\W_]*(?:(?P<{OUTRIGHT}>{_OUTRIGHT})|(?P<{BARE}>{_TOTAL})|(?P<{LOOSE}>{_LOOSE}))[ *]*"
)
# Quicker than the patterns, which most runs then need not compile, and true of all that they match.
_HINT = re.compile(
    "tot|sum|gesamt|ergebnis|saldo|balance|razem|celkem|toplam|yhteen|össz|итог|всег|计|計|계"
    r"|^\W*(?:i alt|all|overall|av|me[ad]|min|max|count)"
).search
_NOTE = (
    r"(?i)[#*†©\u00b9\u00b2\u00b3]|\(?\d+ (rows?|records?|zeilen)\b|[(\[]\w[)\]] |\d[.)] \w+ \w+"
    r"|(foot)?notes?\b|(data )?sources?\b|quelle|fuente|fonte|anmerkung|stand:|copyright|legend"
    r"|(report |data |date |last )?(generated|downloaded|exported|printed|created|extracted)\b"
    r"|last updated|disclaimer|confidential|applied filters|end of|eof$|trailer|page \d"
    r"|(line|row|record)s?[ _]?count|number of (rows|records)|[^:]{2,40}:( |$)"
)
_FAILURE = (
    r"(?i)^\W*(\w+ )?(error|exception|fatal|traceback|warning)\b|ora-\d|timed out|truncated"
    r"|(limit|quota) (reached|exceeded)|exceeded the"
)
_SETTING = r"(?i):$|balance|sald[oi]|solde|kontostand|^(total|account|konto|period)"


def may_be_total(cell: str) -> bool:
    return _HINT(cell[:120].lower()) is not None


def total_label(cell: str) -> str:
    """OUTRIGHT, BARE, LOOSE or nothing."""
    if len(cell) > 120 or not (may_be_total(cell) and (found := re.fullmatch(_LABEL, cell))):
        return ""
    return "" if found.lastgroup == LOOSE and cell.islower() else found.lastgroup or ""


def is_total(cell: str) -> bool:
    """Whether it is the word alone."""
    return may_be_total(cell) and bool(re.fullmatch(f"(?i)((grand|sub)[ -]?)?({_TOTAL}):?", cell))


def is_note(text: str) -> bool:
    return bool(re.match(_NOTE, text))


def is_failure(text: str) -> bool:
    """A program that fails halfway often says so where its next row would have been."""
    return bool(re.search(_FAILURE, text[:400]))


def is_setting(name: str) -> bool:
    return bool(re.search(_SETTING, name))
