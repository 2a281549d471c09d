"""What a command will set off: the work that is built on a step's, down to the last report."""

from collections.abc import Iterable, Iterator

from bqfeed.patterns import Values
from bqfeed.pending.scene import Scene
from bqfeed.pending.work import spelled
from bqfeed.report import StepResult
from bqfeed.spec.resolved import Step


def built_on(scene: Scene, work: Iterable[tuple[Step, Values]]) -> list[StepResult]:
    """In the order of the feeds. A variable stays in a name where its values are not known yet."""
    reached: dict[Step, dict[object, Values]] = {}
    for step, values in work:
        reached.setdefault(step, {})[tuple(values.items())] = values
    given = {(step, key) for step, own in reached.items() for key in own}
    found: list[StepResult] = []
    for step in (step for feed in scene.lineage.order for step in feed.steps):
        for values in list(_inherited(scene, step, reached)):
            if (key := tuple(values.items())) not in reached.setdefault(step, {}):
                reached[step][key] = values
        own = reached.get(step, {})
        found += (_result(scene, step, own[key]) for key in own if (step, key) not in given)
    return found


def _inherited(
    scene: Scene, step: Step, reached: dict[Step, dict[object, Values]]
) -> Iterator[Values]:
    role, feed = scene.roles[step], scene.run.config.feeds[step.feed]
    for source in role.sources:
        for values in reached.get(source, {}).values():
            yield {name: values[name] for name in role.uses if name in values}
    is_triggered = any(reached.get(other) for other in scene.lineage.triggers[feed.name])
    follows = (feed.is_watching or role.is_current) and any(map(reached.get, role.lookups))
    if (is_triggered or follows) and not step.files:
        yield {}


def _result(scene: Scene, step: Step, values: Values) -> StepResult:
    is_known = {*scene.roles[step].uses} <= values.keys()
    target = step.destination.bind(values) if step.destination else ""
    if step.table and step.table.names <= values.keys():
        target = str(scene.run.table_name(step.table, values))
    return StepResult(
        feed=step.feed,
        step=step.name,
        outcome="pending",
        target=str(target),
        values=spelled(values),
        parameters=values,
        reason="It is built on that" + ("." if is_known else ", for each value whose rows change."),
    )
