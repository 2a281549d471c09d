"""`undo`: finds the tables that some files went into, and takes the files out of each."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import NamedTuple

from bqfeed.check import price
from bqfeed.columns.own import SOURCE_FILE
from bqfeed.errors import ConfigError, Error
from bqfeed.ledger.items import ROSTER, memory_item
from bqfeed.ledger.records import LoadedFile
from bqfeed.ledger.scope import Scope
from bqfeed.mending.aftermath import follow, run_for_stray, upgrade
from bqfeed.mending.choosing import path_pattern
from bqfeed.mending.consequences import built_on
from bqfeed.patterns import Values
from bqfeed.pending.files import FilePlan
from bqfeed.pending.scene import Scene
from bqfeed.report import Report, StepResult
from bqfeed.run import Request, Run
from bqfeed.schema import TableName, find
from bqfeed.spec.resolved import Step
from bqfeed.steps.load.helpers import Irrecoverable
from bqfeed.steps.load.undoing import TableUndo
from bqfeed.writing.memory import memory_of
from bqfeed.writing.modes import Mode


class Load(NamedTuple):
    """Files that went into one table by one step."""

    step: Step
    table: TableName
    paths: list[str]


def _files_named(run: Run, what: Sequence[str]) -> dict[str, list[str]]:
    """For each target in the ledger, the files that these paths or patterns mean."""
    ledger, patterns = run.ledger, [path_pattern(run, wanted) for wanted in what]
    exact = [pattern.prefix for pattern in patterns if pattern.is_literal]
    ledger.recall(Scope([ROSTER, *exact], (p.prefix for p in patterns if not p.is_literal)))
    records = [
        r for t in ledger.targets for r in ledger.about(LoadedFile, t) if not r.facts.has_left
    ]
    found: dict[str, dict[str, None]] = {}
    for wanted, pattern in zip(what, patterns, strict=True):
        if not (own := [record for record in records if pattern.match(record.item) is not None]):
            hint = "`bqfeed history --files` lists them."
            raise ConfigError(f'"{wanted}" is no file that has been loaded.', hint=hint)
        for record in own:
            found.setdefault(record.target, {})[record.item] = None
    return {target: sorted(paths) for target, paths in found.items()}


def _loads_of(scene: Scene, target: str, paths: list[str]) -> list[Load]:
    """Empty if no step writes the target."""
    name, mark, sheet = target.partition("#")
    table, lineage = TableName.parse(name, ""), scene.lineage
    steps = [
        step
        for feed in lineage.order
        for step in feed.steps
        if step.files and any(p.match(name.lower()) is not None for p in lineage.writes[step])
        if scene.roster[step].facts.lane == mark + sheet
    ]
    by_step: dict[Step, list[str]] = {}
    for path in paths if steps else ():
        takers = (s for s in steps if s.files and s.files.loosened().match(path) is not None)
        by_step.setdefault(next(takers, steps[0]), []).append(path)
    return [Load(step, table, own) for step, own in by_step.items()]


def _prepared(scene: Scene, load: Load) -> TableUndo:
    step = load.step
    # Later steps ask which values the other files have.
    has_values = (
        step.files and step.files.names and len(scene.run.config.feeds[step.feed].steps) > 1
    )
    prefixes = [step.files.prefix] if step.files and has_values else []
    scene.run.ledger.expect(Scope(load.paths, prefixes))
    plan = FilePlan(scene, step, [], is_whole=False, is_wanted=False)
    scene.run.ledger.recall(Scope(load.paths, prefixes))
    try:
        return TableUndo(plan, plan.share_of(load.table), load.paths)
    except Irrecoverable as error:
        hint = "Put that file back, and try again." if error.path else ""
        message = f"Nothing was changed. {load.paths[0]} cannot be taken out of"
        message += f" {load.table}: {error.reason}."
        raise Error(message, hint=hint) from None


def _preview(scene: Scene, loads: Sequence[Load]) -> list[StepResult]:
    """Raises if one of them cannot be undone."""
    found, starts = list(_previews(scene, loads)), list[tuple[Step, Values]]()
    for load in loads if found else ():
        assert load.step.files
        pattern = load.step.files
        starts += (
            (load.step, (pattern.is_matchable and pattern.match(p)) or {}) for p in load.paths
        )
    return found + built_on(scene, starts)


def _previews(scene: Scene, loads: Sequence[Load]) -> Iterator[StepResult]:
    for load in loads:
        with scene.run.warehouse.session():
            undo = _prepared(scene, load)
        table, again = undo.target.table, [helper.path for helper in undo.helpers]
        reason = (
            f"It reads again: {', '.join(again[:3])}{', ...' * (len(again) > 3)}" if again else ""
        )
        if undo.latest:
            yield StepResult(
                feed=load.step.feed,
                step=load.step.name,
                outcome="undone",
                target=str(load.table),
                files=len(undo.latest),
                paths=[record.item for record in undo.latest],
                rows=sum(record.rows for record in undo.loaded),
                reason=reason,
                billed=table.size if table and scene.run.config.environment.project else None,
            )


def _carry_out(run: Run, load: Load) -> None:
    with run.warehouse.session({"feed": load.step.feed, "step": load.step.name}):
        run.start_step()
        scene = Scene(run, Request())
        if (prepared := _prepared(scene, load)).latest:
            scene.roster.note_mending(load.step)
            prepared.carry_out()


def _planned(run: Run, what: Sequence[str]) -> tuple[list[StepResult], list[tuple[Run, Load]]]:
    scene, work = Scene(run, Request()), list[StepResult]()
    todo: list[tuple[Run, Load]] = []
    for target, paths in _files_named(run, what).items():
        own = scene if (loads := _loads_of(scene, target, paths)) else _for_stray(run, target)
        if own:
            loads = loads or _loads_of(own, target, paths)
            work += _preview(own, loads)
            todo += ((own.run, load) for load in loads)
    return work, todo


def undo(run: Run, what: Sequence[str], confirm: Callable[[list[StepResult]], bool]) -> Report:
    if not what:
        raise ConfigError("undo needs the paths of the files.")
    upgrade(run)
    work, todo = run.persist(partial(_planned, run, what))
    price(run, [result for result in work if result.outcome == "pending"])
    if work:
        # Others may work while a person makes up their mind.
        run.pause()
        if not confirm(work):
            return run.report
    for own_run, load in todo:
        own_run.ledger.forget()
        own_run.persist(partial(_carry_out, own_run, load))
    return follow(run, {load.step.feed for own_run, load in todo if own_run is run})


def _for_stray(run: Run, target: str) -> Scene | None:
    """None if its table is gone."""
    name = TableName.parse(target.partition("#")[0], "")
    run.ledger.recall(Scope([memory_item(name)]))
    if not (table := run.table(name)):
        return None
    memory = memory_of(run.ledger, name, table, Mode)
    if (
        table.kind != "TABLE"
        or memory.source
        or memory.has_order_only
        or not find(table.fields, SOURCE_FILE)
    ):
        hint = "Add the load to feeds.yaml, as it was made, and try again."
        raise Error(f"Nothing was changed. No feed says how {name} is written.", hint=hint)
    return Scene(run_for_stray(run, name), Request())
