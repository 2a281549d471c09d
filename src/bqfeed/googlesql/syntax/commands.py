"""The nodes of statements other than queries."""

# msgspec gives each node its own copy of an empty default.

from __future__ import annotations

from bqfeed.googlesql.syntax.tree import Node, Path, Query, Source, TableRef
from bqfeed.googlesql.types import Type


class ColumnDefinition(Node):
    name: str
    # None for a function's ANY TYPE parameter, and in a view's list of names.
    type: Type | None
    # The length of a STRING or BYTES, or the precision and scale of a NUMERIC.
    limits: list[int] = []
    required: bool = False
    default: Node | None = None


class Definition(Node):
    """A statement that makes, changes or drops a TABLE, VIEW, SCHEMA or function."""

    kind: str
    names: list[str]
    # IF EXISTS, or IF NOT EXISTS.
    tolerant: bool


class Create(Definition):
    replace: bool
    temporary: bool
    # A table's columns, or a function's parameters.
    columns: list[ColumnDefinition] = []
    partition: Node | None = None
    cluster: list[str] = []
    options: dict[str, Node] = {}
    like: TableRef | None = None
    # Whether the rows of `like` come too.
    copies: bool = False
    returns: Type | None = None
    returned_columns: list[ColumnDefinition] = []
    # A query or an expression. A string is JavaScript.
    body: Node | str | None = None
    # The whole statement as it was written.
    text: str = ""


class Drop(Definition):
    cascade: bool


class Alteration(Node):
    action: str
    tolerant: bool = False
    column: ColumnDefinition | None = None
    new_name: str = ""
    options: dict[str, Node] = {}


class Alter(Definition):
    alterations: list[Alteration]


class Change(Node):
    """What a statement does to a row: INSERT, UPDATE or DELETE."""

    action: str
    targets: list[Path] = []
    # None stands for DEFAULT.
    rows: list[list[Node | None]] = []
    query: Query | None = None
    condition: Node | None = None
    # In MERGE: MATCHED, NOT MATCHED BY TARGET or NOT MATCHED BY SOURCE.
    when: str = ""


class Modify(Node):
    """INSERT, UPDATE, DELETE or MERGE."""

    verb: str
    table: TableRef
    changes: list[Change]
    source: Source | None = None
    condition: Node | None = None


class Declare(Node):
    names: list[str]
    type: Type | None
    default: Node | None


class Assign(Node):
    names: list[str]
    value: Node


class Block(Node):
    body: list[Node]
    handler: list[Node] | None = None


class Branch(Node):
    conditions: list[Node]
    # One for each condition, then the ELSE.
    bodies: list[list[Node]]


class Loop(Node):
    body: list[Node]


class ForEach(Node):
    name: str
    query: Query
    body: list[Node]


class Control(Node):
    """BEGIN, COMMIT, ROLLBACK, BREAK, CONTINUE, RETURN or RAISE."""

    verb: str
    message: Node | None = None


class Execute(Node):
    text: Node
    into: list[str]
    parameters: dict[str, Node]
