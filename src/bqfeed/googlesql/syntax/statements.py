"""The grammar of scripts and of statements that change rows."""

from bqfeed.googlesql.problems import Problem, refusal
from bqfeed.googlesql.syntax import commands, tree
from bqfeed.googlesql.syntax.commands import Branch, Change, Control, Loop, Modify
from bqfeed.googlesql.syntax.definitions import DefinitionParser
from bqfeed.googlesql.syntax.tree import Literal, Node, Operation

_BLOCK_ENDS = ("END", "ELSE", "ELSEIF", "EXCEPTION", "UNTIL", "WHEN")
_JUMPS = {"LEAVE": "BREAK", "ITERATE": "CONTINUE"}
_CLOUD_STATEMENTS = (
    "CALL",
    "EXPORT DATA",
    "EXPORT MODEL",
    "LOAD DATA",
    "GRANT",
    "REVOKE",
    "UNDROP",
)


def parse_script(source: str) -> list[Node]:
    parser = _Parser(source)
    statements = parser.statements()
    parser.finish()
    return statements


def parse_expression(source: str) -> Node:
    parser = _Parser(source)
    expression = parser.expression()
    parser.finish()
    return expression


class _Parser(DefinitionParser):
    loops = 0

    def finish(self) -> None:
        if self.token.kind != "end":
            raise self.unexpected("the end of the text")

    def statements(self) -> list[Node]:
        found: list[Node] = []
        while self.token.kind != "end" and not self.sees(*_BLOCK_ENDS):
            if self.take(";"):
                continue
            if self.sees("DECLARE") and found and not isinstance(found[-1], commands.Declare):
                raise Problem("DECLARE must come at the start of a script or block.", self.token.at)
            found.append(self._statement())
            if self.token.kind != "end" and not self.take(";"):
                raise self.unexpected("the end of the statement")
        return found

    def _statement(self) -> Node:
        at = self.token.at
        if self.sees("SELECT", "WITH", "(", "FROM"):
            return self.query()
        if self.sees("CREATE", "DROP", "ALTER"):
            return self.definition()
        if verb := self.take("INSERT", "UPDATE", "DELETE", "MERGE", "TRUNCATE TABLE"):
            return self._modify(at, verb)
        if self.take("BEGIN TRANSACTION") or (self.sees("BEGIN ;") and self.advance()):
            return Control(at, "BEGIN")
        if verb := self.take("COMMIT", "ROLLBACK"):
            self.take("TRANSACTION")
            return Control(at, verb)
        if self.take("DECLARE"):
            names = self.listed(self.name)
            type = None if self.sees("DEFAULT") else self.type()
            return commands.Declare(at, names, type, self.after("DEFAULT"))
        if self.sees("SET @@"):
            raise refusal("Setting a system variable", at)
        if self.take("SET"):
            names = self.names()
            self.expect("=")
            return commands.Assign(at, names, self.expression())
        if self.take("EXECUTE IMMEDIATE"):
            text = self.expression()
            into = self.listed(self.name) if self.take("INTO") else []
            using = self.listed(self.item) if self.take("USING") else []
            return commands.Execute(at, text, into, {item.name: item.value for item in using})
        if statement := self.sees(*_CLOUD_STATEMENTS):
            raise refusal(statement, at)
        return self._control_flow(at)

    def _control_flow(self, at: int) -> Node:
        if self.take("BEGIN"):
            block = commands.Block(at, self.statements())
            if self.take("EXCEPTION WHEN ERROR THEN"):
                block.handler = self.statements()
            self.expect("END")
            return block
        if self.take("IF"):
            return self._branch(at, "ELSEIF", "END IF")
        if self.take("CASE"):
            subject = None if self.sees("WHEN") else self.expression()
            self.expect("WHEN")
            branch = self._branch(at, "WHEN", "END CASE")
            if subject:
                branch.conditions = [Operation(at, "=", [subject, c]) for c in branch.conditions]
            return branch
        if self.take("ASSERT"):
            start, condition = self.token.at, self.expression()
            text = f"Assertion failed: {self.text_since(start)}"
            failure = Control(at, "RAISE", Literal(at, self.string() if self.take("AS") else text))
            return Branch(at, [condition], [[], [failure]])
        if self.take("RAISE"):
            return Control(at, "RAISE", self.after("USING MESSAGE ="))
        if verb := self.take("BREAK", "CONTINUE", "RETURN", *_JUMPS):
            if verb != "RETURN" and not self.loops:
                raise Problem(f"{verb} is only allowed inside a loop.", at)
            return Control(at, _JUMPS.get(verb, verb))
        if kind := self.take("LOOP", "WHILE", "REPEAT", "FOR"):
            self.loops += 1
            loop = self._loop(at, kind)
            self.loops -= 1
            self.expect(f"END {kind}")
            return loop
        if self.ahead().key == ":":
            raise refusal("A label", at)
        raise self.unexpected("a statement")

    def _branch(self, at: int, again: str, end: str) -> Branch:
        branch = Branch(at, [], [])
        while not branch.conditions or self.take(again):
            branch.conditions.append(self.expression())
            self.expect("THEN")
            branch.bodies.append(self.statements())
        branch.bodies.append(self.statements() if self.take("ELSE") else [])
        self.expect(end)
        return branch

    def _loop(self, at: int, kind: str) -> Node:
        leave: list[Node] = [Control(at, "BREAK")]
        if kind == "FOR":
            name = self.name()
            self.expect("IN")
            query = self.enclosed(self.query)
            self.expect("DO")
            return commands.ForEach(at, name, query, self.statements())
        if kind == "WHILE":
            condition = self.expression()
            self.expect("DO")
            return Loop(at, [Branch(at, [condition], [self.statements(), leave])])
        body = self.statements()
        if kind == "REPEAT":
            self.expect("UNTIL")
            body.append(Branch(at, [self.expression()], [leave, []]))
        return Loop(at, body)

    def _modify(self, at: int, verb: str) -> Modify:
        self.take("FROM" if verb == "DELETE" else "INTO")
        table = tree.TableRef(self.token.at, self.table_name(), "")
        if verb == "TRUNCATE TABLE":
            return Modify(at, "DELETE", table, [Change(at, "DELETE")], None, Literal(at, True))
        if verb == "INSERT":
            return Modify(at, verb, table, [self._insert(at)])
        table.alias = self.alias()
        if verb == "MERGE":
            self.expect("USING")
            source = self.table()
            self.expect("ON")
            merge = Modify(at, verb, table, [], source, self.expression())
            while self.take("WHEN") if merge.changes else self.expect("WHEN"):
                merge.changes.append(self._merge_clause())
            return merge
        change = self._update(at) if verb == "UPDATE" else Change(at, verb)
        joined = self.joins() if verb == "UPDATE" and self.take("FROM") else None
        if not (condition := self.after("WHERE")):
            raise Problem(f"{verb} must have a WHERE clause.", at, "For every row: WHERE TRUE.")
        return Modify(at, verb, table, [change], joined, condition)

    def _merge_clause(self) -> Change:
        at = self.token.at
        when = self.expect(
            "MATCHED", "NOT MATCHED BY SOURCE", "NOT MATCHED BY TARGET", "NOT MATCHED"
        )
        when = "NOT MATCHED BY TARGET" if when == "NOT MATCHED" else when
        condition = self.after("AND")
        self.expect("THEN")
        action = self.expect("INSERT") if "TARGET" in when else self.expect("UPDATE", "DELETE")
        if action == "INSERT":
            change = self._insert(at, merging=True)
        else:
            change = self._update(at) if action == "UPDATE" else Change(at, action)
        change.when, change.condition = when, condition
        return change

    def _insert(self, at: int, *, merging: bool = False) -> Change:
        change = Change(at, "INSERT")
        if self.sees("(") and self.ahead().is_name:
            change.targets = self.bracketed(lambda: tree.Path(self.token.at, [self.name()]))
        if merging:
            if self.expect("VALUES", "ROW") == "VALUES":
                change.rows = [self.bracketed(self._value)]
        elif self.take("VALUES"):
            change.rows = self.listed(lambda: self.bracketed(self._value))
        else:
            change.query = self.query()
        return change

    def _update(self, at: int) -> Change:
        self.expect("SET")
        targets, values = zip(*self.listed(self._assignment), strict=True)
        return Change(at, "UPDATE", list(targets), [list(values)])

    def _assignment(self) -> tuple[tree.Path, Node | None]:
        target = tree.Path(self.token.at, [self.name()])
        while self.take("."):
            target.names.append(self.name(after_dot=True))
        self.expect("=")
        return target, self._value()

    def _value(self) -> Node | None:
        return None if self.take("DEFAULT") else self.expression()
