"""A schedule in words, as a trigger."""

import re

from bqfeed.errors import ConfigError

_WEEK = ("sunday", "monday", "tuesday", "wednesday", "thursday", "friday", "saturday")
_DAYS = {"day": "* * *", "weekday": "* * 1-5", "month": "1 * *"}
_DAYS |= {day: f"* * {number}" for number, day in enumerate(_WEEK)}
_GAP = re.compile(r"(?:(\d{1,2}) ?)?(m|min|minute|h|hour)s?", re.IGNORECASE)
_AT = re.compile(r"([a-z]+?)s?(?: (?:at )?(\d{1,2}):([0-5]\d))?(?: (\S+))?", re.IGNORECASE)
_HINT = 'Write it like "15 minutes", "hour", "day 06:00" or "monday 07:30 Europe/Paris".'


def trigger_for(words: str) -> dict[str, str]:
    """`words` are what follows "every"."""
    text = " ".join(words.split()).removeprefix("every ")
    if found := _GAP.fullmatch(text):
        count, is_hours = int(found[1] or 1), found[2].lower().startswith("h")
        # Cron starts afresh at each hour and day, so another gap would be uneven.
        if not count or (24 if is_hours else 60) % count:
            raise ConfigError(
                f"{text} does not divide {'a day' if is_hours else 'an hour'}.", hint=_HINT
            )
        every = f"*/{count}" if count > 1 else "*"
        return {"schedule": f"0 {every} * * *" if is_hours else f"{every} * * * *"}
    found = _AT.fullmatch(text)
    if not found or found[1].lower() not in _DAYS or int(found[2] or 0) > 23:
        raise ConfigError(f'"every {text}" does not say when.', hint=_HINT)
    schedule = f"{int(found[3] or 0)} {int(found[2] or 0)} {_DAYS[found[1].lower()]}"
    return {"schedule": schedule} | ({"timezone": found[4]} if found[4] else {})
