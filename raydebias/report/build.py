"""Writes everything that is derived from a study's record."""

from dataclasses import asdict
from pathlib import Path
from typing import Any

from raydebias.analysis.contributions import contributions
from raydebias.analysis.findings import Findings, find
from raydebias.analysis.recommendation import objection, recommended
from raydebias.analysis.resemblance import by_resemblance
from raydebias.analysis.results import Results, results_of
from raydebias.analysis.transfer import transfer
from raydebias.errors import require, unknown
from raydebias.files import to_json
from raydebias.ownership import Content
from raydebias.record import names
from raydebias.record.paths import Paths
from raydebias.record.report_files import replace_report
from raydebias.report import figures, groups, outside, tables
from raydebias.report.answer import answer, selection_rule
from raydebias.report.checklist import checklist
from raydebias.report.page import page
from raydebias.report.paper_table import paper_table
from raydebias.report.scene import Scene, scene_of
from raydebias.report.transfer import transfer_files


def summary(findings: Findings) -> dict[str, Any]:
    """frontier.json."""
    record, view = findings.record, findings.main
    return {
        "x": view.across.key,
        "y": view.up.key,
        "x_is_mean_of": [part.key for part in view.across.parts],
        "y_is_mean_of": [part.key for part in view.up.parts],
        "confirmed": findings.confirmed,
        "generated": record.manifest.generated,
        "answer": answer(findings),
        "selection_rule": selection_rule(record),
        "baseline": findings.baseline,
        "baseline_tuned": findings.baseline_trials > 1,
        "search": {arm: asdict(each) for arm, each in findings.efforts.items()},
        "recommended": recommended(findings),
        "not_recommended_because": objection(findings),
        "search_pick": findings.search_pick,
        "overlap": {name: asdict(each) for name, each in findings.overlaps.items()},
        "in_domain_pick": findings.in_domain_pick,
        "collapse": record.spec.data.collapse,
        "chance": view.chance,
        "missing": findings.missing,
        "configs": view.configs(),
        "names": names.load(record.folder),
        "imported": list(dict.fromkeys(each.name for each in record.imported)),
        "contributions": [asdict(each) for each in contributions(findings)],
        "by_resemblance": by_resemblance(findings),
        "transfer": asdict(carried) if (carried := transfer(findings)) else None,
        "groups": groups.as_json(results_of(record.folder, findings)),
        "other_sets": {other.y: other.configs() for other in findings.views[1:]},
    }


def summary_of_imports(results: Results) -> dict[str, Any]:
    """frontier.json, where there is no study."""
    views = outside.views(results)
    axes = {"x": views[0].across.key, "y": views[0].up.key} if views else {"x": None, "y": None}
    configs = [each | {"imported": True} for view in views[:1] for each in view.configs()]
    about = {"answer": outside.answer(results), "baseline": results.baseline, "imported": results.imported}
    return {**axes, **about, "configs": configs, "scores": paper_table([results]).records()}


def as_shown(findings: Findings) -> Findings:
    """Under the display names."""
    record = findings.record.as_shown()
    return findings if record is findings.record else find(record)


def _scenes(results: Results, shown: Findings | None) -> list[Scene]:
    if shown:
        return [scene_of(shown, view) for view in shown.views if view.points]
    return [outside.scene(results, view) for view in outside.views(results)]


def scene_on(results: Results, name: str | None) -> Scene:
    scenes = _scenes(results, results.findings and as_shown(results.findings))
    require(scenes, f"A frontier needs a configuration with scores on two sets, and {results.folder} has none.")
    by_name = {key: each for each in scenes for key in (each.view.y, each.view.up.only_set) if key}
    if name is not None and name not in by_name:
        raise unknown("set", name, by_name)
    return scenes[0] if name is None else by_name[name]


def write_report(results: Results) -> list[Path]:
    paths, findings = Paths(results.folder), results.findings
    shown = findings and as_shown(findings)
    files: dict[Path, Content] = {
        paths.summary: to_json(summary(findings) if findings else summary_of_imports(results))
    }
    table = None if shown else paper_table([results]).table()
    if findings and shown:
        files |= {paths.trials: tables.trials_csv(findings.record), paths.checklist: checklist(shown) + "\n"}
        table = tables.main_table(shown, shown.main) if shown.main.points else None
        if carried := transfer(shown):
            files |= transfer_files(shown, carried, paths.transfer[0])
    if table:
        files |= dict(zip(paths.tables, (tables.markdown(table), tables.latex(table)), strict=True))
    scenes = _scenes(results, shown)
    drawn = figures.frontier_files(scenes[0], paths.figures[0]) if scenes else {}
    files = {paths.page: page(results, shown, {path.name: drawn[path] for path in drawn}), **files, **drawn}
    replace_report(results.folder, files)
    return list(files)


def rebuild(folder: Path) -> None:
    """After a change to a folder's imports or names. With its last import, a folder that has no study is emptied."""
    paths = Paths(folder)
    if paths.manifest.exists() or any(paths.imported.iterdir()):
        write_report(results_of(folder))
        return
    replace_report(folder, {})
    paths.names.unlink(missing_ok=True)
    paths.imported.rmdir()
