"""Keeps the repeated analysis of a running study from taking a growing share of the driver's time."""

import math
import threading
import time
from collections.abc import Callable
from typing import Generic, TypeVar

Result = TypeVar("Result")
_MOST_SHARE_OF_TIME = 0.015


class Throttled(Generic[Result]):
    """Calls a function, or returns its last result where calling it again so soon would take too much of the time."""

    def __init__(self, function: Callable[[], Result]) -> None:
        self._function = function
        self._next_call_at = -math.inf
        self._lock = threading.Lock()  # two threads must not both work out the same result

    def __call__(self) -> Result:
        with self._lock:
            if time.monotonic() >= self._next_call_at:
                started = time.thread_time()
                self._result = self._function()
                seconds_taken = time.thread_time() - started
                self._next_call_at = time.monotonic() + seconds_taken / _MOST_SHARE_OF_TIME
            return self._result
