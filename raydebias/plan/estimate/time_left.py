"""How long a study has left on this machine: the work to come, at the speed of the runs so far."""

from collections.abc import Mapping
from typing import Any

from raydebias.plan.estimate.forecast import Forecast, steps_of
from raydebias.plan.jobs import sets_of
from raydebias.plan.sizes import StudySizes
from raydebias.record.folder import Record
from raydebias.record.values import Status
from raydebias.steps.graph import Step, in_order
from raydebias.steps.runs import step_of
from raydebias.steps.stored_layers import LayerPlan
from raydebias.train.setting import Setting

Progress = Mapping[str, Mapping[str, Any]]  # of the runs in flight, by id
SCORING = 0.3  # of the time that training on the same pair takes
_SECONDS_TO_JUDGE = 15  # of training, before any run has finished


class Clock:
    """Work is counted in tokens trained on."""

    def __init__(self, record: Record, sizes: StudySizes, at_once: int, layers: LayerPlan | None = None) -> None:
        def making(step: Step) -> float:
            work = step.work(sizes.training, record.spec.train)
            return work.share * (work.trained_tokens + SCORING * work.scored_tokens)

        def scoring(sets: tuple[str, ...], setting: Setting) -> float:
            return (
                SCORING * sizes.scored_tokens(sets) * sizes.training.share(setting.training_layers(record.spec.train))
            )

        self.record, self.at_once = record, at_once
        self._work = Forecast(record.spec, record, making, scoring, layers)
        earlier = [run for run in record.where() if run.finished]  # perhaps on another machine
        self._earlier_runs, self._earlier_steps = {run.run_id for run in earlier}, set(in_order(steps_of(earlier)))

    def seconds_left(self, progress: Progress, search_runs: int | None = None) -> float | None:
        """With the search ending at `search_runs`, or else as planned."""
        record, work, underway = self.record, self._work, 0.0
        timed = [run for run in record.where(status=Status.COMPLETE) if run.run_id not in self._earlier_runs]
        timed = [run for run in timed if not run.setting.untouched]  # it says nothing of training
        seconds = sum(run.seconds for run in timed)
        for run_id, so_far in progress.items():
            if so_far and not (run := record.runs[run_id]).finished:
                underway += work.making(step_of(run.setting, run.seed)) * so_far["step"] / so_far["steps"]
                seconds += so_far["seconds"]
        if not timed and seconds < _SECONDS_TO_JUDGE:
            return None
        done = underway + work.of_steps([*steps_of(timed), *work.stored_so_far()], self._earlier_steps)
        done += sum(work.scoring(sets_of(record.spec, run.stage), run.setting) for run in timed)
        left = work.left(search_runs or record.manifest.search_runs)
        return max(0.0, left - underway) * seconds / done / self.at_once
