"""`bqfeed doctor`: what would stop a deployment, and what only a real project can prove."""

from collections.abc import Iterator

from bqfeed.doctor.findings import Diagnosis
from bqfeed.project import Project
from bqfeed.reach import try_connections


def examine(project: Project, *, deep: bool = False) -> Iterator[Diagnosis]:
    for connection, location, error, is_tried in try_connections(project.config):
        subject = f"The connection {connection} works from here"
        subject += f" ({location})" if location else ""
        if error:
            yield Diagnosis(
                subject, "problem" if is_tried else "unknown", error.message, error.hint
            )
        else:
            yield Diagnosis(subject, "ok")
    if project.config.environment.project:
        # Only now, since these need Google's libraries.
        from bqfeed.doctor.preflight import Preflight
        from bqfeed.doctor.trials import Trials

        yield from Preflight(project).diagnoses()
        if deep:
            yield from Trials(project.config.environment).diagnoses()
