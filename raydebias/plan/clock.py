"""How long a study has left on this machine: the work to come, at the speed of the runs so far."""

from collections.abc import Mapping
from typing import Any

from raydebias.data.pairs import Pairs
from raydebias.data.task import Task
from raydebias.plan.forecast import Forecast, Sizes
from raydebias.plan.jobs import sets_of
from raydebias.record.folder import Record

Progress = Mapping[str, Mapping[str, Any]]  # of the runs in flight, by id

SCORING = 0.3  # of the time that training on the same pair takes
_SECONDS_TO_JUDGE = 15  # of training, before any run has finished


class Clock:
    """Work is counted in tokens trained on."""

    def __init__(self, record: Record, task: Task, generated: Pairs | None, at_once: int) -> None:
        self.record, self.at_once, spec, sizes = record, at_once, record.spec, Sizes.of(task, generated)
        self._work = Forecast(
            spec, record, lambda each: sizes.tokens(spec, each), lambda name: SCORING * sizes.set_tokens.get(name, 0)
        )
        self._earlier = {run.run_id for run in record.where() if run.finished}  # perhaps on another machine

    def seconds_left(self, progress: Progress, search_runs: int | None = None) -> float | None:
        """With the search ending at `search_runs`, or else as planned."""
        record, runs, work = self.record, self.record.runs, self._work
        flying = {run_id: each for run_id, each in progress.items() if each and not runs[run_id].finished}
        underway = sum(work.trained(runs[run_id]) * each["step"] / each["steps"] for run_id, each in flying.items())
        timed = [run for run in record.where(status="complete") if run.run_id not in self._earlier]
        seconds = sum(run.seconds for run in timed) + sum(each["seconds"] for each in flying.values())
        if not timed and seconds < _SECONDS_TO_JUDGE:
            return None
        done = underway + sum(work.trained(run) + work.scored(sets_of(record.spec, run.stage)) for run in timed)
        left = work.left(search_runs or record.manifest.search_runs)
        return max(0.0, left - underway) * seconds / done / self.at_once
