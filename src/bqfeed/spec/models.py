"""What feeds.yaml may hold. The reference page and the JSON Schema are made from these classes."""

import datetime as dt
from typing import Annotated, Any, ClassVar, Literal

from msgspec import Meta, field

from bqfeed.connections.options import ConnectionOptions, Pages
from bqfeed.options import Model, Names, doc
from bqfeed.recipes.transform import Transform
from bqfeed.spec import Mode


class Size(int):
    """A number of bytes, written as 500MB, 2GiB or the like."""


Scalar = str | int | float | bool | dt.date
Billed = Annotated[Size | None, doc("A query that BigQuery would bill more for fails instead.")]
From = Annotated[str, doc("The table to read.")]
Query = Annotated[str, doc("The query, in GoogleSQL. Variables reach it as `@name`.")]
QueryFile = Annotated[str, doc("A file in the project that holds the query.")]


class Checks(Model, frozen=True, kw_only=True):
    """Tests of the rows, made before anything is published."""

    not_null: Annotated[Names, doc("Columns that must have a value in every row.")] = ()
    unique: Annotated[Names, doc("Columns whose values, taken together, may not repeat.")] = ()
    accepted_values: Annotated[
        dict[str, Names], doc("For each column, the values that it may hold besides NULL.")
    ] = {}
    min_rows: Annotated[int, doc("The fewest rows that may be written.", ge=0)] = 0
    holds: Annotated[Names, doc("Conditions that must be true of every row.")] = ()


class StepOptions(Model, frozen=True, kw_only=True):
    kind: ClassVar[str]

    name: Annotated[str, doc("What results and messages call the step.")] = ""


Timeout = Annotated[dt.timedelta, doc("How long the server may stay silent.")]


class Fetch(StepOptions, frozen=True, kw_only=True):
    """Brings something from outside into files: a download, remote files, records or rows."""

    kind = "fetch"

    connection: Annotated[str, doc("One of `connections`. A web address needs none.")] = ""
    url: Annotated[str, doc("A web address. It may hold variables and `${SECRET}`.")] = ""
    path: Annotated[str, doc("A pattern on SFTP or S3, or what follows an API's `url`.")] = ""
    table: Annotated[str, doc("A database's `table` or `schema.table`.")] = ""
    query: Annotated[str, doc("A query in the database's own SQL. Variables are `{name}`.")] = ""
    to: Annotated[str, doc("A folder, ending in `/`. For a download, the file's own path.")]
    headers: Annotated[dict[str, str], doc("Request headers. They may hold `${SECRET}`.")] = {}
    params: Annotated[
        dict[str, str], doc("The request's parameters. They may hold variables.")
    ] = {}
    method: Annotated[Literal["GET", "POST"], doc("The request's method.")] = "GET"
    body: Annotated[Any, doc("For POST: a mapping, which is sent as JSON, or text.")] = None
    records: Annotated[str, doc("Where each page has its list, such as `result.items`.")] = ""
    pages: Annotated[Pages | None, doc("How to ask for the next page.")] = None
    cursor: Annotated[str, doc("A field or column that grows. Only rows that are new land.")] = ""
    start: Annotated[str, doc("The cursor's least value.")] = ""
    lookback: Annotated[
        dt.timedelta | None, doc("How much is read again, for rows that were committed late.")
    ] = None
    settle: Annotated[dt.timedelta, doc("How long a file on SFTP must have been left alone.")] = (
        dt.timedelta(seconds=2)
    )
    timeout: Timeout = dt.timedelta(seconds=60)


class Send(StepOptions, frozen=True, kw_only=True):
    """Takes files outside, by SFTP, S3 or mail."""

    kind = "send"

    connection: Annotated[str, doc("One of `connections`.")]
    source: Annotated[
        str, doc("A path pattern. The default is the previous `export`, or the trigger's files.")
    ] = field(default="", name="from")
    to: Annotated[Names, doc("A folder there, or mail addresses.")]
    subject: Annotated[str, doc("The mail's subject. The default is the file's name.")] = ""
    text: Annotated[str, doc("The mail's text.")] = ""
    timeout: Timeout = dt.timedelta(seconds=60)


class Checked(StepOptions, frozen=True, kw_only=True):
    checks: Annotated[Checks | None, doc("Tests that the rows must pass.")] = None
    maximum_bytes_billed: Billed = None


class Writes(Checked, frozen=True, kw_only=True):
    """The keys of every step that writes a table."""

    table: Annotated[str, doc("`table`, `dataset.table` or `project.dataset.table`.")] = ""
    mode: Annotated[
        Mode | None,
        doc("How rows are written. The default is `append` for `load`, else `replace`."),
    ] = None
    columns: Annotated[dict[str, str], doc("Types for some or all columns.")] = {}
    schema_file: Annotated[str, doc("A file in the project with BigQuery's schema JSON.")] = ""
    partition_by: Annotated[
        str, doc("A date or time column, or `DATE_TRUNC(column, MONTH)` and the like.")
    ] = ""
    cluster_by: Annotated[Names, doc("Up to four columns.")] = ()
    primary_key: Annotated[Names, doc("The columns that identify a row.")] = ()
    sequence_by: Annotated[
        Names, doc("The columns that order a key's changes. Ties go to the later path, then line.")
    ] = ()
    delete_when: Annotated[str, doc("A condition that marks a change as a delete.")] = ""
    ignore_null_updates: Annotated[bool, doc("NULL in a change means unchanged.")] = False
    on_schema_change: Annotated[
        Literal["add_columns", "fail", "ignore"], doc("What a new column or a wider number does.")
    ] = "add_columns"
    on_rewrite: Annotated[
        Literal["replace", "append"] | None,
        doc("Whether a rewritten file or repeated query replaces its earlier rows or adds more."),
    ] = None
    snapshot: Annotated[
        bool, doc("Each delivery is the whole table, so a key that it lacks is deleted.")
    ] = False
    keep: Annotated[dt.timedelta | None, doc("How long a partition is kept, such as `400d`.")] = (
        None
    )

    @property
    def write_mode(self) -> Mode:
        return self.mode or "replace"

    @property
    def is_keyed(self) -> bool:
        return bool(self.primary_key)


class Load(Writes, frozen=True, kw_only=True):
    """Reads files into a table."""

    kind = "load"

    source: Annotated[
        str, doc("A path pattern. The default is the previous `fetch`, or the trigger's files.")
    ] = field(default="", name="from")
    files: Annotated[
        Literal["all", "latest"] | None,
        doc("Whether all matching files make one delivery, or only the greatest path counts."),
    ] = None
    allow_shrink: Annotated[
        bool, doc("Lets a file replace a table or a partition with fewer than half of its rows.")
    ] = False
    on_copy: Annotated[
        Literal["skip", "load"] | None,
        doc(
            "What becomes of a file with the bytes and variables of another. Otherwise it is held."
        ),
    ] = None
    format: Annotated[
        Literal["csv", "tsv", "json", "jsonl", "parquet", "avro", "xlsx", "xls", "ods"] | None,
        doc("The default follows the file's first bytes, then its extension."),
    ] = None
    encoding: Annotated[str, doc("Such as `windows-1252`. The default is UTF-8.")] = ""
    delimiter: Annotated[str, doc("What separates the fields.", min_length=1, max_length=1)] = ""
    quote: (
        Annotated[str, doc('What encloses a value, or `""` for nothing.', max_length=1)] | None
    ) = None
    escape: Annotated[
        str, doc("What keeps the next quote or delimiter as text, such as `\\`.", max_length=1)
    ] = ""
    widths: Annotated[
        tuple[Annotated[int, Meta(ge=1)], ...],
        doc("For text with no delimiter: each column's width."),
    ] = ()
    header: Annotated[bool | None, doc("Whether the file names its columns.")] = None
    header_rows: Annotated[int, doc("How many rows are joined into the names.", ge=1)] | None = None
    skip_rows: Annotated[int, doc("How many lines stand above the header.", ge=0)] | None = None
    skip_after_header: (
        Annotated[int, doc("How many rows below the header are not data.", ge=0)] | None
    ) = None
    skip_footer: Annotated[int, doc("How many rows at the end are not data.", ge=0)] | None = None
    totals: Annotated[
        Literal["skip", "load"] | None,
        doc("What becomes of rows labelled as totals. The default leaves out the plain ones."),
    ] = None
    decimal: Annotated[Literal[".", ","] | None, doc("The decimal mark.")] = None
    thousands: Annotated[Literal[",", ".", " ", "'"] | None, doc("The thousands mark.")] = None
    date_format: Annotated[Names, doc("How dates are spelled, such as `%d/%m/%Y`.")] = ()
    null_values: Annotated[Names, doc("Words that mean NULL, besides an empty cell.")] = ()
    sheet: Annotated[str, doc("The workbook's sheet, if more than one holds rows.")] = ""
    section: Annotated[
        str, doc("One of a file's tables: its title, a column's name, or its number.")
    ] = ""
    member: Annotated[str, doc("The file to read in a zip. `*` stands for any text.")] = ""
    records: Annotated[str, doc("Where JSON has its list of rows, such as `result.items`.")] = ""
    rename: Annotated[dict[str, str], doc("Names in the file, and their names in the table.")] = {}
    envelope: Annotated[
        Literal["debezium", "datastream"] | None, doc("The wrapper around each change.")
    ] = None
    max_bad_records: Annotated[
        int, doc("How many bad rows of a file may go to the table `<table>_rejects`.", ge=0)
    ] = 0
    path_columns: Annotated[Names, doc("Variables to keep as columns.")] = ()
    drop: Annotated[Names, doc("Columns that are never stored. `a.b` is a member of one.")] = ()
    hash: Annotated[Names, doc("Columns that are stored only as a keyed SHA-256.")] = ()
    archive: Annotated[str, doc("The folder that a file is moved to, once it is through.")] = ""

    @property
    def write_mode(self) -> Mode:
        return self.mode or "append"

    @property
    def withholds(self) -> bool:
        """Whether its files have values that must not be stored anywhere."""
        return bool(self.drop or self.hash)

    @property
    def decimal_mark(self) -> str:
        return self.decimal or {".": ",", ",": "."}.get(self.thousands or "", "")


class Sql(Writes, frozen=True, kw_only=True):
    """Writes a query's rows to a table or, with no `table`, runs a script."""

    kind = "sql"

    query: Query = ""
    query_file: QueryFile = ""


def transform_kinds() -> dict[str, type[Transform]]:
    # Only a project that has a recipe pays for the import.
    from bqfeed.recipes.transforms import TRANSFORMS

    return TRANSFORMS


class Prepares(Writes, frozen=True, kw_only=True):
    """The keys of a step that reads rows and writes others."""

    source: From = field(default="", name="from")
    query: Query = ""
    query_file: QueryFile = ""


class Recipe(Prepares, frozen=True, kw_only=True):
    """Prepares rows with a list of transforms, which run in the warehouse as one query."""

    kind = "recipe"

    transforms: Annotated[tuple[Transform, ...], doc("They apply in order.")]


class Python(Prepares, frozen=True, kw_only=True):
    """Passes rows through a Python function, an Arrow batch at a time."""

    kind = "python"

    call: Annotated[str, doc("`module:function`, in the project's folder.")]
    batch_size: Annotated[int, doc("The most rows that one call gets.", ge=1)] = 10_000
    secrets: Annotated[Names, doc("Secrets that the function gets as arguments, by name.")] = ()


class Export(Checked, frozen=True, kw_only=True):
    """Writes a table or a query's rows to files."""

    kind = "export"

    source: From = field(default="", name="from")
    query: Query = ""
    query_file: QueryFile = ""
    to: Annotated[str, doc("The path. Its extension names the format, and a `*` means shards.")]
    delimiter: Annotated[
        str, doc("What separates the fields of a CSV file.", min_length=1, max_length=1)
    ] = ""
    header: Annotated[bool, doc("Whether the first line names the columns.")] = True
    encoding: Annotated[
        str, doc("Of a CSV file, such as `windows-1252`. The default is UTF-8.")
    ] = ""
    bom: Annotated[bool, doc("Starts a CSV file with the mark by which Excel knows UTF-8.")] = False
    max_file_size: Annotated[Size | None, doc("When to start the next shard.")] = None


STEP_KINDS: dict[str, type[StepOptions]] = {
    model.kind: model for model in (Fetch, Load, Sql, Recipe, Python, Export, Send)
}


class Trigger(Model, frozen=True, kw_only=True):
    """When a feed runs. Give one of `schedule`, `file` and `table`."""

    schedule: Annotated[str, doc("Five-field cron, such as `0 6 * * *`.")] = ""
    timezone: Annotated[str, doc("The schedule's zone, such as `Europe/Paris`.")] = "UTC"
    file: Annotated[str, doc("A path pattern: fires when a file is new or has changed.")] = ""
    table: Annotated[str, doc("A name pattern: fires when a table is created or written.")] = ""
    each: Annotated[
        dict[str, str],
        doc("Variables, each an expression on the table: runs for the values of changed rows."),
    ] = {}


class FeedOptions(Model, frozen=True, kw_only=True):
    """A trigger and the steps that it sets off."""

    trigger: Annotated[
        tuple[Trigger, ...], doc("A list waits for all. With none, the feed runs only when named.")
    ] = ()
    steps: Annotated[tuple[StepOptions, ...], doc("They run in order.")]
    batch_window: Annotated[
        dt.timedelta | None, doc("How long to gather files before working on them, such as `5m`.")
    ] = None
    notify: Annotated[
        Names,
        doc("Webhooks and mail addresses that hear of failures, held files and silence."),
    ] = ()
    expect: Annotated[
        str,
        doc(
            "When data is due, such as `every 2h` or `by 09:00 daily`. Later, the feed is overdue."
        ),
    ] = ""
    paused: Annotated[bool, doc("Nothing runs, and its work waits.")] = False
    runner: Annotated[
        Literal["function", "workflow", "job"],
        doc("What runs the feed once deployed. In a job, one step may take hours."),
    ] = "function"


class Environment(Model, frozen=True, kw_only=True):
    """Where feeds run. One with a `project` is on Google Cloud."""

    project: Annotated[str, doc("The Google Cloud project that runs the jobs.")] = ""
    location: Annotated[str, doc("BigQuery's location, such as `EU`.")] = ""
    region: Annotated[str, doc("Where deployed functions run, such as `europe-west1`.")] = ""
    storage: Annotated[str, doc("The `gs://` bucket or folder where paths resolve.")] = ""
    buckets: Annotated[dict[str, str], doc("First folders of paths that are kept elsewhere.")] = {}
    datasets: Annotated[dict[str, str], doc("Datasets that go by another name or project.")] = {}
    vars: Annotated[dict[str, Scalar], doc("Overrides the project's `vars`.")] = {}
    connections: Annotated[
        dict[str, ConnectionOptions], doc("Overrides keys of the project's `connections`.")
    ] = {}
    polled_datasets: Annotated[
        Names,
        doc("Watched datasets whose audit logs may not be read. The sweep finds their tables."),
    ] = ()
    sweep: Annotated[str, doc("The cron on which a deployment looks for lost events.")] = (
        "*/15 * * * *"
    )
    state_dataset: Annotated[str, doc("The dataset of the ledger.")] = "bqfeed_state"
    memory: Annotated[
        Size | None, doc("What the process may use: 256MiB, or 512MiB if deployed.")
    ] = None
    maximum_bytes_billed: Billed = None


class Spec(Model, frozen=True, kw_only=True):
    """A bqfeed project."""

    dataset: Annotated[str, doc("The dataset of table names that give none.")] = "main"
    functions: Annotated[Names, doc("Patterns for files of CREATE FUNCTION statements.")] = ()
    vars: Annotated[dict[str, Scalar], doc("`{name}` in paths and `@name` in SQL.")] = {}
    connections: Annotated[
        dict[str, ConnectionOptions], doc("The places that `fetch` and `send` reach, by name.")
    ] = {}
    environments: Annotated[dict[str, Environment], doc("`local` always exists.")] = {}
    feeds: Annotated[dict[str, FeedOptions], doc("The feeds, by name.")] = {}
