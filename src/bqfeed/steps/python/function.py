"""Imports and calls the user's function, and shows its failures with its own traceback."""

import inspect
import sys
import traceback
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, redirect_stdout
from importlib import import_module, invalidate_caches
from itertools import dropwhile
from pathlib import Path
from typing import Any

import pyarrow as pa

from bqfeed.errors import Error, TransientError, suggest
from bqfeed.spec.models import Python
from bqfeed.spec.secrets import Secrets
from bqfeed.steps.python.values import table_of

_OWN = (str(Path(__file__)), "<frozen importlib", str(Path(inspect.getfile(import_module))))
_END = object()


class UserFunction:
    def __init__(self, folder: Path, options: Python, variables: Mapping[str, object]) -> None:
        self._folder, self._call = folder, options.call
        self._secrets = {name: Secrets(folder).get(name) for name in options.secrets}
        module_name, name = options.call.split(":")
        with self._running():
            module = import_module(module_name)
        self._function: Callable[..., Any] = getattr(module, name, None)  # type: ignore[assignment]
        if not callable(self._function):
            names = [key for key, value in vars(module).items() if inspect.isfunction(value)]
            raise Error(f'{module_name} has no function "{name}".', hint=suggest(name, names))
        self._arguments = self._chosen({**variables, **self._secrets})

    def _chosen(self, offered: Mapping[str, object]) -> dict[str, object]:
        """Those that the function has a parameter for, whatever its case."""
        by_key, chosen = {name.lower(): value for name, value in offered.items()}, {}
        with self._running():
            parameters = list(inspect.signature(self._function).parameters.values())
        for parameter in parameters[1:]:
            if parameter.kind in (parameter.VAR_POSITIONAL, parameter.VAR_KEYWORD):
                continue
            if parameter.name.lower() in by_key:
                chosen[parameter.name] = by_key[parameter.name.lower()]
            elif parameter.default is parameter.empty:
                message = f'{self._call} takes "{parameter.name}", which is no variable or secret.'
                raise Error(message, hint=suggest(parameter.name, offered))
        return chosen

    def __call__(self, batch: pa.RecordBatch) -> Iterator[pa.Table]:
        with self._running():
            result = self._function(batch, **self._arguments)
        if not inspect.isgenerator(result):
            yield self._table(result)
            return
        while True:
            with self._running():
                part = next(result, _END)
            if part is _END:
                return
            yield self._table(part)

    def _table(self, result: Any) -> pa.Table:
        hint = (
            "Return a RecordBatch, a Table, a dict of columns or a list of dicts; [] for no rows."
        )
        if result is None:  # most likely a forgotten `return`, which must not empty the table
            raise Error(f"{self._call} returned None.", hint=hint)
        try:
            return table_of(result)
        except (pa.ArrowException, TypeError, ValueError, OverflowError) as error:
            message = f"{self._call} returned a {type(result).__name__} that is not rows: {error}."
            raise Error(message, hint=hint) from None

    @contextmanager
    def _running(self) -> Iterator[None]:
        try:
            # Standard output is for bqfeed's results.
            with redirect_stdout(sys.stderr):
                yield
        except TransientError as error:
            raise TransientError(error.message, wait=error.wait) from None
        except KeyboardInterrupt:
            raise
        except BaseException as error:
            raise Error(f"{self._call} failed.\n{self._told(error)}") from None

    def _told(self, error: BaseException) -> str:
        """The traceback from the user's first frame on."""
        told = traceback.TracebackException.from_exception(error)
        frames = dropwhile(
            lambda f: f.filename.startswith(_OWN) or "contextlib" in f.filename, told.stack
        )
        told.stack = traceback.StackSummary.from_list(list(frames))
        return "".join(told.format()).replace(str(self._folder / "_")[:-1], "").rstrip()


@contextmanager
def loaded(
    folder: Path, options: Python, variables: Mapping[str, object]
) -> Iterator[UserFunction]:
    """The project's modules are read afresh each time, so that `serve` runs what is on disk."""
    before, wrote_bytecode = set(sys.modules), sys.dont_write_bytecode
    sys.path.insert(0, str(folder))
    # A cached file is trusted if an edit kept the size and the second.
    sys.dont_write_bytecode = True
    invalidate_caches()
    try:
        yield UserFunction(folder, options, variables)
    finally:
        sys.dont_write_bytecode = wrote_bytecode
        new = {name: module for name, module in sys.modules.items() if name not in before}
        own = [name for name, module in new.items() if _is_from(folder, name, module)]
        for name in own:
            del sys.modules[name]
        sys.path.remove(str(folder))


def _is_from(folder: Path, name: str, module: object) -> bool:
    """A virtual environment inside the folder does not count."""
    top = folder / name.partition(".")[0]
    if not (top.is_dir() or top.with_suffix(".py").is_file()):
        return False
    places = [getattr(module, "__file__", None), *getattr(module, "__path__", ())]
    return any(place and place.startswith(str(top)) for place in places)
