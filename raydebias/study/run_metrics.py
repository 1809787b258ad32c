"""Turns a run's logits into its metrics."""

from collections.abc import Collection

import numpy as np

from raydebias.analysis.scores import Scorer, measured
from raydebias.audit.reliance import Probe
from raydebias.data.leaks import is_published
from raydebias.data.spec import DataSpec
from raydebias.record.values import PROBE
from raydebias.study.study_data import StudyData


class RunMetrics:
    """Scores logits on the sets in `set_names`. It holds no other set, so it can be sent to the search's workers."""

    def __init__(self, spec: DataSpec, data: StudyData, set_names: Collection[str], probe: Probe | None = None) -> None:
        task = data.task
        self.spec = spec
        self.probe = probe
        self.left_out = {name: data.leaks[name].left_out for name in set_names}
        self.counted = {name: task.sets[name].without(self.left_out[name]) for name in set_names}
        self.scorers = {name: Scorer(scored, task.labels, spec.collapse) for name, scored in self.counted.items()}
        # Papers score all the rows of a published set, so that score is kept too.
        self.scorers_of_all_rows = {
            name: Scorer(task.sets[name], task.labels, spec.collapse)
            for name, rows in self.left_out.items()
            if rows and is_published(spec, name)
        }

    def __call__(self, all_logits: dict[str, np.ndarray]) -> dict[str, float]:
        """`all_logits` has a row for each row of each set, whether or not that counts towards a score."""
        logits = {name: np.delete(rows, self.left_out.get(name, ()), axis=0) for name, rows in all_logits.items()}
        metrics = measured(self.scorers, logits)
        for name in self.scorers_of_all_rows.keys() & all_logits.keys():
            accuracy = self.scorers_of_all_rows[name].by_metric(all_logits[name], "accuracy")
            metrics[f"{name}/accuracy_on_all_rows"] = accuracy
        for objective in (*self.spec.objectives, *self.spec.test_objectives):
            if not objective.only_set and set(objective.sets) <= set(logits):
                metrics[objective.key] = objective.of(metrics)
        if self.probe and PROBE in logits:
            test_name = self.spec.in_domain.sets("test")[0]
            metrics |= self.probe.metrics(logits[PROBE], self.counted[test_name].pairs, logits[test_name])
        return metrics

    def selection_scores(self, all_logits: dict[str, np.ndarray]) -> list[float]:
        """The run's score on each of the search's two objectives."""
        metrics = self(all_logits)
        return [objective.of(metrics) for objective in self.spec.objectives]
