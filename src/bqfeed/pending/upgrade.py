"""Brings a ledger of format 1 to format 2.

Its rows stay, and are read as they are. What it lacks is a record for each part, which is made
from them with their own times. So a second upgrade, after a crash or by a rival, changes nothing.
"""

from collections.abc import Iterator

from msgspec.structs import replace

from bqfeed.digest import fingerprint
from bqfeed.ledger.format_1 import Appended
from bqfeed.ledger.records import TROUBLED, Answer, Facts, Holding, LoadedFile, Part, Record
from bqfeed.ledger.scope import Scope
from bqfeed.pending.causes import parse_time
from bqfeed.pending.contents import content_records, variables_of
from bqfeed.pending.roles import Role
from bqfeed.pending.schedule import cause_of, slot_of
from bqfeed.pending.work import part_of, spelled
from bqfeed.ports import Blob
from bqfeed.ranks import rank
from bqfeed.run import Run
from bqfeed.spec.resolved import Feed, Step


def upgraded(run: Run, feed: Feed, step: Step, role: Role, writer: str) -> Iterator[Record[Facts]]:
    """The records that a step other than a load lacks."""
    ledger = run.ledger
    ledger.recall(Scope(prefixes=[""]))
    groups: dict[str, list[Record[Answer]]] = {}
    for answer in sorted(ledger.about(Answer, writer), key=lambda record: record.at):
        if not answer.facts.part:
            groups.setdefault(_part(feed, role, answer), []).append(answer)
    for part, answers in groups.items():
        if not ledger.latest(Part, writer, part) or answers[-1].at > _time(run, writer, part):
            yield from _records(run, feed, role, writer, part, answers)
    for holding in ledger.about(Holding, writer):
        if not holding.facts.top:
            own = holding.facts.rank
            facts = Holding(rank=own, top=own, names=step.uses)
            yield Record(writer, holding.item, facts, at=holding.at + 1)


def indexed(run: Run, step: Step) -> Iterator[Record[Facts]]:
    """The records by which a load's files are found from their content."""
    assert step.files and step.table
    ledger, pattern, start = run.ledger, step.files, str(run.table_start(step.table))
    ledger.recall(Scope(prefixes=[""]))
    blobs = {blob.path: blob for blob in run.store.list(pattern.prefix, deep=pattern.is_deep)}
    for target in (target for target in ledger.targets if target.startswith(start)):
        for path in (record.item for record in ledger.about(LoadedFile, target)):
            record = ledger.done(LoadedFile, target, path)
            values = pattern.match(path) if pattern.is_matchable else None
            if record and record.rows:
                blob, facts = blobs.get(path), record.facts
                known = blob if blob and blob.version == facts.version else Blob(path, 0, "", 0)
                variables = variables_of(pattern, values or {}, path)
                for new in content_records(target, path, known, facts.digest, variables):
                    yield replace(new, at=record.at)


def _time(run: Run, writer: str, part: str) -> int:
    record = run.ledger.latest(Part, writer, part)
    return record.at if record else 0


def _part(feed: Feed, role: Role, answer: Record[Answer]) -> str:
    values = answer.facts.values
    if answer.item.startswith("slot:") and not feed.is_watching:
        known = spelled(cause_of(slot_of(answer.item), feed.timezone).values)
        values = {name: known[name] for name in role.parts_by}
    return part_of(values)


def _records(
    run: Run, feed: Feed, role: Role, writer: str, part: str, answers: list[Record[Answer]]
) -> Iterator[Record[Facts]]:
    """One for the result that stands, and one for a trouble that came after it."""
    settled = [answer for answer in answers if answer.outcome not in TROUBLED][-1:]
    is_open = [answer for answer in answers if answer.outcome in TROUBLED]
    # Each slot was tried once and for all, and each file until it got through.
    troubled = is_open[-1:] if feed.is_watching or answers[-1] in is_open else []
    at = 0
    for answer in (*settled, *troubled):
        old, at = answer.facts, max(answer.at, at + 1)
        facts = Part(
            identity=old.identity,
            definition=role.definition,
            context=old.context,
            problem=old.problem,
            failures=old.failures,
            is_transient=old.is_transient,
            destination=old.destination,
            values=old.values,
            trigger=feed.trigger_text,
            commit=answer.at,
            label=_label(run, feed, role, writer, answer),
            since=run.ledger.next_commit(),
        )
        yield Record(writer, part, facts, answer.outcome, run=answer.run, rows=answer.rows, at=at)


def _label(run: Run, feed: Feed, role: Role, writer: str, answer: Record[Answer]) -> str:
    values = answer.facts.values
    if role.mode.side and values and not role.mode.keeps_log:
        dates = feed.dates if feed.is_watching else values.keys()
        return rank({n: parse_time(text) if n in dates else text for n, text in values.items()})
    trigger = feed.trigger_text if feed.is_watching else ""
    slots = [answer.item] if not (values or feed.is_watching) else []
    item = f"values:{fingerprint(answer.facts.destination, trigger, values, slots)}"
    note = run.ledger.latest(Appended, writer, item)
    return note.facts.label if note else ""
