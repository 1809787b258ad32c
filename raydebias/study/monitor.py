"""Reads the trials' progress, shows it and passes it to MLflow, in threads that do not hold the search up."""

import contextlib
import json
import math
import threading
import time
from collections.abc import Callable, Iterator
from datetime import timedelta
from typing import Any

from rich.console import Console
from rich.live import Live
from rich.table import Table
from rich.text import Text

from raydebias.analysis.set_names import axis_names
from raydebias.analysis.throttling import Throttled
from raydebias.errors import cause_of
from raydebias.execution.trial import PROGRESS
from raydebias.io.storage import StorageError, redact
from raydebias.plan.estimate.forecast import Forecast
from raydebias.plan.estimate.time_left import Clock
from raydebias.record.ledger import Ledger
from raydebias.record.paths import work_store
from raydebias.record.values import Run, Status
from raydebias.tracking.mirror import Tracker

_RECENT_RUNS_SHOWN = 10
_SECONDS_BETWEEN_TRACKING = 5
_SECONDS_BETWEEN_ESTIMATES = 5
_SECONDS_TO_STOP = 3  # An interrupted study waits no longer than this for MLflow.
_ROW_STYLES = {Status.FAILED: "red", Status.UNFINISHED: "bold"}


class Monitor:
    """`runs_in_flight` gives the ids of the runs that workers have now.

    With `live`, a terminal shows a table that updates. It would write over a debugger's prompt, so --serial has none.
    """

    def __init__(
        self, ledger: Ledger, console: Console, clock: Clock, runs_in_flight: Callable[[], list[str]], live: bool
    ) -> None:
        self.record = ledger.record
        self.store = ledger.store
        self.console = console
        self.tracker = Tracker(self.record)
        self._clock = clock
        self._runs_in_flight = runs_in_flight
        self._is_live = live and console.is_terminal
        axes = self.record.spec.data.objectives
        self._axes_by_name = dict(zip(axis_names(axes, "select"), axes, strict=True))
        self._run_counter = Forecast(self.record.spec, self.record, scoring=lambda *_: 1)
        self._total_runs_and_seconds_left = Throttled(lambda: (self._total_runs(), self.seconds_left()))
        self._progress: dict[str, dict[str, Any]] = {}
        self._status_line = ""
        self._estimated_at = -math.inf
        self._has_printed_time = False
        self._has_announced = False
        self._stopping = threading.Event()

    @contextlib.contextmanager
    def watching(self) -> Iterator[None]:
        display = Live(console=self.console, auto_refresh=False, transient=True, redirect_stdout=False)
        tracking_thread = threading.Thread(target=self._keep_tracking, daemon=True)
        showing_thread = threading.Thread(target=self._keep_showing, args=[display], daemon=True)
        has_finished = False
        with display if self._is_live else contextlib.nullcontext():
            tracking_thread.start()
            showing_thread.start()
            try:
                yield
                has_finished = True
            finally:
                self._stopping.set()
                showing_thread.join(_SECONDS_TO_STOP)
                tracking_thread.join(None if has_finished else _SECONDS_TO_STOP)

    def seconds_left(self, search_runs: int | None = None) -> float | None:
        return self._clock.seconds_left(self._progress, search_runs)

    def announce(self, run: Run) -> None:
        """Prints a line for a finished run, where there is no live table."""
        self._has_announced = True
        if self._is_live:
            return
        if run.status == Status.COMPLETE:
            outcome = ", ".join(f"{name} {run.score(axis):.1%}" for name, axis in self._axes_by_name.items())
        else:
            outcome = f"failed: {run.cause}" if run.cause else "stopped early"
        self.console.print(f"[{self._status()}] {run.stage}: {self.tracker.names.of(run)}, seed {run.seed}: {outcome}")

    def _in_flight(self) -> list[str]:
        return [] if self._stopping.is_set() else self._runs_in_flight()

    def _keep_showing(self, display: Live) -> None:
        while not self._stopping.wait(1):
            with contextlib.suppress(StorageError):  # The trial reports a fault of the storage.
                self._progress = {run_id: self._read_progress(run_id) for run_id in self._in_flight()}
            needs_status = self._is_live or not self._has_printed_time
            if needs_status and time.monotonic() - self._estimated_at > _SECONDS_BETWEEN_ESTIMATES:
                self._status_line = self._status()
                self._estimated_at = time.monotonic()
            if self._is_live:
                display.update(self._table(), refresh=True)

    def _read_progress(self, run_id: str) -> dict[str, Any]:
        return json.loads(work_store(self.store, run_id).read(PROGRESS) or "{}")

    def _keep_tracking(self) -> None:
        """Sends runs to MLflow. That is only a view of the record, so no fault in it stops the study."""
        # MLflow takes seconds to start, which the first trials should not wait for.
        while not (any(self._progress.values()) or self._has_announced or self._stopping.wait(0.2)):
            pass
        has_warned = False
        is_last_round = False
        while not is_last_round:
            is_last_round = self._stopping.is_set()
            try:
                self.tracker.catch_up({run_id: self._progress.get(run_id, {}) for run_id in self._in_flight()})
            except Exception as error:
                if not has_warned:
                    self.console.print(f"MLflow is not taking runs; they will be sent later. {redact(cause_of(error))}")
                has_warned = True
            self._stopping.wait(_SECONDS_BETWEEN_TRACKING)

    def _finished_runs(self) -> int:
        return sum(bool(run.finished) for run in self.record.where())

    def _total_runs(self) -> int:
        return self._finished_runs() + round(self._run_counter.left(self.record.manifest.search_runs))

    def _status(self) -> str:
        """Says how many runs are done and how long is left. The first estimate is also printed, for a log file."""
        finished = self._finished_runs()
        total, seconds_left = self._total_runs_and_seconds_left()
        is_searching = sum(bool(run.finished) for run in self.record.searched()) < self.record.manifest.search_runs
        hedge = "about " if is_searching and self.record.spec.fresh_seeds else ""
        status = f"{finished} of {hedge}{max(finished, total)} runs"
        if seconds_left is None:
            return status
        if not self._has_printed_time:
            self._has_printed_time = True
            minutes = math.ceil(seconds_left / 60)
            self.console.print(f"  Time:    about {minutes:,} min more here, confirmation included")
        return f"{status}, {timedelta(seconds=round(seconds_left))} left"

    def _table(self) -> Table:
        running = [self.record.runs[run_id] for run_id in self._in_flight()]
        finished = sorted((run for run in self.record.where() if run.finished), key=lambda run: run.finished or 0)
        score_headings = list(self._axes_by_name)
        title = Text(f"{self.record.spec.name}: {self._status_line}")
        table = Table(
            "stage", "configuration", "seed", "progress", *score_headings, box=None, title=title, title_justify="left"
        )
        for run in [*finished[-_RECENT_RUNS_SHOWN:], *running]:
            table.add_row(*map(Text, self._cells(run)), style=_ROW_STYLES.get(run.status))
        return table

    def _cells(self, run: Run) -> list[str]:
        state = str(run.status)
        scores = [""] * len(self._axes_by_name)
        if run.status == Status.COMPLETE:
            state = f"{run.seconds:.0f} s"
            scores = [f"{run.score(axis):.1%}" for axis in self._axes_by_name.values()]
        elif run.status == Status.UNFINISHED:
            progress = self._progress.get(run.run_id)
            state = f"{progress['step'] / progress['steps']:.0%}" if progress else "starting"
        return [run.stage, self.tracker.names.of(run), str(run.seed), state, *scores]
