"""Sends each node of a statement to the module that knows its kind."""

from __future__ import annotations

import itertools
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

from bqfeed.googlesql.problems import Problem
from bqfeed.googlesql.queries import expressions, relations
from bqfeed.googlesql.queries.scope import Relation, Scope
from bqfeed.googlesql.syntax import tree
from bqfeed.googlesql.values import Value

if TYPE_CHECKING:
    from bqfeed.googlesql.session import Session


class Compiler:
    def __init__(self, session: Session) -> None:
        self.session = session
        self._numbers = itertools.count(1)
        # The views and functions whose definitions are being read, outermost first.
        self._expanding: list[str] = []

    def new_name(self, prefix: str = "_c") -> str:
        return f"{prefix}{next(self._numbers)}"

    def value(self, node: tree.Node, scope: Scope) -> Value:
        try:
            return expressions.value(node, scope)
        except Problem as problem:
            problem.locate(node.at)
            raise

    def relation(self, node: tree.Node, scope: Scope) -> Relation:
        with self.at(node):
            return relations.relation(node, scope)

    @contextmanager
    def at(self, node: tree.Node) -> Iterator[None]:
        try:
            yield
        except Problem as problem:
            problem.locate(node.at)
            raise

    @contextmanager
    def defining(self, name: str, dataset: str, *, temporary: bool) -> Iterator[Scope]:
        """A scope for a view's or function's own text."""
        if name in self._expanding:
            raise Problem(f"The definition of {name} refers to itself.")
        self._expanding.append(name)
        try:
            with self.session.sealed(dataset, temporary=temporary):
                yield Scope(self)
        finally:
            self._expanding.pop()

    @contextmanager
    def inside(self, name: str, dataset: str, *, temporary: bool) -> Iterator[Scope]:
        """Like `defining`, at a use, which is where faults are then reported."""
        try:
            with self.defining(name, dataset, temporary=temporary) as scope:
                yield scope
        except Problem as problem:
            raise Problem(f"In {name}: {problem.message}", hint=problem.hint) from None
