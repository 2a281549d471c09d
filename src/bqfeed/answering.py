"""A whole run: the work, and then its costs and its alerts."""

from bqfeed.alerts import send_alerts
from bqfeed.costs import save_costs
from bqfeed.report import Report
from bqfeed.run import Request, Run
from bqfeed.runner import Runner


def answer(run: Run, request: Request) -> Report:
    report = Runner(run, request).answer()
    save_costs(run.store, report)
    send_alerts(run, request.feeds, is_unattended=request.is_unattended)
    return report
