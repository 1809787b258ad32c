"""Whether a method's gain survives a change of model. Each model's gain is over its own reference."""

from collections.abc import Mapping
from dataclasses import dataclass, replace

from raydebias.analysis.differences import Differences
from raydebias.analysis.frontier import Point
from raydebias.analysis.loading import key_in
from raydebias.analysis.results import Configuration, Results
from raydebias.analysis.verdict import BETTER
from raydebias.data.augment import KEYS
from raydebias.train.setting import BASELINE, ORIGINAL


@dataclass(frozen=True)
class AcrossModels:
    baselines: dict[str, Point]  # by model
    methods: dict[str, dict[str, Point]]  # then by model
    unfinished: list[str]  # the models that have no confirmed baseline

    def better_on(self, method: str) -> list[str]:
        return [model for model, point in self.methods[method].items() if point.verdict == BETTER]

    def survives(self, method: str) -> bool:
        """Every model's test must pass, so this needs no further correction."""
        return len(self.better_on(method)) == len(self.baselines) > 1 and not self.unfinished


def method_parts(config: Configuration) -> list[str]:
    """Its loss, and each key that adds rows to it. Plain training, as in a control, has no parts."""
    loss = [config.arm] if config.arm and config.arm not in ("none", BASELINE, ORIGINAL) else []
    return [*loss, *(key for key in KEYS if key in config.setting)]


def _best_of_each_method(study: Results) -> dict[str, str]:
    """By the study's own rule, on the selection sets."""
    configs = dict[str, list[str]]()
    for key, config in study.configs.items():
        if parts := method_parts(config):
            configs.setdefault(" + ".join(parts), []).append(key)
    return {method: best for method, own in configs.items() if study.search and (best := study.search.preferred(own))}


def across_models(differences: Differences, members: Mapping[str, Results | None]) -> AcrossModels:
    results, found = differences.results, AcrossModels({}, {}, [model for model, own in members.items() if not own])
    for model, study in members.items():
        if study:
            x, y = results.axes
            points = {
                one.name: replace(one, name=results.configs[one.name].name) for one in differences.points(x, y, model)
            }
            found.baselines[model] = points[results.references[model]]
            for method, config in _best_of_each_method(study).items():
                found.methods.setdefault(method, {})[model] = points[key_in(model, config)]
    return found
