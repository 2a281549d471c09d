"""When files are loaded again, whether their table starts afresh, and whether it safely can."""

from bqfeed.errors import Error
from bqfeed.ledger.records import LoadedFile
from bqfeed.pending.arrivals import Arrival
from bqfeed.pending.files import FilePlan
from bqfeed.pending.layouts import WITHOUT_REBUILDING
from bqfeed.pending.shares import Share
from bqfeed.schema import MANAGED
from bqfeed.spec.models import Load


def is_rebuilt(plan: FilePlan, share: Share, due: list[Arrival]) -> bool:
    """Raises if the table can only be put right from all of its files, and they cannot do it."""
    mode, redone = plan.role.mode, plan.scene.request.redone
    loaded = [(arrival, record) for arrival in due if (record := share.loaded(arrival.path))]
    if mode.overwrites:
        return any(share.is_edited(record) for _, record in loaded)
    edited = [
        record
        for arrival, record in loaded
        if (share.target, arrival.path) in redone and share.is_edited(record)
    ]
    # Appended rows can be found and swapped file by file. Rows that were merged away cannot.
    if not edited or mode.reads_in_place:
        return False
    obstacle = _obstacle(plan, share)
    if obstacle and not (mode.accumulates and all(record.facts.label for record in edited)):
        message = f"{share.name} cannot be rebuilt from its files: {obstacle}"
        raise Error(message, hint=WITHOUT_REBUILDING)
    is_whole = len(edited) == sum(bool(share.loaded(a.path)) for a in share.arrivals)
    return not obstacle and (is_whole or not mode.accumulates)


def _obstacle(plan: FilePlan, share: Share) -> str:
    run, table = plan.run, plan.run.table(share.name)
    if (
        table is None
        or not (MANAGED in table.labels or share.memory.remade_as)
        or share.memory.found_at
    ):
        return "it had rows of its own."
    if len(plan.scene.lineage.writers(plan.scene.lineage.writes[plan.step])) > 1:
        return "another step writes it too."
    run.ledger.recall_about(share.target)
    present = {arrival.path: arrival for arrival in share.arrivals}
    options = plan.step.options
    rewrites_correct = isinstance(options, Load) and options.on_rewrite == "replace"
    for path in sorted(record.item for record in run.ledger.about(LoadedFile, share.target)):
        if not (loaded := share.loaded(path)):
            continue
        if path not in present:
            return f"{path} is gone, or the step no longer takes it."
        is_added_to = loaded.facts.label.removeprefix(f"{path}#").isdigit()
        if is_added_to or (loaded.facts.digest != present[path].digest and not rewrites_correct):
            return f"{path} has been written over since it was loaded."
    return ""
