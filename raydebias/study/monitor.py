"""While trials run: reads their progress, shows it, and passes it to MLflow, all off the search's thread."""

import contextlib
import json
import math
import threading
import time
from collections.abc import Iterator
from datetime import timedelta
from typing import Any

from rich.console import Console
from rich.live import Live
from rich.table import Table
from rich.text import Text

from raydebias.analysis.throttling import Throttled
from raydebias.errors import cause_of
from raydebias.execution.queue import Queue
from raydebias.execution.trial import PROGRESS
from raydebias.io.storage import StorageError, redact
from raydebias.plan.estimate.forecast import Forecast
from raydebias.plan.estimate.time_left import Clock
from raydebias.record.ledger import Ledger
from raydebias.record.paths import work_store
from raydebias.record.values import Run, Status
from raydebias.tracking.mirror import Tracker

_RECENT_RUNS = 10
_TRACKING_SECONDS = _CLOCK_SECONDS = 5
_STOP_SECONDS = 3  # an interrupted study does not wait longer for MLflow


class Monitor:
    def __init__(self, ledger: Ledger, console: Console, clock: Clock, live: bool) -> None:
        self.record, self.store, self.console, self._clock = ledger.record, ledger.store, console, clock
        self.tracker, self._objectives = Tracker(self.record), self.record.spec.data.objectives
        self.queue: Queue | None = None
        self._live = live and console.is_terminal  # it would write over a debugger's prompt
        self._runs = Forecast(self.record.spec, self.record, scoring=lambda *_: 1)
        self._progress: dict[str, dict[str, Any]] = {}
        self._status_line, self._judged = "", -math.inf
        self._foretold = self._has_announced = False
        self._outlook = Throttled(lambda: (self._total_runs(), self.seconds_left()))
        self._stopping = threading.Event()

    @property
    def _in_flight(self) -> list[str]:
        jobs = list(queue.in_flight.values()) if (queue := self.queue) else []
        return [job.id for job in jobs if job.run]

    @contextlib.contextmanager
    def watching(self) -> Iterator[None]:
        live = Live(console=self.console, auto_refresh=False, transient=True, redirect_stdout=False)
        tracking = threading.Thread(target=self._keep_tracking, daemon=True)
        showing = threading.Thread(target=self._keep_showing, args=[live], daemon=True)
        patience: float | None = _STOP_SECONDS
        with live if self._live else contextlib.nullcontext():
            tracking.start()
            showing.start()
            try:
                yield
                patience = None
            finally:
                self.queue = None
                self._stopping.set()
                showing.join(_STOP_SECONDS)
                tracking.join(patience)

    def _keep_showing(self, live: Live) -> None:
        while not self._stopping.wait(1):
            with contextlib.suppress(StorageError):  # the trial reports it
                stores = {run_id: work_store(self.store, run_id) for run_id in self._in_flight}
                self._progress = {run_id: json.loads(store.read(PROGRESS) or "{}") for run_id, store in stores.items()}
            if (self._live or not self._foretold) and time.monotonic() - self._judged > _CLOCK_SECONDS:
                self._status_line, self._judged = self._status(), time.monotonic()
            if self._live:
                live.update(self._table(), refresh=True)

    def _keep_tracking(self) -> None:
        """MLflow is a view of the record, so no fault in it may stop a study."""
        warned = last = False
        while not (self._any_progress() or self._stopping.wait(0.2)):
            pass  # MLflow takes seconds to start, which the first trials should not wait for
        while not last:
            last = self._stopping.is_set()
            flying = {run_id: self._progress.get(run_id, {}) for run_id in self._in_flight}
            try:
                self.tracker.catch_up(flying)
            except Exception as error:
                if not warned:
                    self.console.print(f"MLflow is not taking runs; they will be sent later. {redact(cause_of(error))}")
                warned = True
            self._stopping.wait(_TRACKING_SECONDS)

    def _any_progress(self) -> bool:
        return any(self._progress.values()) or self._has_announced

    def seconds_left(self, search_runs: int | None = None) -> float | None:
        return self._clock.seconds_left(self._progress, search_runs)

    def announce(self, run: Run) -> None:
        """A log file gets a line a run in place of the live table."""
        self._has_announced = True
        if not self._live:
            scores = f"failed: {run.cause}" if run.cause else "stopped early"
            if run.status == Status.COMPLETE:
                scores = ", ".join(f"{axis.name} {run.score(axis):.1%}" for axis in self._objectives)
            self.console.print(
                f"[{self._status()}] {run.stage}: {self.tracker.names.of(run)}, seed {run.seed}: {scores}"
            )

    def _cells(self, run: Run) -> list[str]:
        progress = self._progress.get(run.run_id)
        running = f"{progress['step'] / progress['steps']:.0%}" if progress else "starting"
        state = {"complete": f"{run.seconds:.0f} s", "unfinished": running}.get(run.status, run.status)
        scores = [f"{run.score(axis):.1%}" if run.status == Status.COMPLETE else "" for axis in self._objectives]
        return [run.stage, self.tracker.names.of(run), str(run.seed), state, *scores]

    def _finished_runs(self) -> int:
        return sum(bool(run.finished) for run in self.record.where())

    def _total_runs(self) -> int:
        return self._finished_runs() + round(self._runs.left(self.record.manifest.search_runs))

    def _status(self) -> str:
        finished, (total, left) = self._finished_runs(), self._outlook()
        spec, planned = self.record.spec, self.record.manifest.search_runs
        searching = sum(bool(run.finished) for run in self.record.searched()) < planned
        text = f"{finished} of {'about ' if searching and spec.fresh_seeds else ''}{max(finished, total)} runs"
        if left is not None:
            text += f", {timedelta(seconds=round(left))} left"
            if not self._foretold:
                self._foretold = True
                self.console.print(f"  Time:    about {math.ceil(left / 60):,} min more here, confirmation included")
        return text

    def _table(self) -> Table:
        flying = [self.record.runs[run_id] for run_id in self._in_flight]
        recent = sorted((run for run in self.record.where() if run.finished), key=lambda run: run.finished or 0)
        table = Table("stage", "configuration", "seed", "progress", *(axis.name for axis in self._objectives), box=None)
        table.title, table.title_justify = Text(f"{self.record.spec.name}: {self._status_line}"), "left"
        for run in [*recent[-_RECENT_RUNS:], *flying]:
            table.add_row(*map(Text, self._cells(run)), style={"failed": "red", "unfinished": "bold"}.get(run.status))
        return table
