"""One class for each write mode. Nothing else asks which mode it has."""

from bqfeed.spec.models import Load, Writes
from bqfeed.writing.modes.change_log import History, PatchingMerge
from bqfeed.writing.modes.merge import Merge
from bqfeed.writing.modes.mode import Mode
from bqfeed.writing.modes.partitions import ReplacePartitions
from bqfeed.writing.modes.snapshots import SnapshotHistory, SnapshotMerge
from bqfeed.writing.modes.whole import Append, External, Replace

__all__ = ["Mode", "mode_of"]

_MODES: dict[str, type[Mode]] = {
    "append": Append,
    "replace": Replace,
    "replace_partitions": ReplacePartitions,
    "merge": Merge,
    "history": History,
    "external": External,
}


def mode_of(options: object) -> type[Mode]:
    assert isinstance(options, Writes)
    mode = _MODES[options.write_mode]
    if options.snapshot:
        return SnapshotMerge if mode is Merge else SnapshotHistory
    patches = options.ignore_null_updates or (isinstance(options, Load) and options.envelope)
    return PatchingMerge if mode is Merge and patches else mode
