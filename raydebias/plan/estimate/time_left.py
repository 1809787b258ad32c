"""How long a study has left on this machine: the work to come, at the speed of the runs so far."""

from collections.abc import Mapping
from typing import Any

from raydebias.plan.estimate.forecast import Forecast, SetNames, steps_of
from raydebias.plan.jobs import sets_of
from raydebias.plan.sizes import StudySizes
from raydebias.record.folder import Record
from raydebias.record.values import Status
from raydebias.steps.graph import Step, in_order
from raydebias.steps.runs import step_of
from raydebias.steps.stored_layers import LayerPlan
from raydebias.train.setting import Setting

Progress = Mapping[str, Mapping[str, Any]]  # of the runs in flight, by id
SCORING_SHARE = 0.3  # scoring a pair takes this share of the time that training on it does
_SECONDS_TO_JUDGE = 15  # until a run has finished, the speed is unknown for this much training


class Clock:
    """Says how long a running study has left. It counts work in tokens that the whole model trains on."""

    def __init__(self, record: Record, sizes: StudySizes, at_once: int, layers: LayerPlan | None = None) -> None:
        recipe = record.spec.train

        def making(step: Step) -> float:
            work = step.work(sizes.training, recipe)
            return work.share * (work.trained_tokens + SCORING_SHARE * work.scored_tokens)

        def scoring(sets: SetNames, setting: Setting) -> float:
            return SCORING_SHARE * sizes.scored_tokens(sets) * sizes.training.share(setting.training_layers(recipe))

        self.record = record
        self.at_once = at_once
        self._forecast = Forecast(record.spec, record, making, scoring, layers)
        # Runs that an earlier command finished may have had another machine, so they are not timed.
        earlier_runs = [run for run in record.where() if run.finished]
        self._earlier_run_ids = {run.run_id for run in earlier_runs}
        self._earlier_steps = set(in_order(steps_of(earlier_runs)))

    def seconds_left(self, progress: Progress, search_runs: int | None = None) -> float | None:
        """Returns None while the speed is unknown. The search ends after `search_runs`, or else as planned."""
        record = self.record
        forecast = self._forecast
        new_runs = [run for run in record.where(status=Status.COMPLETE) if run.run_id not in self._earlier_run_ids]
        timed_runs = [run for run in new_runs if not run.setting.untouched]
        seconds_spent = sum(run.seconds for run in timed_runs)

        work_in_flight = 0.0
        for run_id, so_far in progress.items():
            run = record.runs[run_id] if so_far else None
            if run and not run.finished:
                work_in_flight += forecast.making(step_of(run.setting, run.seed)) * so_far["step"] / so_far["steps"]
                seconds_spent += so_far["seconds"]
        if not timed_runs and seconds_spent < _SECONDS_TO_JUDGE:
            return None

        finished_steps = [*steps_of(timed_runs), *forecast.stored_so_far()]
        work_done = work_in_flight + forecast.of_steps(finished_steps, self._earlier_steps)
        work_done += sum(forecast.scoring(sets_of(record.spec, run.stage), run.setting) for run in timed_runs)
        work_left = forecast.left(search_runs or record.manifest.search_runs) - work_in_flight
        return max(0.0, work_left) * seconds_spent / work_done / self.at_once
