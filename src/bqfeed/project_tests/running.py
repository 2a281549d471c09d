"""Runs one test, once for each way of delivering its files."""

import random
import tempfile
from pathlib import Path

from msgspec import Struct

from bqfeed.errors import Error
from bqfeed.project_tests.cases import FOLDER, Case, Delivery
from bqfeed.project_tests.deliveries import DELIVERIES
from bqfeed.project_tests.expectations import Comparison, Difference
from bqfeed.project_tests.scratch import Scratch
from bqfeed.spec.resolved import Config


class CaseResult(Struct):
    test: str
    passed: list[Delivery] = []
    # The delivery that it failed under, and the order of the files if they came one by one.
    failed: Delivery | None = None
    order: list[str] = []
    differences: list[Difference] = []
    updated: list[str] = []


def run_case(config: Config, case: Case, *, update: bool = False, seed: int = 0) -> CaseResult:
    """It stops at the first delivery that fails. With `update`, the first sets what is expected."""
    verdict = CaseResult(case.name)
    for delivery in dict.fromkeys(("together", *case.settings.deliveries)):
        with tempfile.TemporaryDirectory(prefix="bqfeed-test-") as folder:
            scratch = Scratch(config, case, Path(folder))
            # One session, so that the warehouse is opened once and not for every run.
            with scratch.project.warehouse.session():
                try:
                    scratch.prepare()
                except Error as error:
                    verdict.differences = [Difference("given.sql", str(error).split("\n"))]
                    verdict.failed = delivery
                    break
                order = DELIVERIES[delivery](scratch, random.Random(seed))
                comparison = Comparison(scratch)
                if update and delivery == "together" and not comparison.failures:
                    written = comparison.write_expected()
                    verdict.updated = [f"{FOLDER}/{case.name}/expected/{path}" for path in written]
                verdict.differences = list(comparison.differences())
        if verdict.differences:
            verdict.failed, verdict.order = delivery, order
            break
        verdict.passed.append(delivery)
    return verdict
