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
_LABEL = re.compile(
    rf"[\W_]*(?:(?P<{OUTRIGHT}>{_OUTRIGHT})|(?P<{BARE}>{_TOTAL})|(?P<{LOOSE}>{_LOOSE}))[ *]*", re.I
)
IS_TOTAL = re.compile(f"(?:(?:grand|sub)[ -]?)?(?:{_TOTAL}):?", re.I).fullmatch
# Quicker than the patterns, and true of all that they match.
MAY_BE_TOTAL = re.compile(
    r"tot|sum|gesamt|ergebnis|saldo|balance|razem|celkem|toplam|yhteen|össz|[итвс合总總総小합]"
    r"|^\W*(?:i alt|all|overall|av|me[ad]|min|max|count)",
    re.I,
).search

NOTE = re.compile(
    r"[#*†©\u00b9\u00b2\u00b3]|\(?\d+ (rows?|records?|zeilen)\b|[(\[]\w[)\]] |\d[.)] \w+ \w+"
    r"|(foot)?notes?\b|(data )?sources?\b|quelle|fuente|fonte|anmerkung|stand:|copyright|legend"
    r"|(report |data |date |last )?(generated|downloaded|exported"
    r"|printed|created|extracted|updated)\b"
    r"|disclaimer|confidential|applied filters|end of|eof$|trailer|completion time|page \d"
    r"|(line|row|record)s?[ _]?count|number of (rows|records)|[^:]{2,40}:( |$)",
    re.I,
).match
# A program that fails halfway often says so where its next row would have been.
FAILURE = re.compile(
    r"^\W*(\w+ )?(error|exception|fatal|traceback|warning)\b|ora-\d|timed out|truncated"
    r"|(limit|quota) (reached|exceeded)|exceeded the",
    re.I,
).search
SETTING = re.compile(r":$|balance|sald[oi]|solde|kontostand|^total|^(account|konto|period)", re.I)


def total_label(cell: str) -> str:
    """OUTRIGHT, BARE, LOOSE or nothing."""
    if len(cell) > 120 or not (MAY_BE_TOTAL(cell) and (found := _LABEL.fullmatch(cell))):
        return ""
    return "" if found.lastgroup == LOOSE and cell.islower() else found.lastgroup or ""
