"""The one rule for what is pending. It looks at nothing but its arguments."""

import datetime as dt
from collections.abc import Mapping

from bqfeed.pending.work import Past, Setting, Verdict, Work
from bqfeed.run import Request

_LONGEST_WAIT_TO_RETRY = dt.timedelta(hours=6)
_DONE = Verdict("done")
_OUTRANKED = "A greater value has written the same destination."
_SOURCE_GONE = Verdict(
    "outdated",
    "What it reads holds another value by now, and cannot be made again unasked.",
    lacks_source=True,
)


class Judge:
    def __init__(self, request: Request, run: str, now: dt.datetime) -> None:
        self._request, self._run, self._now = request, run, now

    def __call__(self, work: Work, past: Past | None, setting: Setting) -> Verdict:
        verdict = self._by_record(work, past, setting)
        if setting.is_outranked:
            is_news = verdict.kind not in ("done", "outdated")
            return Verdict("superseded", _OUTRANKED, is_news=is_news)
        blocker = setting.blocker
        if blocker and (verdict.kind == "due" or (blocker.will_run and verdict.kind == "done")):
            return blocker
        return _SOURCE_GONE if verdict.kind == "due" and setting.lacks_source else verdict

    def _by_record(self, work: Work, past: Past | None, setting: Setting) -> Verdict:
        request = self._request
        if past and past.is_void:
            return _due(f"{work.output} was dropped, or has been made anew.")
        if past is None or past.run != self._run:
            if setting.is_forced or work.id in request.redone or work.id in request.retried:
                return _due("It was asked for.")
        if past is None:
            return setting.pause or _due("It has not been done yet.")
        is_troubled = past.outcome in ("held", "failed")
        if setting.has_other_layout and not is_troubled:
            reason = f"{work.output} has rows of another mode, key or variable."
            return _due(reason) if setting.rebuilds else Verdict("outdated", reason)
        for item, (digest, commit) in work.causes.items():
            seen = past.causes.get(item)
            if seen is None or seen[0] != digest or seen[1] < commit:
                reason = f"{_named(item)} {'has changed' if seen else 'has come'}."
                return (not is_troubled and setting.pause) or _due(reason)
        if is_troubled:
            return self._after_trouble(work, past)
        if past.is_edited and setting.is_latest:
            return _due("The step was edited.")
        changed = _unseen(work.tables, past)
        if changed and setting.is_repeatable:
            return _due(f"Rows that it reads in {changed[0]} have changed.")
        if setting.is_wanted or setting.must_return:
            reason = "A later step needs it." if setting.is_wanted else "A lesser value came late."
            return Verdict("due", reason, will_run=True, is_return=not changed)
        if (stale := changed or _unseen(work.corrections, past)) and past.outcome == "done":
            return Verdict("outdated", f"Rows that it read in {stale[0]} have changed.")
        if past.is_edited and past.outcome == "done":
            return Verdict("outdated", "An earlier definition of the step made it.")
        if setting.has_other_question:
            return Verdict("outdated", "The rows behind its cursor were fetched before an edit.")
        return _DONE

    def _after_trouble(self, work: Work, past: Past) -> Verdict:
        if past.context != work.context:
            return _due(f"It was {past.outcome}, and the step or its table has changed since.")
        if past.outcome == "held":
            return Verdict("held")
        if past.run == self._run:
            return Verdict("failed")
        wait = min(dt.timedelta(minutes=2 ** min(past.failures - 1, 20)), _LONGEST_WAIT_TO_RETRY)
        wait = max(wait, dt.timedelta(seconds=past.wait))
        if self._request.is_unattended and not past.is_transient and self._now < past.time + wait:
            return Verdict("failed", until=past.time + wait)
        return _due("It failed, and is tried again.")


def _unseen(commits: Mapping[str, int], past: Past) -> list[str]:
    return [table for table, at in commits.items() if at > past.tables.get(table, past.since)]


def _due(reason: str) -> Verdict:
    return Verdict("due", reason, will_run=True)


def _named(item: str) -> str:
    kind, _, name = item.partition(":")
    words = {
        "slot": f"The slot {name}",
        "table": name,
        "set": "Its trigger",
        "each": "A row of its value",
    }
    return words.get(kind, item)
