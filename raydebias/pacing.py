"""Keeps work that grows with a study from taking a growing share of the driver's time."""

import math
import threading
import time
from collections.abc import Callable
from typing import Generic, TypeVar

Answer = TypeVar("Answer")
_MOST_OF_THE_TIME = 0.015


class Paced(Generic[Answer]):
    """Calls a function, or gives its last answer where calling so soon again would take too much of the time."""

    def __init__(self, function: Callable[[], Answer]) -> None:
        self._function, self._due = function, -math.inf
        self._turn = threading.Lock()  # else two threads would both work out one answer

    def __call__(self) -> Answer:
        with self._turn:
            if time.monotonic() >= self._due:
                began = time.thread_time()
                self._answer = self._function()
                self._due = time.monotonic() + (time.thread_time() - began) / _MOST_OF_THE_TIME
            return self._answer
