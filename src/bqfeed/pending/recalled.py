"""Causes that only the ledger knows of: files that are gone, and parts that may be due again."""

from collections.abc import Iterable, Sequence
from contextlib import suppress

from bqfeed.ledger.items import holding_item, layout_item, memory_item
from bqfeed.ledger.records import LoadedFile, Part
from bqfeed.ledger.scope import Scope
from bqfeed.pending.causes import FILE_VARIABLE, Cause, Sight
from bqfeed.pending.changed_rows import Changes, watches_of
from bqfeed.pending.lookups import mends_of
from bqfeed.pending.scene import Scene
from bqfeed.pending.work import part_of
from bqfeed.spec.resolved import Feed, Step


def all_parts(scene: Scene, steps: Iterable[Step]) -> Scope:
    """The records of every part of these steps, and of their destinations and changed rows."""
    scope = Scope()
    for step in steps:
        if names := sorted(scene.roles[step].parts_by):
            scope.prefixes.add(part_of({names[0]: ""}))
        scope.prefixes.update(prefix for _, _, prefix in watches_of(scene, step))
        if step.destination and step.destination.names:
            start = scene.run.table_start(step.table) if step.table else step.destination.prefix
            scope.prefixes.update((holding_item(start), memory_item(start), layout_item(start)))
    return scope


def deleted_files(scene: Scene, feed: Feed, sight: Sight, *, names_files: bool) -> list[Cause]:
    """Those that were loaded. What follows from a file does not end with it."""
    load = next((step for step in feed.steps if step.takes_trigger and step.table), None)
    if not (load and load.table and load.files) or len(feed.steps) == 1:
        return []
    ledger, start = scene.run.ledger, str(scene.run.table_start(load.table))
    ledger.recall(sight.scope)
    causes, known = [], {cause.item for cause in sight.causes}
    for target in (target for target in ledger.targets if target.startswith(start)):
        for record in ledger.about(LoadedFile, target):
            path = record.item
            is_in_sight = not sight.is_narrowed or path in sight.scope.items
            is_in_sight &= not record.facts.has_left
            if path not in known and is_in_sight and (values := load.files.match(path)) is not None:
                known.add(path)
                named = {FILE_VARIABLE: path} if names_files else {}
                causes.append(Cause(values | named, path, record.facts.digest))
    return causes


def recalled_parts(
    scene: Scene, steps: Sequence[Step], sight: Sight, causes: list[Cause], first_step: int
) -> tuple[list[Cause], bool]:
    """A cause for each recorded part that has none; and whether every part was looked for."""
    ledger, found, has_all = scene.run.ledger, list[Cause](), True
    for step in (step for step in steps if not step.files):
        role, member = scene.roles[step], scene.roster[step]
        if sight.is_whole:
            is_searched = not sight.is_narrowed or bool(member.facts.earlier or role.filters)
            is_searched |= any(mends_of(scene, step).values())
            # A late or undone value may bring back a greater one, whose file is through.
            is_searched |= any(role.is_ordered or cause.is_undone for cause in causes)
        else:
            is_searched = bool(role.filters) and Changes(scene, step).reach_beyond(causes)
        has_all &= is_searched
        if is_searched:
            scope = all_parts(scene, [step])
        elif not role.uses and (sight.is_whole or role.is_current):
            scope = Scope()
        else:
            continue
        scope.items.add(part_of({}))
        ledger.recall(scope)
        fillings = ({name: c.values.get(name) for name in role.uses} for c in (*causes, *found))
        covered = set(map(part_of, fillings))
        for record in ledger.about(Part, member.target):
            spelled = record.facts.values
            if record.item not in covered and spelled.keys() == {*role.uses}:
                with suppress(KeyError, ValueError):  # the trigger's variables have changed
                    values = {name: sight.parsers[name](text) for name, text in spelled.items()}
                    found.append(Cause(values, first_step=first_step))
    return found, has_all
