"""A file that is sound, and is held because it reads two ways."""

from bqfeed.errors import DataError
from bqfeed.pending.arrivals import Arrival
from bqfeed.pending.shares import Share
from bqfeed.remedies import Hint
from bqfeed.run import Request


class Doubt(DataError):
    def __init__(self, kind: str, message: str, path: str, hint: Hint, rests_on: str = "") -> None:
        """It is judged again when the file `rests_on` comes or goes."""
        super().__init__(message, path=path, hint=hint)
        self.kind, self.rests_on = kind, rests_on


def answer_to(kind: str, arrival: Arrival, share: Share, request: Request) -> str:
    """The command, redo or retry, that has named a file which is held for this kind of doubt."""
    last, id = share.latest(arrival.path), (share.target, arrival.path)
    if not last or (last.facts.doubt, last.facts.digest) != (kind, arrival.digest):
        return ""
    return "redo" if id in request.redone else "retry" if id in request.retried else ""
