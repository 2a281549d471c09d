"""Work that reads for a page, and may take long. It can be stopped, and holds up no feed."""

import secrets
import threading
import time
import traceback
from collections.abc import Callable
from contextlib import nullcontext
from typing import Any

from bqfeed.errors import Error
from bqfeed.project import Project

# In seconds. After the first, it starts again on a copy of a warehouse that others must wait for.
_TURN, _UNWATCHED, _TICK = 1.5, 10, 0.2
_MOST_KEPT, _MOST_RUNNING = 40, 4


class Question:
    def __init__(self, work: Callable[[Project], Any], project: Project, about: str) -> None:
        self.id, self.about = secrets.token_hex(8), about
        self.ended = threading.Event()
        self.began = self._watched = time.monotonic()
        self.seconds = 0.0
        self.is_stopped = self._is_apart = False
        self._work, self._project = work, project
        self._answer: Any = None
        self._error: Error | None = None
        project.warehouse.only_read()
        for task in (self._ask, self._watch):
            threading.Thread(target=task, name="bqfeed question", daemon=True).start()

    def is_answered(self, seconds: float = 0) -> bool:
        """To ask is to show that somebody still waits for it."""
        self._watched = time.monotonic() + seconds
        return self.ended.wait(seconds)

    def answer(self) -> Any:
        """Raises its failure, or Unanswered if that takes more than a moment."""
        if not self.is_answered(_TURN):
            raise Unanswered(self)
        if self._error:
            raise self._error
        return self._answer

    def _ask(self) -> None:
        try:
            if not self._try(nullcontext()) and not self.is_stopped:
                self._is_apart = True
                self._try(self._project.warehouse.apart())
        except (Error, OSError) as error:
            self._error = error if isinstance(error, Error) else Error(str(error))
        except Exception:  # one bad question must not leave its page waiting
            self._error = Error(traceback.format_exc())
        finally:
            self._error = Error("It was stopped.") if self.is_stopped else self._error
            self.seconds = time.monotonic() - self.began
            self.ended.set()

    def _try(self, setting: Any) -> bool:
        try:
            with setting:
                self._answer = self._work(self._project)
        except KeyboardInterrupt:
            return False
        return True

    def _watch(self) -> None:
        warehouse = self._project.warehouse
        while not self.ended.wait(_TICK):
            now = time.monotonic()
            self.is_stopped |= now > self._watched + _UNWATCHED
            is_in_the_way = (
                warehouse.is_exclusive and not self._is_apart and now > self.began + _TURN
            )
            if self.is_stopped or is_in_the_way:
                warehouse.interrupt()


class Unanswered(Exception):
    def __init__(self, question: Question) -> None:
        self.question = question


class Questions:
    def __init__(self, open_project: Callable[[], Project]) -> None:
        self._open_project = open_project
        self._asked: dict[object, Question] = {}
        self._lock = threading.Lock()

    def ask(self, key: object, work: Callable[[Project], Any], about: str = "") -> Question:
        """The one that was last asked under this key, if that is kept."""
        with self._lock:
            if not (question := self._asked.pop(key, None)):
                running = [each for each in self._asked.values() if not each.ended.is_set()]
                for each in running[: max(len(running) + 1 - _MOST_RUNNING, 0)]:
                    each.is_stopped = True
                question = Question(work, self._open_project(), about)
            self._asked = dict([*list(self._asked.items())[-_MOST_KEPT:], (key, question)])
            return question

    def forget(self, question: Question) -> None:
        with self._lock:
            self._asked = {key: own for key, own in self._asked.items() if own is not question}

    def find(self, id: str) -> Question | None:
        return next((each for each in self._asked.values() if each.id == id), None)

    def stop_all(self) -> None:
        for question in list(self._asked.values()):
            question.is_stopped = True
            question.ended.wait(2 * _TICK)
