"""CREATE, ALTER and DROP."""

from collections.abc import Mapping, Sequence

from msgspec import structs

from bqfeed.embedded.catalog import PARTITION_TIME, STAGING_PREFIX, Definition
from bqfeed.embedded.dialect import DUCKDB, TEMPORARY
from bqfeed.googlesql import ingestion, types
from bqfeed.googlesql.casts import cast
from bqfeed.googlesql.problems import Problem, refusal
from bqfeed.googlesql.queries import calls, tables
from bqfeed.googlesql.queries.scope import Column, Names, Relation, Scope, require_storable
from bqfeed.googlesql.routines import Routine
from bqfeed.googlesql.session import Session, Stored
from bqfeed.googlesql.statements.changes import storable
from bqfeed.googlesql.syntax import commands, tree
from bqfeed.googlesql.syntax.commands import Alteration, ColumnDefinition, Create, Drop
from bqfeed.googlesql.values import Value, constant, failure
from bqfeed.schema import Partitioning, Table, TableName


def define(node: commands.Definition, scope: Scope) -> None:
    session = scope.compiler.session
    temporary = isinstance(node, Create) and node.temporary
    if session.in_transaction and not (temporary or _names_temporary(node, session)):
        raise Problem("Only temporary tables and functions can be defined in a transaction.")
    with session.atomically():
        if node.kind == "SCHEMA":
            _schema(node, session)
        elif "FUNCTION" in node.kind:
            _function(node, scope)
        elif isinstance(node, Create):
            _create(node, scope)
        elif table := _existing(node, session):
            if isinstance(node, commands.Alter):
                for alteration in node.alterations:
                    with scope.compiler.at(alteration):
                        _alter(table, alteration, scope)
            else:
                kind = "VIEW" if table.kind in ("VIEW", "EXTERNAL") else "TABLE"
                session.execute(f"DROP {kind} {table.sql}")
                if table.kind == "TEMP":
                    del session.temporary_tables[table.name.table.lower()]


def _names_temporary(node: commands.Definition, session: Session) -> bool:
    name = ".".join(node.names).lower().removeprefix("_session.")
    return name in session.temporary_tables or name in session.routines.temporary


def _existing(node: commands.Definition, session: Session) -> Stored | None:
    table = session.find(node.names) if node.tolerant else session.table(node.names)
    if table and (table.kind == "VIEW") != (node.kind == "VIEW"):
        raise Problem(f"{table.name} is not a {node.kind.lower()}.")
    return table


def _make_dataset(name: str, session: Session) -> None:
    session.execute(f"CREATE SCHEMA IF NOT EXISTS {DUCKDB.dataset(name)}")


def _schema(node: commands.Definition, session: Session) -> None:
    name = node.names[-1]
    exists = session.catalog.has_dataset(name)
    if exists == isinstance(node, Create) and not node.tolerant:
        raise Problem(f'The dataset "{name}" {"already exists" if exists else "does not exist"}.')
    if isinstance(node, Create):
        _make_dataset(name, session)
    elif isinstance(node, Drop) and exists:
        if not node.cascade and session.catalog.names(TableName(name, "")):
            raise Problem(f'The dataset "{name}" is not empty.', hint="Add CASCADE to drop it all.")
        session.routines.remove(name)
        session.execute(f"DROP SCHEMA {DUCKDB.name(name)} CASCADE")


def _function(node: commands.Definition, scope: Scope) -> None:
    session, written = scope.compiler.session, ".".join(node.names)
    routines, name = session.routines, session.locate(node.names)
    temporary = (
        node.temporary if isinstance(node, Create) else written.lower() in routines.temporary
    )
    exists = routines.find(written if temporary else str(name), temporary_only=temporary)
    if isinstance(node, commands.Alter):
        raise refusal("ALTER FUNCTION")
    if not isinstance(node, Create):
        if not exists and not node.tolerant:
            raise Problem(f'There is no function "{written}".')
        if not routines.temporary.pop(written.lower(), None):
            routines.remove(name.dataset, name.table)
        return
    if exists and not node.replace:
        if node.tolerant:
            return
        raise Problem(f'The function "{written}" already exists.')
    if temporary and len(node.names) > 1:
        raise Problem("A temporary function's name cannot have a dataset.")
    routine = Routine(written if temporary else str(name), node, session.dataset)
    _check_body(routine, scope)
    if temporary:
        routines.temporary[written.lower()] = routine
    else:
        _make_dataset(name.dataset, session)
        routines.save(name, routine)


def _check_body(routine: Routine, scope: Scope) -> None:
    definition = routine.definition
    _require_names(definition.columns, "parameter")
    arguments = [Value("argument", p.type) for p in definition.columns if p.type]
    if not isinstance(definition.body, tree.Node):
        if len(arguments) != len(definition.columns):
            raise Problem("A JavaScript function cannot have ANY TYPE parameters.")
        return
    if len(arguments) != len(definition.columns):
        return  # it can only be checked at each call
    with scope.compiler.defining(
        routine.name, routine.dataset, temporary=definition.temporary
    ) as own:
        if definition.kind == "TABLE FUNCTION":
            tables.table_function(routine, arguments, own)
        else:
            calls.body(routine, arguments, own)


def _require_names(columns: Sequence[ColumnDefinition | Column], what: str = "column") -> None:
    names = [column.name.lower() for column in columns]
    if "" in names:
        raise Problem(f"Column {names.index('') + 1} needs a name.")
    if twice := next((name for name in names if names.count(name) > 1), None):
        raise Problem(f'There is more than one {what} named "{twice}".')


def _create(node: Create, scope: Scope) -> None:
    session = scope.compiler.session
    name = session.locate(node.names)
    if name.table.startswith(STAGING_PREFIX) or "*" in name.table or not name.table:
        raise Problem(f'A table cannot be named "{name.table}".')
    if node.temporary and (node.kind == "VIEW" or node.names[:-1] not in ([], ["_SESSION"])):
        raise Problem("Only a table with no dataset in its name can be temporary.")
    if node.temporary:
        table = session.temporary_name(name.table)
        old = session.temporary_tables.get(name.table.lower())
    else:
        table = Stored(name, DUCKDB.table(name), node.kind)
        old = session.find([name.dataset, name.table])
    if old and node.tolerant:
        return
    if old and not (node.replace and old.kind == table.kind):
        raise Problem(f"{old.name} already exists.")
    if not node.temporary:
        _make_dataset(name.dataset, session)
    if node.kind == "VIEW":
        _create_view(node, table, scope)
        return
    columns = _create_table(node, table, scope)
    if node.temporary:
        session.temporary_tables[name.table.lower()] = table
        return
    for key in node.cluster:
        if not Names(columns).column(key):
            raise scope.inner(Names(columns)).unknown(key)
    layout = Table(name, (), _partitioning(node.partition, columns, scope), tuple(node.cluster))
    model = node.like and session.catalog.entry(session.locate(node.like.names))
    if model and not (node.partition or node.cluster):
        layout = Table(name, (), model.facts.partitioning, model.facts.clustering)
    if layout.partitioning and layout.partitioning.column == PARTITION_TIME:
        if node.body:
            raise Problem("A query's rows cannot be partitioned by ingestion time.")
        if node.copies:
            raise refusal("A copy of a table that is partitioned by ingestion time")
        added = ingestion.column_sql(layout.partitioning.unit)
        session.execute(f"ALTER TABLE {table.sql} ADD COLUMN {added}")
    session.catalog.created(structs.replace(layout, labels=_labels(node.options)))


def _create_view(node: Create, view: Stored, scope: Scope) -> None:
    session = scope.compiler.session
    with scope.compiler.defining(f"the view {view.name}", session.dataset, temporary=False) as own:
        columns = tables.view(node, own).columns
    _require_names(columns)
    # A view is translated anew at each use. DuckDB's own view only holds its name and columns.
    items = (f"{constant(None, c.value.type).sql} AS {DUCKDB.name(c.name)}" for c in columns)
    unread = failure(constant("This view can only be read by bqfeed.", types.STRING), types.BOOL)
    session.execute(
        f"CREATE OR REPLACE VIEW {view.sql} AS SELECT {', '.join(items)} WHERE {unread.sql}"
    )
    table = Table(view.name, labels=_labels(node.options), kind="VIEW")
    session.catalog.created(table, Definition(node.text, session.dataset))


def _create_table(node: Create, table: Stored, scope: Scope) -> list[Column]:
    session = scope.compiler.session
    rows = None
    if isinstance(node.body, tree.Node):
        rows = tables.view(node, scope)
    elif node.like:
        like = tables.read_table(node.like, scope)
        if not isinstance(like, Relation):
            raise Problem("One table is needed here, not a wildcard.", node.like.at)
        rows = like if node.copies else structs.replace(like, tail=" LIMIT 0")
    declared = node.columns or [
        ColumnDefinition(node.at, column.name, column.value.type)
        for column in (rows.columns if rows else ())
    ]
    _require_names(declared)
    require_storable(column.name for column in declared)
    if not declared:
        raise Problem("A table needs columns or a query.")
    columns = [Column(c.name, Value(DUCKDB.name(c.name), c.type)) for c in declared if c.type]
    listed = ", ".join(_column_sql(column, scope) for column in declared)
    # The query may read the table that it replaces.
    staged = f"{STAGING_PREFIX}{scope.compiler.new_name('new')}"
    place = TEMPORARY if node.temporary else DUCKDB.dataset(table.name.dataset)
    sql = f"{place}.{DUCKDB.name(staged)}"
    session.execute(f"CREATE {'TEMP ' * node.temporary}TABLE {sql} ({listed})")
    if rows:
        pairs = zip(rows.columns, columns, strict=True)
        items = (storable(given.offered, c.value.type, c.name).sql for given, c in pairs)
        session.execute(f"INSERT INTO {sql} {rows.select(items)}")
    last_name = (
        table.sql.removeprefix(f"{place}.") if node.temporary else DUCKDB.name(table.name.table)
    )
    session.execute(f"DROP TABLE IF EXISTS {table.sql}; ALTER TABLE {sql} RENAME TO {last_name}")
    return columns


def _column_sql(column: ColumnDefinition, scope: Scope) -> str:
    assert column.type
    name, sql = DUCKDB.name(column.name), column.type.sql
    if column.limits and column.type == types.NUMERIC:
        precision, scale = [*column.limits, 0][:2]
        if not (0 <= scale <= 9 and max(scale, 1) <= precision <= scale + 29):
            raise Problem(f"NUMERIC({precision}, {scale}) is out of range.", column.at)
        sql = f"DECIMAL({precision}, {scale})"
    elif len(column.limits) == 1 and column.type in (types.STRING, types.BYTES):
        length = "length" if column.type == types.STRING else "octet_length"
        sql += f" CHECK ({length}({name}) <= {column.limits[0]})"
    elif column.limits and column.type == types.BIGNUMERIC:
        raise refusal("A precision for BIGNUMERIC", column.at)
    elif column.limits:
        raise Problem(f"{column.type} does not take these parameters.", column.at)
    if column.default or column.type.kind == "ARRAY":
        sql += f" DEFAULT {_default(column, column.type, scope)}"
    return f"{name} {sql}{' NOT NULL' * column.required}"


def _default(column: ColumnDefinition, type: types.Type, scope: Scope) -> str:
    if column.default is None:
        return "[]"
    value = scope.typed(column.default, type, "A default")
    if "bqfeed_" in value.sql and not value.is_constant:
        raise refusal("This default", column.default.at)
    return f"({value.sql})"


def _partitioning(
    node: tree.Node | None, columns: list[Column], scope: Scope
) -> Partitioning | None:
    if node is None:
        return None
    pseudo = ingestion.pseudo_columns("DAY")
    value = scope.inner(Names.of_table(columns, "", pseudo)).value(node)

    def by(name: str, unit: str = "DAY") -> Partitioning:
        return Partitioning(PARTITION_TIME if Names(pseudo).column(name) else name, unit)

    match node:
        case tree.Path(names=[name]) if value.type == types.DATE:
            return by(name)
        case tree.Call(arguments=[tree.Path(names=[name])]) if node.name.upper() == "DATE":
            return by(name)
        case tree.Call(arguments=[tree.Path(names=[name]), tree.Path(names=[unit])]):
            units = "HOUR", "DAY", "MONTH", "YEAR"
            if node.name.upper().endswith("_TRUNC") and unit.upper() in units:
                return by(name, unit.upper())
        case tree.Call() if node.name.upper() == "RANGE_BUCKET":
            return None
    hint = "Use a DATE column, DATE(column), a _TRUNC function or RANGE_BUCKET."
    raise Problem("A table cannot be partitioned by this.", node.at, hint)


def _labels(options: Mapping[str, tree.Node]) -> dict[str, str]:
    labels = {}
    for entry in getattr(options.get("labels"), "elements", ()):
        match entry:
            case tree.StructOf(members=[tree.Literal(value=key), tree.Literal(value=value)]):
                labels[str(key)] = str(value)
    return labels


def _alter(table: Stored, change: Alteration, scope: Scope) -> None:
    session, column = scope.compiler.session, change.column
    if change.action == "SET OPTIONS":
        if "labels" in change.options:
            session.catalog.label(table.name, _labels(change.options))
        return
    if table.kind not in ("TABLE", "TEMP") or (table.kind == "TEMP" and not column):
        raise refusal(f"{change.action} on {table.name}")
    if column is None:
        session.execute(f"ALTER TABLE {table.sql} RENAME TO {DUCKDB.name(change.new_name)}")
        return
    names = Names(tables.stored_columns(session.catalog.fields(table.sql)))
    old, name = names.column(column.name), DUCKDB.name(column.name)
    if bool(old) == (change.action == "ADD"):
        if change.tolerant:
            return
        raise Problem(
            f'The column "{column.name}" {"already exists" if old else "does not exist"}.'
        )
    if old is None:
        if column.required or column.default:
            raise Problem("A column that is added cannot be required or have a default.")
        action = f"ADD COLUMN {_column_sql(column, scope)}"
    elif column.type:
        if column.type not in (old.value.type, *types.WIDER.get(old.value.type, ())):
            raise Problem(f"A column of type {old.value.type} cannot become {column.type}.")
        action = (
            f"ALTER COLUMN {name} TYPE {column.type.sql} USING {cast(old.value, column.type).sql}"
        )
    elif column.default:
        action = f"ALTER COLUMN {name} SET DEFAULT {_default(column, old.value.type, scope)}"
    elif change.action == "DROP COLUMN":
        action = f"DROP COLUMN {name}"
    elif change.action == "RENAME COLUMN":
        action = f"RENAME COLUMN {name} TO {DUCKDB.name(change.new_name)}"
    else:
        action = f"ALTER COLUMN {name} {change.action}"
    session.execute(f"ALTER TABLE {table.sql} {action}")
