"""The grammar of CREATE, ALTER and DROP."""

from bqfeed.googlesql.problems import Problem, refusal
from bqfeed.googlesql.syntax.commands import (
    Alter,
    Alteration,
    ColumnDefinition,
    Create,
    Definition,
    Drop,
)
from bqfeed.googlesql.syntax.pipes import PipeParser
from bqfeed.googlesql.syntax.tree import TableRef

_KINDS = ("TABLE FUNCTION", "TABLE", "VIEW", "SCHEMA", "FUNCTION")
_KEYS = ("PRIMARY KEY", "FOREIGN KEY", "REFERENCES")


class DefinitionParser(PipeParser):
    def definition(self) -> Definition:
        verb = self.advance()
        replace = verb.key == "CREATE" and bool(self.take("OR REPLACE"))
        temporary = verb.key == "CREATE" and bool(self.take("TEMP", "TEMPORARY"))
        if not (kind := self.take(*_KINDS)):
            two = self.ahead().key in (*_KINDS, "INDEX", "ACCESS")
            raise refusal(f"{verb.key} {self.token.key}{f' {self.ahead().key}' * two}", verb.at)
        tolerant = bool(self.take("IF NOT EXISTS" if verb.key == "CREATE" else "IF EXISTS"))
        head = verb.at, kind, self.table_name(), tolerant
        if verb.key == "DROP":
            return Drop(*head, self.take("CASCADE", "RESTRICT") == "CASCADE")
        if verb.key == "ALTER":
            return Alter(*head, self.listed(self._alteration))
        if replace and tolerant:
            raise Problem("OR REPLACE and IF NOT EXISTS cannot be used together.", verb.at)
        create = Create(*head, replace, temporary)
        if "FUNCTION" in kind:
            self._function(create)
        else:
            self._table(create)
        create.text = self.text_since(verb.at)
        return create

    def _table(self, create: Create) -> None:
        if self.take("("):
            while not self.take(")"):
                if not self._key():
                    create.columns.append(self._column(typed=create.kind == "TABLE"))
                if not self.sees(")"):
                    self.expect(",")
        if copying := self.take("LIKE", "COPY", "CLONE"):
            create.like = TableRef(self.token.at, self.table_name(), "")
            create.copies = copying != "LIKE"
        if self.sees("DEFAULT COLLATE"):
            raise refusal("COLLATE", self.token.at)
        create.partition = self.after("PARTITION BY")
        create.cluster = self.listed(self.name) if self.take("CLUSTER BY") else []
        create.options = self.options()
        if self.expect("AS") if create.kind == "VIEW" else self.take("AS"):
            create.body = self.query()

    def _key(self) -> bool:
        """Pass over a primary or foreign key, which BigQuery never enforces."""
        named = self.sees("CONSTRAINT") and self.ahead(2).key == "FOREIGN"
        if not (named or self.sees(*_KEYS)):
            return False
        while not self.take("NOT ENFORCED"):
            if self.sees(";") or self.token.kind == "end":
                raise self.unexpected('"NOT ENFORCED"')
            self.advance()
        return True

    def _column(self, *, typed: bool = True) -> ColumnDefinition:
        column = ColumnDefinition(self.token.at, self.name(), self.type() if typed else None)
        if self.sees("("):
            column.limits = self.bracketed(self._limit)
        if self.sees("COLLATE"):
            raise refusal("COLLATE", self.token.at)
        while True:
            if self.take("NOT NULL"):
                column.required = True
            elif self.take("DEFAULT"):
                column.default = self.operand_of_in()
            elif not (self._key() or self.options()):
                return column

    def _limit(self) -> int:
        if not self.token.text.isdigit():
            raise self.unexpected("a whole number")
        return int(self.advance().text)

    def _function(self, create: Create) -> None:
        create.columns = self.bracketed(self._parameter, empty=True)
        if self.take("RETURNS TABLE <"):
            create.returned_columns = self.listed(self._column)
            self.expect(">")
        elif self.take("RETURNS"):
            create.returns = self.type()
        self.take("DETERMINISTIC", "NOT DETERMINISTIC")
        javascript = self.take("LANGUAGE JS")
        if self.sees("LANGUAGE", "REMOTE"):
            raise refusal(f"A function with {self.token.key} {self.ahead().key}", self.token.at)
        if javascript and not create.returns:
            raise Problem("A JavaScript function needs RETURNS and a type.", create.at)
        create.options = self.options()
        self.expect("AS")
        if create.kind == "TABLE FUNCTION":
            create.body = self.query()
        else:
            create.body = self.string() if javascript else self.enclosed(self.expression)
        create.options |= self.options()

    def _parameter(self) -> ColumnDefinition:
        at, name = self.token.at, self.name()
        if self.sees("TABLE", "ANY TABLE"):
            raise refusal("A table as a function's parameter", at)
        return ColumnDefinition(at, name, None if self.take("ANY TYPE") else self.type())

    def _alteration(self) -> Alteration:
        at = self.token.at
        if self.take("ADD COLUMN"):
            return Alteration(at, "ADD", bool(self.take("IF NOT EXISTS")), self._column())
        if self.take("RENAME TO"):
            return Alteration(at, "RENAME TO", new_name=self.table_name()[-1])
        if self.sees("SET OPTIONS") and self.advance():
            return Alteration(at, "SET OPTIONS", options=self.options())
        if not (action := self.take("DROP COLUMN", "RENAME COLUMN", "ALTER COLUMN")):
            raise refusal(f"ALTER with {self.token.key} {self.ahead().key}", at)
        tolerant = bool(self.take("IF EXISTS"))
        column = ColumnDefinition(self.token.at, self.name(), None)
        alteration = Alteration(at, action, tolerant, column)
        if action == "RENAME COLUMN":
            self.expect("TO")
            alteration.new_name = self.name()
        elif action == "ALTER COLUMN" and self.sees("SET OPTIONS") and self.advance():
            self.options()
        elif action == "ALTER COLUMN":
            actions = "SET DATA TYPE", "SET DEFAULT", "DROP DEFAULT", "DROP NOT NULL"
            alteration.action = self.expect(*actions)
            column.type = self.type() if alteration.action == "SET DATA TYPE" else None
            column.default = self.expression() if alteration.action == "SET DEFAULT" else None
        return alteration
