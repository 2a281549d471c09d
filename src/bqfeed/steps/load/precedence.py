"""Where the later name wins: whether that can be what is meant."""

import datetime as dt
from pathlib import PurePosixPath

from bqfeed.names import match_path
from bqfeed.pending.arrivals import Arrival
from bqfeed.pending.files import FilePlan
from bqfeed.pending.shares import Share
from bqfeed.ranks import day_in, differ_by_number, has_digit, text_in
from bqfeed.remedies import adding, running
from bqfeed.steps.load.doubts import Doubt, answer_to
from bqfeed.writing.sources import Origin

_FURTHEST_AHEAD = dt.timedelta(days=366)
# A file that is this far behind a deleted one may as well show that one's year to be wrong.
_FURTHEST_BEHIND = dt.timedelta(days=300)


class Precedence:
    def __init__(self, plan: FilePlan, share: Share) -> None:
        self._plan, self._share, self._today = plan, share, plan.run.now.date()

    def check_date(self, arrival: Arrival) -> None:
        """A mistyped year would beat every file to come."""
        day, path = day_in(arrival.rank), arrival.path
        if day and day > self._today + _FURTHEST_AHEAD and self._answer(arrival, "date") != "redo":
            raise Doubt(
                "date",
                f"Its name says {day}, which is over a year ahead. No later file could replace it.",
                path,
                ["Correct its name.", running("If the date is right", "redo", path)],
            )

    def check_source(self, arrival: Arrival, other: Origin) -> None:
        """In a replace, one shop's file is no later version of another's."""
        names = text_in(arrival.delivery), text_in(other.rank)
        is_named = arrival.delivery != arrival.rank and all(names) and names[0] != names[1]
        if is_named and not has_digit("".join(names)) and self._answer(arrival, "source") != "redo":
            message = f"It is for {names[0]}, and {self._share.name} holds only that or {names[1]}."
            remedies = [
                adding("To keep the files of both", files="all"),
                adding("To keep only the greatest path", files="latest"),
            ]
            if not self._plan.step.takes_trigger:
                remedies = [running(f"To let it replace {names[1]}", "redo", arrival.path)]
            advice = "For a table each, put the variable into the table's name."
            raise Doubt("source", message, arrival.path, [advice, *remedies])

    def gives_way(self, rival: Origin, arrival: Arrival) -> bool:
        """Whether a greater rank is not to count against this new file. Raises if unclear."""
        if answer := self._answer(arrival, "order"):
            return answer == "redo"
        theirs, ours = day_in(rival.rank), day_in(arrival.delivery)
        is_gone = self._is_gone(rival.path)
        if theirs and theirs > self._today + _FURTHEST_AHEAD:
            is_void, is_unclear = is_gone, True
        elif theirs and ours and (theirs > ours or differ_by_number(rival.rank, arrival.delivery)):
            is_odd = theirs - ours > _FURTHEST_BEHIND or theirs > self._today + dt.timedelta(days=1)
            is_void, is_unclear = False, is_gone and is_odd
        elif differ_by_number(rival.rank, arrival.delivery):
            is_void, is_unclear = False, is_gone
        else:
            # As a browser or a file manager names a second download: prices (1).csv.
            stem = str(PurePosixPath(rival.path or "/none").with_suffix(""))
            is_void = is_gone
            is_unclear = self._plan.role.mode.overwrites or arrival.path.startswith(stem)
        if is_unclear and not is_void:
            name, path = rival.path or "an earlier file", arrival.path
            raise Doubt(
                "order",
                f"It came after {name}, whose name sorts later, so its rows would be passed over.",
                path,
                [
                    running("If it is the newer", "redo", path),
                    running("If it is late", "retry", path),
                ],
                rests_on=rival.path,
            )
        return is_void

    def _is_gone(self, path: str) -> bool:
        """Or no step takes it any more."""
        patterns = (step.files for step in self._plan.scene.lineage.rivals(self._plan.step))
        is_taken = any(match_path(p.loosened(), path) is not None for p in patterns if p)
        return bool(path) and not (is_taken and self._plan.run.store.stat(path))

    def _answer(self, arrival: Arrival, kind: str) -> str:
        return answer_to(kind, arrival, self._share, self._plan.scene.request)
