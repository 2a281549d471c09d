"""Tables that a step reads beside those of its own value, such as a list of products.

New rows in one leave the results of earlier values as they were. A correction does not.
"""

from typing import NamedTuple

from bqfeed.pending.scene import Scene
from bqfeed.spec.resolved import Step


class Mend(NamedTuple):
    """The times of the latest corrections that have reached a table: by a command, and an edit."""

    asked: int
    edited: int


def mends_of(scene: Scene, step: Step) -> dict[str, Mend]:
    """By the key of each lookup that has been corrected."""
    roles, found = scene.roles, dict[str, Mend]()
    role = roles[step]
    if not scene.run.config.feeds[step.feed].is_watching:  # a slot describes its moment
        return found
    triggers = scene.lineage.triggers[step.feed]
    others = (
        s for s in role.sources if not {*roles[s].uses} & {*role.uses} and not s.takes_trigger
    )
    for lookup in (*others, *(s for s in role.lookups if s not in triggers)):
        if lookup.path or (lookup.table and not lookup.table.is_literal):
            continue
        members = {each: scene.roster[each].facts for each in _with_ancestors(scene, lookup)}
        asked = [member.mended_at for member in members.values()]
        # Any other step's edit reaches its table only through `redo`.
        edited = [member.edited_at for each, member in members.items() if roles[each].overwrites]
        for key, head in scene.heads([lookup]).items():
            old = found.get(key, Mend(0, 0))
            mend = Mend(
                max([old.asked, *(at for at in asked if at <= head.commit)]),
                max([old.edited, *(at for at in edited if at <= head.commit)]),
            )
            found |= {key: mend} if any(mend) else {}
    return found


def corrected_at(scene: Scene, step: Step) -> int:
    """When a command or an edit last changed a step that this one is built on."""
    members = (scene.roster[each].facts for each in _with_ancestors(scene, step)[1:])
    return max((max(member.mended_at, member.edited_at) for member in members), default=0)


def _with_ancestors(scene: Scene, step: Step) -> list[Step]:
    steps = [step]
    for each in steps:
        role = scene.roles[each]
        steps += (earlier for earlier in (*role.sources, *role.lookups) if earlier not in steps)
    return steps
