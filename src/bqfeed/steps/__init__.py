"""One class for each kind of step, in a module of its name. They carry out plans."""

from importlib import import_module

from bqfeed.spec.resolved import Step
from bqfeed.steps.kind import Kind


def kind_of(step: Step) -> type[Kind]:
    # Imported only when they are needed, since their libraries are slow to load.
    kind: type[Kind] = import_module(f"bqfeed.steps.{step.options.kind}").KIND
    return kind
