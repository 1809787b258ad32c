"""The contents of frontier.json. Outside its sentences, it has the stored names of configurations and sets."""

from dataclasses import asdict
from typing import Any

import numpy as np

from raydebias.analysis.across_models import AcrossModels
from raydebias.analysis.findings import Findings, FrontierView
from raydebias.analysis.recommendation import objection, recommended
from raydebias.analysis.selection import SearchOutcome
from raydebias.analysis.threshold import ALPHAS
from raydebias.report.prose.answer import answer
from raydebias.report.prose.cautions import missing
from raydebias.report.prose.checklist import selection_rule
from raydebias.report.tables.scores_by_set import scores_by_set

Json = dict[str, Any]


def _models_fields(models: AcrossModels) -> Json:
    return {
        "unfinished": models.unfinished,
        "baselines": {model: asdict(point) for model, point in models.baselines.items()},
        "methods": {
            method: {
                "survives": models.survives(method),
                "models": {model: asdict(point) for model, point in points_by_model.items()},
            }
            for method, points_by_model in models.methods.items()
        },
    }


def _frontier_fields(findings: Findings, view: FrontierView) -> Json:
    return {
        "x": view.across.key,
        "y": view.up.key,
        "configs": findings.rows(view),
        "losses": [loss.as_json() for loss in view.losses],
        "chance": view.chance,
        "less_bias": None if view.less_bias is None else np.column_stack([ALPHAS, view.less_bias]).tolist(),
        "x_is_mean_of": [part.key for part in view.across.parts],
        "y_is_mean_of": [part.key for part in view.up.parts],
    }


def _search_fields(findings: Findings, search: SearchOutcome) -> Json:
    results, study = findings.results, findings.study
    return {
        "confirmed": results.confirmed,
        "generated": study.manifest.generated,
        "selection_rule": selection_rule(study),
        "baseline_tuned": len(search.baselines) > 1,
        "search": {arm: asdict(effort) for arm, effort in findings.efforts.items()},
        "recommended": recommended(findings),
        "not_recommended_because": objection(findings),
        "search_pick": search.pick,
        "pick_is_worse_on": [asdict(harm) for harm in findings.harms(str(search.pick))],
        "edit_check": asdict(findings.edit_check) if findings.edit_check else None,
        "overlap": {name: asdict(overlap) for name, overlap in results.overlaps.items()},
        "in_domain_pick": search.in_domain_pick,
        "collapse": study.spec.data.collapse,
        "missing": missing(findings),
        "contributions": [asdict(part) for part in findings.contributions],
        "by_resemblance": findings.by_resemblance,
        "transfer": asdict(findings.transfer) if findings.transfer else None,
    }


def _detail_fields(findings: Findings) -> Json:
    results = findings.results
    other_views = findings.views[1:]
    return {
        "names": {**results.names.others, **results.names.given},
        "short_names": {config: results.label(config) for config in results.configs},
        "effects": [effect.as_json() for effect in findings.effects],
        "imported": [key for key, config in results.configs.items() if config.imported],
        "groups": {
            set_name: {config: [asdict(score) for score in scores] for config, scores in scores_by_config.items()}
            for set_name, scores_by_config in findings.groups.items()
        },
        "losses_on_other_sets": {view.up.name: [loss.as_json() for loss in view.losses] for view in other_views},
        "other_sets": {view.up.name: findings.rows(view) for view in other_views},
    }


def summary(findings: Findings) -> Json:
    results = findings.results
    fields: Json = {"answer": answer(findings)}
    if findings.across_models:
        return fields | _models_fields(findings.across_models)
    fields["baseline"] = results.reference
    if findings.views:
        fields |= _frontier_fields(findings, findings.main)
    else:
        fields |= {"x": None, "y": None, "configs": [], "losses": []}
    if results.search:
        fields |= _search_fields(findings, results.search)
    else:
        fields["scores"] = scores_by_set([findings.differences]).records()
    return fields | _detail_fields(findings)
