"""The report's lesser tables: other metrics, published figures, examples and provenance."""

from collections.abc import Mapping
from dataclasses import dataclass

from raydebias.analysis.comparison import changes
from raydebias.analysis.findings import Findings
from raydebias.analysis.results import Results
from raydebias.analysis.study_facts import StudyFacts
from raydebias.data.spec import sample_of
from raydebias.report.breakdowns import shown_configs
from raydebias.report.notes import data_label, drawn_from, set_notes
from raydebias.report.tables import NOTHING, Table, percent, points, sentences, span


def _labels(findings: Findings, configs: list[str]) -> list[str]:
    return list(map(findings.results.marked, configs))


def _metrics(findings: Findings) -> list[str]:
    return list(dict.fromkeys(name for config in findings.results.configs.values() for name in config.rows[0].metrics))


def _by_metric(findings: Findings, metrics: list[str], prefix: str, caption: str) -> Table:
    configs = shown_configs(findings)

    def cell(config: str, metric: str) -> str:
        mean = findings.results.configs[config].mean(metric)
        return f"{mean:,.0f}" if mean is not None and metric.endswith("/n") else percent(mean)

    rows = [[metric.removeprefix(prefix), *(cell(config, metric) for config in configs)] for metric in metrics]
    return Table(["", *_labels(findings, configs)], rows, caption)


def every_set(findings: Findings) -> Table:
    wanted = [*(f"{name}/accuracy" for name in findings.study.manifest.splits), "bias/accuracy"]
    caption = "Mean accuracy in per cent. bias is the bias model's own accuracy on the in-domain selection set."
    caption, known = sentences(caption, set_notes(findings.results, findings.study.set_names)), _metrics(findings)
    return _by_metric(findings, [name for name in wanted if name in known], "", caption)


def resemblance(findings: Findings) -> Table | None:
    if not (groups := findings.by_resemblance):
        return None
    configs = shown_configs(findings)
    rows = [
        [
            f"{'like' if group['resembles'] else 'unlike'} the generated pairs, {group['label']} "
            f"({len(group['subcases'])})",
            *(percent(group["accuracy"].get(config)) for config in configs),
        ]
        for group in groups
    ]
    unlike = [subcase for group in groups if not group["resembles"] for subcase in group["subcases"]]
    hans = findings.study.imitated_hans
    caption = f"Mean accuracy in per cent on {hans}. Unlike the generated pairs: {', '.join(unlike)}."
    return Table(["subcases", *_labels(findings, configs)], rows, caption)


def causes(findings: Findings) -> Table | None:
    if not findings.contributions:
        return None
    view, names = findings.main, findings.results.names
    rows = [
        [
            part.of,
            points(part.x_difference),
            points(part.difference),
            span(*part.interval) if part.interval else NOTHING,
            part.verdict or NOTHING,
            points(part.auc_difference),
            names.config(part.config),
            names.config(part.against),
        ]
        for part in findings.contributions
    ]
    caption = (
        "Mean differences in points, with the 95% intervals and verdicts that comparing those two gives. A threshold "
        "is one shift of a logit that costs no more in domain than the pick. It is chosen on "
        "the test set, so it has no verdict. It teaches a model nothing, so a gain that it matches is no new skill."
    )
    header = ["", *map(names.measure, (view.across, view.up)), "its interval", "verdict", "AUC", "of", "against"]
    return Table(header, rows, sentences(caption, set_notes(findings.results, view.sets)))


def reliance(findings: Findings) -> list[Table]:
    captions = {
        "probe/": "Single-word probe, in points: the label's probability on its 20 words of highest z, less that on "
        "its 20 of lowest. Lower means less reliance on them.",
        "artifacts/": "Test rows that hold one of a label's 20 words of highest z, by whether the gold label agrees: "
        "accuracy and mean miss (1 − p[gold]) in per cent, and their number.",
    }
    groups = {prefix: [name for name in _metrics(findings) if name.startswith(prefix)] for prefix in captions}
    return [_by_metric(findings, names, prefix, captions[prefix]) for prefix, names in groups.items() if names]


def _scored_part(results: Results, set_name: str) -> str:
    """The set itself or, where the study scored only a sample of it, that sample."""
    samples = [name for name in results.scorers if sample_of(name, {})[0] == set_name]
    return samples[0] if samples and set_name not in results.scorers else set_name


def _on_all_rows(results: Results, config: str | None, metric: str) -> float | None:
    """A published score leaves out no row, even one that training also has."""
    if config is None:
        return None
    set_name, _, kind = metric.rpartition("/")
    metric = f"{_scored_part(results, set_name)}/{kind}"
    whole = results.configs[config].mean(f"{metric}_on_all_rows")
    return results.configs[config].mean(metric) if whole is None else whole


def published(findings: Findings) -> Table | None:
    study, results = findings.study, findings.results
    if not (paper := study.spec.published):
        return None
    metrics = list(dict.fromkeys(metric for scores in paper.scores.values() for metric in scores))
    rows = []
    for key, scores in paper.scores.items():
        own: list[str | None] = [
            name
            for name, config in results.configs.items()
            if key == name or (key == config.setting.get("method") and not config.fixed)
        ]
        for config in own or [None]:
            pairs = [(_on_all_rows(results, config, metric), scores.get(metric)) for metric in metrics]
            cells = [f"{percent(ours)} / {NOTHING if theirs is None else f'{theirs:.1f}'}" for ours, theirs in pairs]
            rows.append([results.marked(config) if config else key, *cells])
    model, known = study.spec.model, _metrics(findings)
    differs = {
        "model": paper.model not in (model.name, model.vectors) or model.layers is not None,
        "training data": study.manifest.splits[study.spec.data.train].subset,
    }
    listed = " and ".join(part for part, does in differs.items() if does)
    whole = [metric for metric in metrics if f"{metric}_on_all_rows" in known]
    noted_sets = [metric.rpartition("/")[0] for metric in metrics if metric not in whole]
    caption = sentences(
        f"Ours / published, in per cent. Published: {paper.source}, with {paper.model}.",
        data_label(study),
        f"Ours differs in {listed}, so compare trends and not figures." if listed else None,
        f"As in the paper, {', '.join(whole)} here includes the rows that other tables leave out." if whole else None,
        set_notes(results, dict.fromkeys(_scored_part(results, name) for name in noted_sets)),
    )
    return Table(["configuration", *metrics], rows, caption)


@dataclass(frozen=True)
class Examples:
    set_name: str
    config: str
    fixed: float  # pairs, as a mean over seeds, so that the two give the difference in accuracy
    broke: float
    table: Table


def examples(findings: Findings) -> list[Examples]:
    """The pairs that a configuration's seeds get right more often than the baseline's, or less, clearest first."""
    results, name, found = findings.results, findings.main.up.sets[0], []
    if results.reference is None:
        return []
    pairs, before = results.pairs(name), results.right(results.reference, name).mean(axis=0)
    for config in shown_configs(findings, name)[1:]:
        changed = changes(pairs, before, results.right(config, name).mean(axis=0))
        table = Table(["", *pairs.text_columns(), "gold label"], [list(row.values()) for row in changed.examples])
        found.append(Examples(results.names.other(name), results.marked(config), changed.fixed, changed.broken, table))
    return found


def failures(findings: Findings) -> Table:
    failed, names = findings.study.failed_runs, findings.results.names
    rows = [[names.config(run.config), run.stage, str(run.seed), run.cause or ""] for run in failed]
    return Table(["configuration", "stage", "seed", "cause"], rows)


def sources(study: StudyFacts) -> Table:
    added = {"augmentation": study.manifest.augmentation} if study.manifest.augmentation else {}
    rows = [
        [name, f"{about.rows:,}", drawn_from(about) if about.subset else "", about.source, about.hash]
        for name, about in (study.manifest.splits | added).items()
    ]
    return Table(["set", "rows", "", "source", "hash"], rows)


def effort(findings: Findings) -> Table:
    sets, arms = [axis.name for axis in findings.study.spec.data.objectives], findings.efforts
    shared = min((len(own.expected_best[sets[0]]) for own in arms.values() if own.expected_best[sets[0]]), default=1)
    rows = [
        [findings.results.names.method(arm), str(own.trials), str(own.failed), str(own.stopped), str(own.grid)]
        + [percent(curve[n - 1] if curve else None) for curve in own.expected_best.values() for n in (shared, 0)]
        for arm, own in arms.items()
    ]
    header = [f"{name}, {which}" for name in sets for which in (f"expected best of {shared}", "expected best of all")]
    caption = (
        "The expected best selection score, in per cent, of that many trials drawn from a method's complete ones "
        "(Dodge et al. 2019). A curve that still rises could change the order with more trials. With few trials it "
        "underestimates the best, and it ignores that TPE learns from earlier ones."
    )
    return Table(["method", "trials", "failed", "stopped early", "grid runs", *header], rows, caption)


def _own_recipes(study: StudyFacts) -> dict[str, dict[str, float]]:
    """Where a run's recipe is not the study's, and its name does not say so."""
    train = vars(study.spec.train)
    found = {
        r.config: {k: v for k, v in r.recipe.items() if v != r.setting.values().get(k, train[k])} for r in study.runs
    }
    return {config: own for config, own in found.items() if own}


def provenance(findings: Findings) -> Table:
    study, names = findings.study, findings.results.names
    manifest, runs = study.manifest, study.runs
    devices = sorted({run.hardware["device"] for run in runs if run.hardware} or {manifest.hardware["device"]})
    minutes = sum(run.seconds * run.workers for run in runs) / 60

    def listed(values: Mapping[str, object]) -> str:
        return ", ".join(f"{key} {value}" for key, value in values.items() if value is not None)

    rows = [
        ["Command", manifest.command],
        ["Model", listed({**vars(study.spec.model), "commit": manifest.model.commit})],
        ["Training", listed({**vars(study.spec.train), "precision": manifest.precision})],
        *(["Except for", f"{names.config(config)}: {listed(own)}"] for config, own in _own_recipes(study).items()),
        ["Coarser labels", f"scored by the {study.spec.data.collapse} rule"],
        ["Hardware", f"{', '.join(devices)}; profile {manifest.profile}"],
        ["Compute", f"{len(runs)} runs, {minutes:.1f} worker-minutes"],
        ["Versions", listed(manifest.versions)],
    ]
    return Table([], rows)
