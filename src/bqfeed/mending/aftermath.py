"""What `undo` and `erase` share: a step for every table, and the work that follows."""

from bqfeed.answering import answer
from bqfeed.pending.lineage import Lineage
from bqfeed.quick_load import alone_in
from bqfeed.report import Report
from bqfeed.run import Request, Run
from bqfeed.runner import Runner
from bqfeed.schema import TableName
from bqfeed.spec import read_config


def run_for_stray(run: Run, table: TableName) -> Run:
    """For a table that no step writes, such as one of `bqfeed load`: as if one appended to it."""
    feed = {"trigger": {"file": "**"}, "steps": [{"load": {"table": str(table)}}]}
    config = read_config(run.config.folder, run.config.env, alone_in(run.config, feed))
    config.is_ad_hoc = True
    stray = Run(config, run.store, run.warehouse, run.observer, run.now)
    stray.id, stray.report, stray.written = run.id, run.report, run.written
    return stray


def upgrade(run: Run) -> None:
    """Before a record is added that an earlier bqfeed could not read."""
    run.persist(lambda: Runner(run, Request()).upgrade())


def follow(run: Run, feeds: set[str]) -> Report:
    """Do the work that is built on what these feeds' tables have lost."""
    run.ledger.forget()
    own, upstream = [run.config.feeds[name] for name in feeds], Lineage(run).upstream
    # Those that they set off too, in case an earlier try was cut short.
    later = (f for f in run.config.feeds.values() if f.is_watching and feeds & {*upstream[f.name]})
    names = frozenset(feed.name for feed in (*own, *later) if feed.options.trigger)
    is_thorough = any(feed.schedule for feed in own)
    return answer(run, Request(feeds=names, is_thorough=is_thorough, is_mending=True))
