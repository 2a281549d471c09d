"""The slots of a schedule."""

import datetime as dt
from collections.abc import Iterator

from bqfeed.pending.causes import Cause
from bqfeed.spec.quantities import zone_named
from bqfeed.spec.resolved import Feed

_TICK = dt.timedelta(seconds=1)


def slots_from(
    feed: Feed, moment: dt.datetime, *, backwards: bool = False
) -> Iterator[dt.datetime]:
    """The slots after a moment, or those up to it, in UTC."""
    from cronsim import CronSim

    start = (moment + _TICK if backwards else moment).replace(microsecond=0)
    slots = CronSim(
        feed.schedule or "0 0 * * *",
        start.astimezone(zone_named(feed.timezone)),
        reverse=backwards,
    )
    in_utc = (slot.astimezone(dt.UTC) for slot in slots)
    # In the hour that the clocks repeat, the walk can start on the wrong side of the moment.
    return (slot for slot in in_utc if (slot <= moment if backwards else slot > moment))


def cause_of(slot: dt.datetime, zone: str) -> Cause:
    local = slot.astimezone(zone_named(zone))
    return Cause({"run_date": local.date(), "run_time": local}, f"slot:{slot.isoformat()}")


def slot_of(item: str) -> dt.datetime:
    return dt.datetime.fromisoformat(item.removeprefix("slot:"))
