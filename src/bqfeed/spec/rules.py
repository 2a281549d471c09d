"""Options that are each well formed, but make no sense together."""

import codecs
import datetime as dt
import re
from collections.abc import Callable, Iterator, Mapping

from bqfeed.errors import Error, suggest
from bqfeed.formats import format_of
from bqfeed.headers import key_of
from bqfeed.names import check_path
from bqfeed.patterns import Pattern
from bqfeed.spec.alerting import is_mail_address, parse_expect
from bqfeed.spec.decode import options_of
from bqfeed.spec.models import (
    Environment,
    Export,
    FeedOptions,
    Load,
    StepOptions,
    Trigger,
    Writes,
)
from bqfeed.spec.quantities import check_zone
from bqfeed.spec.resolved import Config, Feed, Step
from bqfeed.sqltext.words import names_in

# The key to point at, what is wrong, and the remedy.
Mistake = tuple[str, str, str]

_KEYED = ("merge", "history")
_MODES_THAT_TAKE = {
    "primary_key": _KEYED,
    "sequence_by": _KEYED,
    "delete_when": _KEYED,
    "ignore_null_updates": _KEYED,
    "envelope": _KEYED,
    "snapshot": _KEYED,
    "on_rewrite": ("append", "replace_partitions", *_KEYED),
    "on_copy": ("append", "replace", "replace_partitions"),
    "files": ("replace", "replace_partitions"),
    "allow_shrink": ("replace", "replace_partitions"),
}
_UNSEEN_BY_EXTERNAL = (
    "checks partition_by cluster_by encoding skip_footer decimal thousands date_format null_values"
    " sheet section member records quote escape widths"
    " max_bad_records path_columns drop hash archive keep"
)


def of_environment(name: str, environment: Environment) -> Iterator[Mistake]:
    if name == "local" and environment.project:
        yield "project", "`local` is never on Google Cloud.", "Give this environment another name."
    for key in ("location", "storage") if environment.project else ():
        if not getattr(environment, key):
            yield key, f'An environment on Google Cloud needs "{key}".', ""
    for key in ("storage", "buckets", "datasets") if not environment.project else ():
        if getattr(environment, key):
            yield key, f'"{key}" is for an environment on Google Cloud.', "Add its `project`."
    addresses = [
        ("storage", environment.storage),
        *(("buckets", a) for a in environment.buckets.values()),
    ]
    for key, address in addresses:
        if address and not re.fullmatch(r"gs://[a-z0-9][\w.-]+(/[^*]*)?", address):
            yield key, f'"{address}" is not a bucket.', "Write gs://bucket or gs://bucket/folder."
    mapped = [("datasets", dataset) for dataset in environment.datasets.values()]
    for key, dataset in [("state_dataset", environment.state_dataset), *mapped]:
        if not re.fullmatch(r"([\w:.-]+\.)?\w+", dataset):
            yield key, f'"{dataset}" is not a dataset.', "Write dataset or project.dataset."
    if environment.project:
        yield from _of_cron("sweep", environment.sweep)
    if environment.memory is not None and environment.memory < 256_000_000:
        yield "memory", "bqfeed needs at least 256MB.", ""


def of_shared_ledger(name: str, environments: Mapping[str, Environment]) -> Iterator[Mistake]:
    """Each would take the other's work for its own, and leave it undone."""

    def ledger(each: Environment) -> str:
        dataset = each.state_dataset
        return dataset if "." in dataset else f"{each.project}.{dataset}"

    def places(each: Environment) -> object:
        return each.storage, each.datasets, each.buckets

    own = environments.get(name)
    if not (own and own.project):
        return
    for other_name, other in environments.items():
        if other.project and places(own) != places(other) and ledger(own) == ledger(other):
            hint = "Give one of them another `state_dataset`, such as bqfeed_state_dev."
            yield "", f"The environments {name} and {other_name} share one ledger.", hint


def of_feed(feed: FeedOptions, config: Config) -> Iterator[Mistake]:
    if not feed.steps:
        yield "steps", "A feed needs at least one step.", ""
    names = [step.name for step in feed.steps if step.name]
    if len(set(names)) < len(names):
        yield "steps", "Two steps of this feed have the same name.", ""
    for address in feed.notify:
        if is_mail_address(address):
            if not config.mailer:
                hint = "Add one under `connections`, with an smtp:// url."
                yield "notify", f"No connection sends mail to {address}.", hint
        elif not re.fullmatch(r"(https?://[^\s/]|\$\{\w+\})\S*", address, re.IGNORECASE):
            hint = "Keep the address in .env, and write notify: ${SLACK_WEBHOOK}."
            yield "notify", "This is no mail address, https:// address or ${SECRET}.", hint
    if feed.expect:
        yield from _of_parsing("expect", parse_expect, feed.expect)
    if feed.batch_window and not any(trigger.file for trigger in feed.trigger):
        yield "batch_window", "batch_window gathers files, so it needs a `file` trigger.", ""


def of_trigger(trigger: Trigger, *, alone: bool) -> Iterator[Mistake]:
    if sum(map(bool, (trigger.schedule, trigger.file, trigger.table))) != 1:
        hint = "To wait for several files or tables, make `trigger` a list."
        yield "", "A trigger takes one of schedule, file and table.", hint
    if trigger.timezone != "UTC" and not trigger.schedule:
        yield "timezone", "timezone belongs with a schedule.", ""
    if trigger.schedule and not alone:
        yield "schedule", "A list of triggers holds files and tables only.", ""
    if trigger.each and not (trigger.table and alone):
        yield "each", "each belongs with one `table` trigger.", ""
    for name in trigger.each:
        if not re.fullmatch(r"[A-Za-z]\w*", name):
            hint = "Write it like each: {day: DATE(ordered_at)}."
            yield "each", f'"{name}" is not the name of a variable.', hint
    if trigger.schedule:
        yield from _of_cron("schedule", trigger.schedule)
        yield from _of_parsing("timezone", check_zone, trigger.timezone)


def _of_cron(key: str, cron: str) -> Iterator[Mistake]:
    from cronsim import CronSim, CronSimError

    hint = 'Give minute, hour, day, month and weekday: "0 6 * * *" is 06:00 every day.'
    # Cloud Scheduler has neither seconds nor L, W and #.
    if len(cron.split()) != 5 or re.search(r"#|\b\d*LW?\b", cron.upper()):
        yield key, f'"{cron}" is not five-field cron.', hint
    else:
        try:
            CronSim(cron, dt.datetime.now(dt.UTC))
        except CronSimError as error:
            yield key, f'"{cron}" is not a schedule: {error}.', hint


def _of_parsing(key: str, parse: Callable[[str], object], text: str) -> Iterator[Mistake]:
    try:
        parse(text)
    except Error as error:
        yield key, error.message, error.hint


def of_step(step: StepOptions) -> Iterator[Mistake]:
    options = options_of(type(step))
    if "query_file" in options:
        sources = [key for key in ("from", "query", "query_file") if key in options]
        if sum(bool(getattr(step, options[key].name)) for key in sources) != 1:
            yield "", f"{step.kind} takes exactly one of {', '.join(sources)}.", ""
    if getattr(step, "delimiter", "") in ('"', "\r", "\n"):
        yield "delimiter", "A quote or a line break cannot separate fields.", ""
    if isinstance(step, Writes):
        yield from _of_writes(step)
    if isinstance(step, Load):
        yield from _of_load(step)
    if isinstance(step, Export):
        yield from _of_export(step)


def _of_writes(step: Writes) -> Iterator[Mistake]:
    mode = step.write_mode
    if not step.table:
        defaults = Writes(name=step.name, maximum_bytes_billed=step.maximum_bytes_billed)
        given = [key for key in options_of(Writes) if getattr(step, key) != getattr(defaults, key)]
        if given or step.kind != "sql":
            yield "", f'{step.kind} needs "table".', ""
        return
    for key, modes in _MODES_THAT_TAKE.items():
        if (
            getattr(step, key, None)
            and mode not in modes
            and not (step.snapshot and "replace" in modes)
        ):
            yield key, f"{key} does nothing in mode {mode}.", f"It is for {' and '.join(modes)}."
    if mode in _KEYED and not step.primary_key:
        yield "mode", f"mode {mode} needs primary_key.", "Name the columns that identify a row."
    if mode == "history" and not (
        step.sequence_by or step.snapshot or getattr(step, "envelope", None)
    ):
        hint = "Its values become valid_from and valid_to."
        yield "mode", "mode history needs sequence_by.", hint
    for key in ("delete_when", "ignore_null_updates", "envelope"):
        if step.snapshot and getattr(step, key, None):
            yield key, f"A snapshot is the whole table at one time, so it takes no {key}.", ""
    if step.keep is not None and not (step.partition_by and step.keep):
        yield "keep", "keep needs partition_by, and a time longer than nothing.", ""
    if mode == "replace_partitions" and not step.partition_by:
        yield "mode", "mode replace_partitions needs partition_by.", ""
    if mode == "external" and not isinstance(step, Load):
        yield "mode", "Only load has mode external.", ""
    if len(step.cluster_by) > 4:
        yield "cluster_by", "BigQuery clusters on at most four columns.", ""


def _of_encoding(encoding: str) -> Iterator[Mistake]:
    try:
        "".encode(codecs.lookup(encoding or "utf-8").name)
    except LookupError:
        hint = "Common ones are utf-8, utf-16, windows-1252 and shift_jis."
        yield "encoding", f'There is no encoding "{encoding}".', hint


def _of_load(step: Load) -> Iterator[Mistake]:
    yield from _of_encoding(step.encoding)
    marks = [mark for mark in (step.delimiter, step.quote, step.escape) if mark]
    if len(set(marks)) < len(marks) or {step.quote, step.escape} & {*" \r\n"} or step.escape == '"':
        key = "escape" if step.escape else "quote"
        hint = "A doubled quote needs no `escape`."
        yield key, "delimiter, quote and escape must differ, and be no line break.", hint
    if step.widths and (step.delimiter or step.quote or step.escape):
        yield "widths", "Text that is cut by widths has no delimiter, quote or escape.", ""
    if step.decimal and step.decimal == step.thousands:
        yield "thousands", "thousands and decimal must differ.", ""
    for format in step.date_format:
        directives = set(re.findall("%(.?)", format))
        if directives - set("YymdbBHIMSpzj") or not directives & set("Yy"):
            hint = "Build it from %Y or %y, and %m %d %b %B %j %H %I %M %S %p %z."
            yield "date_format", f'"{format}" is not a date format.', hint
    used = (*step.primary_key, *step.sequence_by, *step.cluster_by, *step.hash, step.partition_by)
    for name in {*map(key_of, step.drop)} & ({*map(key_of, used)} | names_in(step.delete_when)):
        yield "drop", f'The step needs "{name}", so it cannot be dropped.', "A key can be hashed."
    for name in {*map(key_of, step.hash)} & {*map(key_of, (*step.sequence_by, step.partition_by))}:
        yield "hash", f'The hash of "{name}" would have no order.', ""
    for name in (name for name in step.hash if "." in name):
        hint = "Drop a member of a struct; or, for a column, write _ for the dot."
        yield "hash", f'Only a whole column can be hashed, and not "{name}".', hint
    if step.envelope and (step.sequence_by or step.delete_when):
        yield "envelope", "An envelope knows its own order and deletes.", "Give only primary_key."
    for key in _UNSEEN_BY_EXTERNAL.split() if step.mode == "external" else ():
        if getattr(step, key):
            yield key, f"An external table reads files as they are, so it takes no {key}.", ""


def of_load_in_feed(step: Step, feed: Feed, known: list[str]) -> Iterator[Mistake]:
    options = step.options
    assert isinstance(options, Load)
    for name in options.path_columns:
        if name not in known:
            yield "path_columns", f"There is no variable {{{name}}} here.", suggest(name, known)
    if options.archive:
        yield from _of_parsing("archive", _check_folder, options.archive)
    fetch = next((s.options for s in feed.steps if s.fetches and s.path is step.files), None)
    if getattr(fetch, "cursor", "") and (options.snapshot or "replace" in options.write_mode):
        hint = "Use mode append, merge or history, with no `snapshot`; or remove `cursor`."
        yield "mode", "A fetch with a cursor lands only the new rows, which replace nothing.", hint
    several = step.files and step.files.has_wildcard
    after_marker = feed.files and not step.takes_trigger
    if options.mode == "replace" and several and not options.files and not after_marker:
        hint = "Add `files: all` to load them together, or `files: latest` for the greatest path."
        message = f"{step.files} can match several files, and each would replace the table."
        yield "mode", message, hint


def _check_folder(text: str) -> None:
    if not Pattern.parse(check_path(text.rstrip("/"))).is_literal:
        raise Error(
            "archive is a folder, with no variable or *.", hint="Files keep their names there."
        )


def _of_export(step: Export) -> Iterator[Mistake]:
    try:
        format = format_of(step.to, step.delimiter)
        sharded = Pattern.parse(step.to).has_wildcard
    except Error as error:
        yield "to", error.message, error.hint
        return
    for key in ("delimiter", "encoding", "bom"):
        if getattr(step, key) and format.name != "csv":
            yield key, f"Only a CSV file has a {key}.", ""
    if mistakes := list(_of_encoding(step.encoding)):
        yield from mistakes
    elif step.bom and not codecs.lookup(step.encoding or "utf-8").name.startswith("utf"):
        yield "bom", f"{step.encoding} has no byte order mark.", ""
    if "*" in step.to.rpartition("/")[0]:
        yield "to", "The * stands for a shard's number, in the file's own name.", ""
    if sharded and format.name == "xlsx":
        yield "to", "A workbook is one file, so its name takes no *.", ""
    if step.max_file_size is not None and not sharded:
        yield "max_file_size", "max_file_size needs a * in `to`, for the shards' numbers.", ""


def clock_warning(step: Step, feed: Feed) -> str:
    dates = [v.name for table in feed.tables for v in table.variables if v.format]
    variable = f"@{dates[0]}" if dates else "a variable of the trigger, such as {day:%Y%m%d},"
    message = "This query reads the clock, so a table that arrives late gives another day's report."
    hint = f"Use {variable} in place of CURRENT_DATE and its like."
    return str(Error(message, location=step.location, hint=hint))
