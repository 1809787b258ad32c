"""Writes everything that is derived from a folder's results."""

from dataclasses import asdict
from pathlib import Path
from typing import Any

import numpy as np

from raydebias.analysis.findings import Findings
from raydebias.analysis.recommendation import objection, recommended
from raydebias.analysis.selection import Search
from raydebias.analysis.threshold import ALPHAS
from raydebias.io.files import to_json
from raydebias.io.ownership import Content
from raydebias.record.paths import Paths
from raydebias.record.report_files import replace_report
from raydebias.report import across_models, print_charts, tables
from raydebias.report.answer import answer, selection_rule
from raydebias.report.cautions import missing
from raydebias.report.chart import plot_of
from raydebias.report.checklist import checklist
from raydebias.report.latex import latex
from raydebias.report.main_table import main_table
from raydebias.report.page import page
from raydebias.report.paper_table import paper_table
from raydebias.report.transfer import transfer_files


def _of_search(findings: Findings, search: Search) -> dict[str, Any]:
    record, results = findings.record, findings.results
    return {
        "confirmed": results.confirmed,
        "generated": record.manifest.generated,
        "selection_rule": selection_rule(record),
        "baseline_tuned": len(search.baselines) > 1,
        "search": {arm: asdict(effort) for arm, effort in findings.efforts.items()},
        "recommended": recommended(findings),
        "not_recommended_because": objection(findings),
        "search_pick": search.pick,
        "pick_is_worse_on": list(map(asdict, findings.harms(str(search.pick)))),
        "edit_check": asdict(findings.edit_check) if findings.edit_check else None,
        "overlap": {name: asdict(overlap) for name, overlap in results.overlaps.items()},
        "in_domain_pick": search.in_domain_pick,
        "collapse": record.spec.data.collapse,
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


def write_report(findings: Findings) -> list[Path]:
    results, paths = findings.results, Paths(findings.results.folder)
    files: dict[Path, Content] = {paths.summary: to_json(summary(findings))}
    if results.record:
        files |= {paths.trials: tables.trials_csv(results.record), paths.checklist: checklist(findings) + "\n"}
    if findings.transfer:
        files |= transfer_files(findings, findings.transfer, paths.transfer[0])
    if (table := headline_table(findings)).rows:
        files |= dict(zip(paths.tables, (tables.markdown(table), latex(table)), strict=True))
    plots = [plot_of(findings, view) for view in findings.views if view.points]
    drawn = print_charts.frontier_files(plots[0], paths.figures[0]) if plots else {}
    files = {paths.page: page(findings, plots, {path.name: drawn[path] for path in drawn}), **files, **drawn}
    replace_report(results.folder, files)
    return list(files)
