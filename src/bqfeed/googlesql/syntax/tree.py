"""The nodes of expressions and queries. `at` is a node's offset in the text."""

from __future__ import annotations

from collections.abc import Iterator

from msgspec import Struct, structs

from bqfeed.googlesql.types import Type


class Node(Struct):
    at: int


class Literal(Node):
    value: object


class TypedLiteral(Node):
    type: Type
    text: str


class Parameter(Node):
    """@name, or the system variable @@name, whose name here starts with @."""

    name: str


class Path(Node):
    """A name, perhaps followed by members: `hit.page.title`."""

    names: list[str]


class Member(Node):
    base: Node
    name: str


class Subscript(Node):
    base: Node
    index: Node
    mode: str


class Operation(Node):
    operator: str
    operands: list[Node]


class Case(Node):
    subject: Node | None
    conditions: list[Node]
    # One for each condition, then the ELSE.
    results: list[Node]


class Cast(Node):
    operand: Node
    type: Type
    safe: bool
    # The FORMAT, then the time zone.
    format: list[Node]


class ArrayOf(Node):
    elements: list[Node]
    type: Type | None


class StructOf(Node):
    members: list[Node]
    names: list[str]
    type: Type | None


class Interval(Node):
    amount: Node
    unit: str
    last_unit: str


class Subquery(Node):
    # SCALAR, ARRAY or EXISTS.
    kind: str
    query: Query


class Quantified(Node):
    """IN, LIKE ANY or LIKE ALL, over the elements of an array or the rows of a query."""

    operator: str
    operand: Node
    among: Node


class Let(Node):
    """WITH(name AS value, ..., result)"""

    bindings: list[Item]
    result: Node


class Ordering(Node):
    key: Node
    descending: bool = False
    nulls_first: bool = True


class Bound(Node):
    # UNBOUNDED PRECEDING, PRECEDING, CURRENT ROW and so on.
    kind: str
    offset: Node | None = None


class Window(Node):
    base: str = ""
    partition: list[Node] = []
    order: list[Ordering] = []
    unit: str = ""
    bounds: list[Bound] = []


class Call(Node):
    name: str
    arguments: list[Node]
    named: list[Item] = []
    safe: bool = False
    distinct: bool = False
    # IGNORE or RESPECT.
    nulls: str = ""
    # HAVING MAX is a descending Ordering.
    having: Ordering | None = None
    order: list[Ordering] = []
    limit: Node | None = None
    window: Window | None = None


class Item(Node):
    value: Node
    alias: str = ""

    @property
    def name(self) -> str:
        """Its alias, or the name that a column or member passes on."""
        match self.value:
            case Path(names=[*_, name]) | Member(name=name) if not self.alias:
                return name
        return self.alias


class Star(Node):
    base: Node | None
    excepted: list[str]
    replaced: list[Item]
    # Old names in lower case, and their new ones.
    renamed: dict[str, str] = {}


class Source(Node):
    """Something that stands after FROM."""


class TableRef(Source):
    names: list[str]
    alias: str
    # Set for a table function.
    arguments: list[Node] | None = None
    # The name of WITH OFFSET, where the path is an array's.
    offset: str = ""
    # Whether the whole path stands in one pair of backticks.
    is_one_name: bool = False


class Unnest(Source):
    array: Node
    alias: str
    offset: str


class Derived(Source):
    query: Query
    alias: str


class Join(Source):
    kind: str
    left: Source
    right: Source
    on: Node | None = None
    using: list[str] = []


class Pivot(Source):
    source: Source
    aggregates: list[Item]
    key: Node
    values: list[Item]
    alias: str


class Unpivot(Source):
    source: Source
    include_nulls: bool
    value_names: list[str]
    label_name: str
    groups: list[tuple[list[str], Node | None]]
    alias: str


class Grouping(Node):
    # ROLLUP, CUBE, GROUPING SETS, or empty for one set of keys.
    kind: str
    items: list[Node]


class Select(Node):
    items: list[Item | Star]
    source: Source | None = None
    distinct: bool = False
    # STRUCT or VALUE.
    shape: str = ""
    where: Node | None = None
    group: Grouping | None = None
    group_all: bool = False
    having: Node | None = None
    qualify: Node | None = None
    windows: dict[str, Window] = {}


class SetOperation(Node):
    operator: str
    operands: list[Node]
    # How columns are matched by name: STRICT, INNER, LEFT or FULL. Empty: by position.
    by_name: str
    names: list[str]


class Query(Node):
    body: Node
    tables: list[Item] = []
    recursive: bool = False
    order: list[Ordering] = []
    limit: Node | None = None
    offset: Node | None = None


def children(node: Node) -> Iterator[Node]:
    for field in structs.astuple(node):
        parts = field.values() if isinstance(field, dict) else field
        for part in parts if isinstance(field, list | dict) else (field,):
            if isinstance(part, Node):
                yield part


def walk(node: Node, *, subqueries: bool = False) -> Iterator[Node]:
    waiting = [node]
    while waiting:
        yield (node := waiting.pop())
        waiting += (one for one in children(node) if subqueries or not isinstance(one, Query))
