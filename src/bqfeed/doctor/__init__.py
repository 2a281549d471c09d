"""`bqfeed doctor`: what would stop a deployment, and what only a real project can prove."""

from collections.abc import Iterator

from bqfeed.doctor.findings import Diagnosis
from bqfeed.doctor.preflight import Preflight
from bqfeed.doctor.trials import Trials
from bqfeed.project import Project


def examine(project: Project, *, deep: bool = False) -> Iterator[Diagnosis]:
    yield from Preflight(project).diagnoses()
    if deep:
        yield from Trials(project.config.environment).diagnoses()
