"""A run's metrics, from its logits on all the stored rows of the sets."""

from collections.abc import Collection

import numpy as np

from raydebias.analysis.scores import Scorer, measured
from raydebias.audit.reliance import Probe
from raydebias.data.leaks import is_published
from raydebias.data.spec import DataSpec
from raydebias.record.values import PROBE
from raydebias.study.study_data import StudyData


class Measure:
    """It holds only the sets in `names`."""

    def __init__(self, spec: DataSpec, data: StudyData, names: Collection[str], probe: Probe | None = None) -> None:
        self.spec, self.probe, task = spec, probe, data.task
        self.left_out = {name: data.leaks[name].left_out for name in names}
        self.counted = {name: task.sets[name].without(self.left_out[name]) for name in names}
        self.scorers = {name: Scorer(scored, task.labels, spec.collapse) for name, scored in self.counted.items()}
        cut = (name for name, rows in self.left_out.items() if rows and is_published(spec, name))
        self.as_published = {name: Scorer(task.sets[name], task.labels, spec.collapse) for name in cut}

    def __call__(self, stored: dict[str, np.ndarray]) -> dict[str, float]:
        logits = {name: np.delete(values, self.left_out.get(name, ()), axis=0) for name, values in stored.items()}
        metrics = measured(self.scorers, logits)
        for name in self.as_published.keys() & stored.keys():
            metrics[f"{name}/accuracy_on_all_rows"] = self.as_published[name].by_metric(stored[name], "accuracy")
        for axis in (*self.spec.objectives, *self.spec.test_objectives):
            if not axis.only_set and set(axis.sets) <= set(logits):
                metrics[axis.key] = axis.of(metrics)
        if self.probe and PROBE in logits:
            test = self.spec.in_domain.sets("test")[0]
            metrics |= self.probe.metrics(logits[PROBE], self.counted[test].pairs, logits[test])
        return metrics

    def selection_scores(self, stored: dict[str, np.ndarray]) -> list[float]:
        metrics = self(stored)
        return [axis.of(metrics) for axis in self.spec.objectives]
