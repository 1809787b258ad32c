"""What must stand beside a score: where its model and its rows came from."""

from collections.abc import Iterable
from typing import TYPE_CHECKING

from raydebias.analysis.results import Results
from raydebias.analysis.study_facts import StudyFacts
from raydebias.report.tables import percent, sentences

if TYPE_CHECKING:
    from raydebias.record.values import Split


def sample_note(study: StudyFacts, name: str) -> str | None:
    """The error is the largest that a simple random sample has, at 50%. Stratifying can only lower it."""
    about = study.manifest.splits.get(name)
    if not (about and about.classes and about.drawn_from and about.drawn_from > about.rows):
        return None
    error = 1.96 * (0.25 / about.rows * (about.drawn_from - about.rows) / (about.drawn_from - 1)) ** 0.5
    return (
        f"{name} is a fixed sample of {about.rows:,} of {about.drawn_from:,} {rows_noun(study)}, "
        f"with a sampling error of up to ±{percent(error)} points (95%)."
    )


def set_notes(results: Results, sets: Iterable[str]) -> str:
    """Which of them are samples, or share pairs with what the study used."""
    found: list[str | None] = []
    for name in sets:
        if (shown := results.names.other(name)) == results.names.usual.get(name):
            found.append(f"{shown} is the set {name}.")
        if results.study:
            found.append(sample_note(results.study, name))
        if name in results.overlaps:
            found.append(results.overlaps[name].in_words(name, noun_of(results)))
    return sentences(*found)


def origin(results: Results) -> str:
    return data_label(results.study) if results.study else "Every configuration is imported."


def noun_of(results: Results) -> str:
    return results.pairs(next(iter(results.scorers))).noun


def drawn_from(split: "Split") -> str:
    """Of a subset: what it is a part of."""
    if split.drawn_from is None:
        return f"where the whole set has {split.full_rows:,}"
    if split.drawn_from == split.full_rows:
        return f"drawn from its {split.full_rows:,}"
    source = f"drawn from a partial copy of {split.drawn_from:,}" if split.drawn_from > split.rows else "a partial copy"
    return f"{source}, where the whole set has {split.full_rows:,}"


def rows_noun(study: StudyFacts) -> str:
    return "texts" if study.spec.data.layout.text else "pairs"


def data_label(study: StudyFacts) -> str:
    """What a table or figure must say of its origin when it stands alone."""
    name = study.spec.data.train
    train = study.manifest.splits[name]
    kind = "Generated data. " if study.manifest.generated else ""
    subset = f", {drawn_from(train)}" if train.subset else ""
    model = study.spec.model
    encoder = "InferSent" if model.architecture == "infersent" else model.name + (" with LoRA" if model.lora else "")
    further = max((run.setting.further_rows for run in study.runs), default=0)
    rows = rows_noun(study)
    more = f" Some runs add up to {further:,} further {rows} of it." if further else ""
    if not study.manifest.has_original:
        return f"{kind}Model {encoder}, trained on {train.rows:,} {rows} of {name}{subset}.{more}"
    before = [name for name in study.manifest.model.trained_on if name != "mnli_groups"]
    origin = f", which was trained on {' and '.join(before)}" if before else ""
    return f"{kind}Model {encoder}{origin}. Runs train it further on {train.rows:,} {rows} of {name}{subset}.{more}"
