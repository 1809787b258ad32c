"""Whether a method's gain survives a change of model. Each model's gain is over its own tuned baseline."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from raydebias.analysis import selection
from raydebias.analysis.findings import Findings, find
from raydebias.analysis.frontier import Point
from raydebias.data.augment import KEYS
from raydebias.record import members
from raydebias.record.folder import Record
from raydebias.record.paths import Paths
from raydebias.record.values import Run
from raydebias.spec.fields import BASELINE


@dataclass(frozen=True)
class AcrossModels:
    folder: Path
    studies: dict[str, Findings]  # by model
    methods: dict[str, dict[str, Point]]  # then by model
    unfinished: list[str]  # the models that have no confirmed baseline

    def better_on(self, method: str) -> list[str]:
        return [model for model, point in self.methods[method].items() if point.verdict == "better"]

    def survives(self, method: str) -> bool:
        """Every model's test must pass, so this needs no further correction."""
        return len(self.better_on(method)) == len(self.studies) > 1 and not self.unfinished


def _method(run: Run) -> str | None:
    """With what it adds. Plain training, as in a control, is no method."""
    parts = [run.arm] * (run.arm not in ("none", BASELINE)) + [key for key in KEYS if key in run.setting]
    return " + ".join(parts) or None


def _best_of_each_method(findings: Findings) -> dict[str, Point]:
    """By the study's own rule, on the selection sets."""
    record, configs = findings.record, dict[str, list[str]]()
    for config, runs in findings.runs.items():
        if runs[0].origin != "imported" and (method := _method(runs[0])):
            configs.setdefault(method, []).append(config)
    chosen = {
        method: selection.best_within(record, record.spec.confirm.within, own)
        or selection.best_within(record, 100, own)
        for method, own in configs.items()
    }
    return {method: point for method, config in chosen.items() if (point := findings.main.point(config))}


def across_models(folder: Path, known: Mapping[str, Findings]) -> AcrossModels:
    listed = members.load(folder)
    begun = {n: known.get(n) or find(Record.open(own)) for n, own in listed.items() if Paths(own).manifest.exists()}
    studies, methods = {name: each for name, each in begun.items() if each.confirmed}, dict[str, dict[str, Point]]()
    for model, findings in studies.items():
        for method, point in _best_of_each_method(findings).items():
            methods.setdefault(method, {})[model] = point
    return AcrossModels(folder, studies, methods, [name for name in listed if name not in studies])
