"""Every edit ends here: shown as a change of feeds.yaml, with what follows from it, and saved."""

from dataclasses import dataclass

from flask import Blueprint, redirect, render_template, url_for
from flask.typing import ResponseReturnValue

from bqfeed.check import Check
from bqfeed.console.guard import editors_only
from bqfeed.console.view import current_view
from bqfeed.editing.proposals import Proposal
from bqfeed.editing.trials import Reading, Trial
from bqfeed.project import Project

routes = Blueprint("changes", __name__)
routes.before_request(editors_only)


@dataclass
class Change:
    proposal: Proposal
    # The page that it came from.
    origin: str
    # How a file would be read afterwards. The trial also keeps a dropped file until it lands.
    trial: Trial | None = None
    reading: Reading | None = None


def review(
    proposal: Proposal, origin: str, trial: Trial | None = None, reading: Reading | None = None
) -> ResponseReturnValue:
    view = current_view()
    proposal.check(view.project)
    return redirect(
        url_for("changes.show", id=view.keep(Change(proposal, origin, trial, reading))), 303
    )


@routes.get("/changes/<id>")
def show(id: str) -> str:
    view = current_view()
    change = view.kept(id, Change)

    def look(project: Project) -> tuple[Check, Check]:
        edited = project.edited(change.proposal.after)
        return project.check(connections=False), edited.check(connections=False)

    before, after = view.ask(id, look)
    outcome = None
    if (trial := change.trial) and (reading := change.reading):
        outcome = view.ask((id, "rows"), lambda _: trial.read(reading))
    known = [work for feed in before.feeds for work in (*feed.pending, *feed.outdated)]
    plan = [w for feed in after.feeds for w in (*feed.pending, *feed.outdated) if w not in known]
    return render_template(
        "change.html",
        change=change,
        plan=plan,
        mistakes=[problem for problem in after.problems if problem not in before.problems],
        outcome=outcome,
    )


@routes.post("/changes/<id>")
def save(id: str) -> ResponseReturnValue:
    view = current_view()
    proposal = view.kept(id, Change).proposal
    view.daemon.edit(proposal.carry_out)
    if not proposal.feed:
        return redirect(url_for("setup.start", did="saved"), 303)
    # The daemon takes up only the feeds that have a trigger.
    if not view.feed(feed := proposal.feed).options.trigger:
        view.daemon.request(feed, lambda project: project.retry(feed))
    return redirect(url_for("feeds.feed", name=proposal.feed, did="saved"), 303)
