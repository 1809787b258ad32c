"""Writes everything that is derived from a folder's results."""

from dataclasses import asdict
from typing import Any

import numpy as np

from raydebias.analysis.findings import Findings
from raydebias.analysis.recommendation import objection, recommended
from raydebias.analysis.selection import SearchOutcome
from raydebias.analysis.threshold import ALPHAS
from raydebias.report import across_models, tables
from raydebias.report.answer import answer, selection_rule
from raydebias.report.cautions import missing
from raydebias.report.main_table import main_table
from raydebias.report.paper_table import paper_table


def _of_search(findings: Findings, search: SearchOutcome) -> dict[str, Any]:
    study, results = findings.study, findings.results
    return {
        "confirmed": results.confirmed,
        "generated": study.manifest.generated,
        "selection_rule": selection_rule(study),
        "baseline_tuned": len(search.baselines) > 1,
        "search": {arm: asdict(effort) for arm, effort in findings.efforts.items()},
        "recommended": recommended(findings),
        "not_recommended_because": objection(findings),
        "search_pick": search.pick,
        "pick_is_worse_on": list(map(asdict, findings.harms(str(search.pick)))),
        "edit_check": asdict(findings.edit_check) if findings.edit_check else None,
        "overlap": {name: asdict(overlap) for name, overlap in results.overlaps.items()},
        "in_domain_pick": search.in_domain_pick,
        "collapse": study.spec.data.collapse,
        "missing": missing(findings),
        "contributions": list(map(asdict, findings.contributions)),
        "by_resemblance": findings.by_resemblance,
        "transfer": asdict(findings.transfer) if findings.transfer else None,
    }


def summary(findings: Findings) -> dict[str, Any]:
    """frontier.json. Outside its sentences, it has the stored names."""
    results, found = findings.results, dict[str, Any](answer=answer(findings))
    if findings.across_models:
        return found | across_models.as_json(findings.across_models)
    found |= {"baseline": results.reference, "x": None, "y": None, "configs": [], "losses": []}
    for view in findings.views[:1]:
        found |= {"x": view.across.key, "y": view.up.key, "configs": findings.rows(view), "chance": view.chance}
        found["less_bias"] = None if view.less_bias is None else np.column_stack([ALPHAS, view.less_bias]).tolist()
        found["losses"] = [loss.as_json() for loss in view.losses]
        found["x_is_mean_of"], found["y_is_mean_of"] = ([p.key for p in axis.parts] for axis in (view.across, view.up))
    if results.search:
        found |= _of_search(findings, results.search)
    else:
        found["scores"] = paper_table([findings.differences]).records()
    return found | {
        "names": {**results.names.others, **results.names.given},
        "short_names": {config: results.label(config) for config in results.configs},
        "effects": [effect.as_json() for effect in findings.effects],
        "imported": [key for key, config in results.configs.items() if config.imported],
        "groups": {
            name: {config: list(map(asdict, scores)) for config, scores in own.items()}
            for name, own in findings.groups.items()
        },
        "losses_on_other_sets": {view.up.name: [loss.as_json() for loss in view.losses] for view in findings.views[1:]},
        "other_sets": {view.up.name: findings.rows(view) for view in findings.views[1:]},
    }


def headline_table(findings: Findings) -> tables.Table:
    """What table.md and table.tex hold."""
    if findings.across_models:
        return across_models.table(findings, findings.across_models)
    if findings.results.search:
        return main_table(findings, findings.main)
    return paper_table([findings.differences]).table()
