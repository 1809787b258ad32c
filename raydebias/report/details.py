"""The report's lesser tables: other metrics, published figures, examples and provenance."""

from collections.abc import Mapping
from dataclasses import dataclass

from raydebias.analysis.comparison import changes
from raydebias.analysis.contributions import contributions
from raydebias.analysis.findings import Findings
from raydebias.analysis.resemblance import by_resemblance, imitated_hans
from raydebias.record.folder import Record
from raydebias.report.tables import NOTHING, Table, data_label, drawn_from, label, percent, points, set_notes

MOST_CONFIGS = 16  # side by side


def _shown_configs(findings: Findings) -> list[str]:
    ranked = sorted(findings.main.points, key=lambda p: (p.name != findings.baseline, not p.on_frontier, -p.y))
    kept = {point.name for point in ranked[:MOST_CONFIGS]}
    return [name for name in findings.runs if name in kept]


def _labels(findings: Findings, configs: list[str]) -> list[str]:
    return [label(findings.runs[config][0]) for config in configs]


def _metrics(findings: Findings) -> list[str]:
    return list(dict.fromkeys(name for runs in findings.runs.values() for name in runs[0].metrics))


def _by_metric(findings: Findings, metrics: list[str], prefix: str, caption: str) -> Table:
    configs = _shown_configs(findings)

    def cell(config: str, metric: str) -> str:
        mean = findings.mean(config, metric)
        return f"{mean:,.0f}" if mean is not None and metric.endswith("/n") else percent(mean)

    rows = [[metric.removeprefix(prefix), *(cell(config, metric) for config in configs)] for metric in metrics]
    return Table(["", *_labels(findings, configs)], rows, caption)


def every_set(findings: Findings) -> Table:
    wanted = [*(f"{name}/accuracy" for name in findings.record.manifest.splits), "bias/accuracy"]
    caption = "Mean accuracy in per cent. bias is the bias model's own accuracy on the in-domain selection set."
    caption += set_notes(findings, findings.record.sets)
    return _by_metric(findings, [name for name in wanted if name in _metrics(findings)], "", caption)


def resemblance(findings: Findings) -> Table | None:
    if not (groups := by_resemblance(findings)):
        return None
    configs = _shown_configs(findings)
    rows = [
        [
            f"{'like' if group['resembles'] else 'unlike'} the generated pairs, {group['label']} "
            f"({len(group['subcases'])})",
            *(percent(group["accuracy"].get(config)) for config in configs),
        ]
        for group in groups
    ]
    unlike = [subcase for group in groups if not group["resembles"] for subcase in group["subcases"]]
    caption = (
        f"Mean accuracy in per cent on {imitated_hans(findings)}. Unlike the generated pairs: {', '.join(unlike)}."
    )
    return Table(["subcases", *_labels(findings, configs)], rows, caption)


def causes(findings: Findings) -> Table | None:
    if not (found := contributions(findings)):
        return None
    view = findings.main
    rows = [
        [
            each.of,
            points(each.x_difference),
            points(each.difference) + (f" ± {percent(each.interval[1] - each.difference)}" if each.interval else ""),
            NOTHING if each.auc_difference is None else f"{each.auc_difference:+.2f}",
            each.config,
            each.against,
        ]
        for each in found
    ]
    caption = (
        "Mean differences in points between runs of one seed, with uncorrected 95% intervals. A threshold is one shift "
        "of a logit, chosen on the test set, that costs no more in domain than the loss and the pairs together. It "
        "cannot teach a model anything, so a gain that a threshold matches is no new skill."
    )
    return Table(["", view.x, view.y, "AUC", "of", "against"], rows, caption + set_notes(findings, view.sets))


def reliance(findings: Findings) -> list[Table]:
    captions = {
        "probe/": "Single-word probe, in points: the label's probability on its 20 words of highest z, less that on "
        "its 20 of lowest. Lower means less reliance on them.",
        "artifacts/": "Test rows that hold one of a label's 20 words of highest z, by whether the gold label agrees: "
        "accuracy and mean miss (1 − p[gold]) in per cent, and their number.",
    }
    groups = {prefix: [name for name in _metrics(findings) if name.startswith(prefix)] for prefix in captions}
    return [_by_metric(findings, names, prefix, captions[prefix]) for prefix, names in groups.items() if names]


def published(findings: Findings) -> Table | None:
    record = findings.record
    if not (paper := record.spec.published):
        return None
    metrics = list(dict.fromkeys(metric for scores in paper.scores.values() for metric in scores))
    rows = []
    for key, scores in paper.scores.items():
        own = [name for name, runs in findings.runs.items() if key in (name, runs[0].setting["method"])]
        for config in own or [""]:
            pairs = [(findings.mean(config, m) if config else None, scores.get(m)) for m in metrics]
            cells = [f"{percent(ours)} / {NOTHING if theirs is None else f'{theirs:.1f}'}" for ours, theirs in pairs]
            rows.append([label(findings.runs[config][0]) if config else key, *cells])
    model = record.spec.model
    differs = ["model"] * (paper.model not in (model.name, model.vectors) or model.layers is not None)
    differs += ["training data"] * record.manifest.splits[record.spec.data.train].subset
    warning = f" Ours differs in {' and '.join(differs)}, so compare trends and not figures." if differs else ""
    caption = f"Ours / published, in per cent. Published: {paper.source}, with {paper.model}. {data_label(record)}"
    warning += set_notes(findings, dict.fromkeys(metric.rpartition("/")[0] for metric in metrics))
    return Table(["configuration", *metrics], rows, caption + warning)


@dataclass(frozen=True)
class Examples:
    set_name: str
    config: str
    fixed: float  # pairs, as a mean over seeds, so that the two give the difference in accuracy
    broke: float
    table: Table


def examples(findings: Findings) -> list[Examples]:
    """The pairs that a configuration's seeds get right more often than the baseline's, or less, clearest first."""
    record, name = findings.record, findings.main.up.sets[0]
    if findings.baseline is None:
        return []
    pairs, before, found = record.sets[name].pairs, findings.share_right(findings.baseline, name), []
    for config in _shown_configs(findings)[1:]:
        changed = changes(pairs, before, findings.share_right(config, name))
        table = Table(["", *pairs.text_columns(), "gold label"], [list(each.values()) for each in changed.examples])
        found.append(Examples(name, label(findings.runs[config][0]), changed.fixed, changed.broken, table))
    return found


def failures(record: Record) -> Table:
    rows = [[run.config, run.stage, str(run.seed), run.cause or ""] for run in record.where(status="failed")]
    return Table(["configuration", "stage", "seed", "cause"], rows)


def sources(record: Record) -> Table:
    added = {"augmentation": record.manifest.augmentation} if record.manifest.augmentation else {}
    rows = [
        [name, f"{about.rows:,}", drawn_from(about) if about.subset else "", about.source, about.hash]
        for name, about in (record.manifest.splits | added).items()
    ]
    return Table(["set", "rows", "", "source", "hash"], rows)


def effort(findings: Findings) -> Table:
    sets, arms = [each.name for each in findings.record.spec.data.objectives], findings.efforts
    shared = min((len(each.expected_best[sets[0]]) for each in arms.values() if each.expected_best[sets[0]]), default=1)
    rows = [
        [arm, str(each.trials), str(each.failed), str(each.stopped), str(each.grid)]
        + [percent(curve[n - 1] if curve else None) for curve in each.expected_best.values() for n in (shared, 0)]
        for arm, each in arms.items()
    ]
    header = [f"{name}, {which}" for name in sets for which in (f"best of {shared}", "best of all its trials")]
    caption = (
        "The expected best selection score, in per cent, of that many trials drawn from a method's complete ones "
        "(Dodge et al. 2019). A curve that still rises could change the order with more trials. With few trials it "
        "underestimates the best, and it ignores that TPE learns from earlier ones."
        + " The method none is the added pairs alone."
        * ("none" in arms)
    )
    return Table(["method", "trials", "failed", "stopped early", "grid runs", *header], rows, caption)


def _own_recipes(record: Record) -> dict[str, dict[str, float]]:
    """Where a run's recipe is not the study's, and its name does not say so."""
    train = vars(record.spec.train)
    found = {r.config: {k: v for k, v in r.recipe.items() if v != r.setting.get(k, train[k])} for r in record.where()}
    return {config: own for config, own in found.items() if own}


def provenance(record: Record) -> Table:
    study, runs = record.manifest, record.where()
    devices = sorted({run.hardware["device"] for run in runs if run.hardware} or {study.hardware["device"]})
    minutes = sum(run.seconds * run.workers for run in runs) / 60

    def listed(values: Mapping[str, object]) -> str:
        return ", ".join(f"{key} {value}" for key, value in values.items() if value is not None)

    rows = [
        ["Command", study.command],
        ["Model", listed({**vars(record.spec.model), "commit": study.model.commit})],
        ["Training", listed({**vars(record.spec.train), "precision": study.precision})],
        *(["Except for", f"{config}: {listed(own)}"] for config, own in _own_recipes(record).items()),
        ["Coarser labels", f"scored by the {record.spec.data.collapse} rule"],
        ["Hardware", f"{', '.join(devices)}; profile {study.profile}"],
        ["Compute", f"{len(runs)} runs, {minutes:.1f} worker-minutes"],
        ["Versions", listed(study.versions)],
    ]
    return Table([], rows)
