"""A limit on one command's time. The search ends in time to confirm, and whatever is running at the limit stops."""

import contextlib
import signal
import time
from collections.abc import Iterator
from dataclasses import dataclass, field

from raydebias.errors import RaydebiasError

_MARGIN = 1.25  # The estimate of the time left may be too low by this factor.
_REPORT_SECONDS = 20


@dataclass(frozen=True)
class Budget:
    hours: float | None
    began: float = field(default_factory=time.monotonic)

    def allows(self, seconds: float | None) -> bool:
        """Whether there is time for so many more seconds of training, and then for the report."""
        return self.hours is None or _MARGIN * (seconds or 0) + _REPORT_SECONDS < self._seconds_left(self.hours)

    @contextlib.contextmanager
    def enforced(self) -> Iterator[None]:
        """At the limit, interrupts the block as Ctrl-C does, which every library on the way already handles."""
        if self.hours is None:
            yield
            return
        previous_handler = signal.signal(signal.SIGALRM, signal.default_int_handler)
        try:
            signal.setitimer(signal.ITIMER_REAL, max(1e-3, self._seconds_left(self.hours)))
            yield
        except KeyboardInterrupt:
            if self._seconds_left(self.hours) > 0:  # The user pressed Ctrl-C.
                raise
            raise RaydebiasError(
                f"The budget of {self.hours:g} hours is spent. Finished runs are safe, and the same command resumes."
            ) from None
        finally:
            signal.setitimer(signal.ITIMER_REAL, 0)
            signal.signal(signal.SIGALRM, previous_handler)

    def _seconds_left(self, hours: float) -> float:
        return 3600 * hours - (time.monotonic() - self.began)
