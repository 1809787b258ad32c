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
    """Each model's reference, and each method's best configuration with each model."""

    baselines: dict[str, Point]  # by model
    methods: dict[str, dict[str, Point]]  # by method, and then by model
    unfinished: list[str]  # the models that have no confirmed baseline

    def better_on(self, method: str) -> list[str]:
        """The models with which the method has a clear gain."""
        return [model for model, point in self.methods[method].items() if point.verdict == BETTER]

    def survives(self, method: str) -> bool:
        """Whether the method's gain is clear with every model. All tests must pass, so none needs more correction."""
        return len(self.better_on(method)) == len(self.baselines) > 1 and not self.unfinished


def method_parts(config: Configuration) -> list[str]:
    """A configuration's loss, and each key that adds rows to it. Plain training, as in a control, has no parts."""
    loss = [config.arm] if config.arm and config.arm not in ("none", BASELINE, ORIGINAL) else []
    return [*loss, *(key for key in KEYS if key in config.setting)]


def _best_of_each_method(results: Results) -> dict[str, str]:
    """Each method's best configuration in one model's study, by that study's rule on the selection sets."""
    if not results.search:
        return {}
    configs_by_method: dict[str, list[str]] = {}
    for key, config in results.configs.items():
        parts = method_parts(config)
        if parts:
            configs_by_method.setdefault(" + ".join(parts), []).append(key)
    best = {method: results.search.preferred(configs) for method, configs in configs_by_method.items()}
    return {method: config for method, config in best.items() if config}


def across_models(differences: Differences, members: Mapping[str, Results | None]) -> AcrossModels:
    """`differences` is of the table that joins the models, and `members` has each model's own table, if confirmed."""
    joined = differences.results
    baselines = {}
    methods: dict[str, dict[str, Point]] = {}
    for model, results in members.items():
        if not results:
            continue
        x, y = joined.axes
        points = {
            point.name: replace(point, name=joined.configs[point.name].name)
            for point in differences.points(x, y, model)
        }
        baselines[model] = points[joined.references[model]]
        for method, config in _best_of_each_method(results).items():
            methods.setdefault(method, {})[model] = points[key_in(model, config)]
    unfinished = [model for model, results in members.items() if not results]
    return AcrossModels(baselines, methods, unfinished)
