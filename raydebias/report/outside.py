"""What can be said of a folder that holds only imported predictions."""

import numpy as np

from raydebias.analysis.findings import View
from raydebias.analysis.frontier import frontier
from raydebias.analysis.results import Results
from raydebias.analysis.scores import chance
from raydebias.data.task import is_hans
from raydebias.report.scene import Scene, colours_of, scene_from
from raydebias.report.tables import percent, points


def views(results: Results) -> list[View]:
    """The first imported set, unless it is HANS, against each of the others."""
    first, *others = sorted(results.objectives, key=lambda name: is_hans(results.sets[name].pairs))
    x, found = results.objectives[first].shown_as(results.names), []
    for y in (results.objectives[name].shown_as(results.names) for name in others):
        both = [name for name in results.configs if results.has(name, x) and results.has(name, y)]
        arms = {results.shown(name): np.array([results.scores(name, each) for each in (x, y)]).T for name in both}
        baseline = results.shown(str(results.baseline)) if results.baseline in both else None
        found += [View(x, y, chance(results.scorers, y), frontier(arms, baseline), {}, None)] if arms else []
    return found


def scene(results: Results, view: View) -> Scene:
    names = {name: name for name in map(results.shown, results.configs)}
    return scene_from(view, colours_of(names), names, "Every configuration is imported.")


def answer(results: Results) -> str:
    baseline = str(results.baseline)
    sentences = [f"These predictions were imported, and the first, {results.shown(baseline)}, is the baseline."]
    for name, objective in results.objectives.items():
        tests, said = results.against_baseline(objective), []
        for config in results.configs:
            if (own := results.scores(config, objective)) is not None:
                test = tests.get(config)
                verdict = f" ({points(test.difference)}, {test.verdict or 'too few runs to test'})" if test else ""
                said.append(f"{results.shown(config)} {percent(float(own.mean()))}{verdict}")
        sentences.append(f"On {results.shown(name)}: {', '.join(said)}.")
    return " ".join(sentences)
