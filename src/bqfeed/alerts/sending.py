"""Turns what a run found into alerts, and sends each until its webhook has taken it."""

import datetime as dt
import os
from collections.abc import Collection, Iterator
from typing import get_args

from bqfeed.alerts.findings import Findings, findings_of
from bqfeed.alerts.memory import Alert, AlertState, Concern, Finding, editing, recall
from bqfeed.alerts.silence import latest
from bqfeed.digest import fingerprint
from bqfeed.errors import Error
from bqfeed.run import Run
from bqfeed.spec.alerting import is_mail_address
from bqfeed.spec.resolved import Feed

_MOST_LISTED = 5
_MOST_UNSENT = 50
_CLAIM = dt.timedelta(minutes=2)
_PAUSE_AFTER_REFUSAL = dt.timedelta(minutes=1)


def send_alerts(
    run: Run, swept: Collection[str], *, is_unattended: bool, everywhere: bool = False
) -> None:
    """Announce what has changed for the feeds that the run touched, or after a full sweep for all.

    It never raises: an alert that cannot be sent is kept for a later run.
    """
    feeds = run.config.feeds.values()
    everywhere |= bool(swept) and all(p.name in swept for p in feeds if p.options.trigger)
    touched = {*swept, *(each.feed for each in run.report.results), *(r.feed for r in run.troubles)}
    for feed in feeds:
        options = feed.options
        if (options.notify or options.expect) and (everywhere or feed.name in touched):
            try:
                _answer(run, feed, is_swept=feed.name in swept, is_unattended=is_unattended)
            except (Error, OSError) as error:
                run.observer.notice(f"The alerts of {feed.name} are put off: {error}")


def _answer(run: Run, feed: Feed, *, is_swept: bool, is_unattended: bool) -> None:
    before = recall(run.store, feed.name)
    findings = findings_of(run, feed, before, is_swept=is_swept, is_unattended=is_unattended)
    is_news = findings.present.keys() - before.standing or findings.over & before.standing.keys()
    is_noted = not feed.options.expect or (before.since and findings.arrived == before.arrived)
    if is_noted and not (is_news or before.unsent):
        return
    webhooks = {fingerprint(address): address for address in feed.options.notify}
    with editing(run.store, feed.name) as memory:
        if feed.options.expect:
            memory.since = memory.since or run.now
            memory.arrived = latest([memory.arrived, findings.arrived])
        queued = [*memory.unsent, *_news(memory, findings, webhooks)]
        memory.unsent = [alert for alert in queued if alert.webhook in webhooks][-_MOST_UNSENT:]
        if not (memory.unsent and _may_send(run, memory, is_unattended)):
            return
        memory.claimed_until = run.now + _CLAIM
    run.pause()
    sent = _deliver(run, feed.name, memory.unsent, webhooks)
    is_refused = len(sent) < len(memory.unsent)
    with editing(run.store, feed.name) as memory:
        memory.unsent = [alert for alert in memory.unsent if alert.id not in sent]
        memory.claimed_until = None
        memory.refused_at = run.now if is_refused else None


def _may_send(run: Run, memory: AlertState, is_unattended: bool) -> bool:
    if memory.claimed_until and run.now < memory.claimed_until:
        return False
    refused = memory.refused_at
    return not (is_unattended and refused and run.now < refused + _PAUSE_AFTER_REFUSAL)


def _news(memory: AlertState, findings: Findings, webhooks: Collection[str]) -> Iterator[Alert]:
    """Brings `memory.standing` up to date."""
    ended = [memory.standing.pop(key) for key in list(memory.standing) if key in findings.over]
    begun = {key: t for key, t in findings.present.items() if key not in memory.standing}
    memory.standing |= begun
    # A file that is now held for another reason has not recovered.
    still_held = {trouble.problem.path for trouble in memory.standing.values()} - {""}
    ended = [trouble for trouble in ended if trouble.problem.path not in still_held]
    events: dict[str, list[Finding]] = {"recovered": ended}
    events |= {kind: [t for t in begun.values() if t.kind == kind] for kind in get_args(Concern)}
    for event, troubles in events.items():
        others = len(memory.standing) - (0 if event == "recovered" else len(troubles))
        for webhook in webhooks if troubles else ():
            listed = troubles[:_MOST_LISTED]
            yield Alert(os.urandom(8).hex(), webhook, event, listed, len(troubles), others)  # type: ignore[arg-type]


def _deliver(run: Run, feed: str, alerts: list[Alert], webhooks: dict[str, str]) -> set[str]:
    """Returns the ids of those that were taken. Each webhook gets its own in order."""
    from bqfeed.alerts.mail import mail
    from bqfeed.alerts.webhooks import post

    sent = set()
    for number, (key, address) in enumerate(webhooks.items(), 1):
        is_mail = is_mail_address(address)
        try:
            for alert in alerts:
                if alert.webhook == key:
                    (mail if is_mail else post)(address, alert, feed, run.config)
                    sent.add(alert.id)
        except Error as error:
            whom = address if is_mail else f"webhook {number}"
            kept = f"An alert for {whom} of {feed} is kept for the next run"
            run.observer.alarm(f"{kept}. {error}")
    return sent
