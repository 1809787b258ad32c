"""The notes that must stand beside a score, on where its model and its rows came from."""

from collections.abc import Iterable
from typing import Protocol

from raydebias.analysis.results import Results
from raydebias.analysis.study_facts import StudyFacts
from raydebias.data.objective import Objective
from raydebias.report.formatting import percent, sentences, with_and


class SetSize(Protocol):
    @property
    def rows(self) -> int: ...
    @property
    def full_rows(self) -> int | None: ...
    @property
    def drawn_from(self) -> int | None: ...


def rows_noun(study: StudyFacts) -> str:
    return "texts" if study.spec.data.layout.text else "pairs"


def drawn_from(subset: SetSize) -> str:
    """Says what a subset is a part of."""
    whole_set = f"where the whole set has {subset.full_rows:,}"
    if subset.drawn_from is None:
        return whole_set
    if subset.drawn_from == subset.full_rows:
        return f"drawn from its {subset.full_rows:,}"
    if subset.drawn_from > subset.rows:
        return f"drawn from a partial copy of {subset.drawn_from:,}, {whole_set}"
    return f"a partial copy, {whole_set}"


def sample_note(study: StudyFacts, set_name: str) -> str | None:
    """Says how far a score on a sample may be from the whole set's. It is None for a set that is no sample."""
    split = study.manifest.splits.get(set_name)
    if not (split and split.classes and split.drawn_from and split.drawn_from > split.rows):
        return None
    # This is the largest error that a simple random sample has, at a score of 50%. Stratifying can only lower it.
    error = 1.96 * (0.25 / split.rows * (split.drawn_from - split.rows) / (split.drawn_from - 1)) ** 0.5
    return (
        f"{set_name} is a fixed sample of {split.rows:,} of {split.drawn_from:,} {rows_noun(study)}, "
        f"with a sampling error of up to ±{percent(error)} points (95%)."
    )


def overlap_note(results: Results, set_name: str, shown_name: str) -> str:
    """Says how many of a test set's rows the study also trained or selected on."""
    noun = results.pairs(next(iter(results.scorers))).noun
    return results.overlaps[set_name].in_words(shown_name, noun)


def set_notes(results: Results, set_names: Iterable[str]) -> list[str]:
    """Says which set each usual name stands for, which sets are samples, and which share rows with what was used."""
    notes: list[str | None] = []
    for name in set_names:
        shown_name = results.names.other(name)
        if shown_name == results.names.usual.get(name):
            notes.append(f"“{shown_name}” stands for {name}.")
        if results.study:
            notes.append(sample_note(results.study, name))
        if name in results.overlaps:
            notes.append(overlap_note(results, name, name))
    return [note for note in notes if note]


def definitions_of_means(results: Results, measures: Iterable[Objective]) -> list[str]:
    """Lists the sets in each measure that is a mean of several."""
    definitions = (results.names.shown(measure).definition() for measure in measures)
    return [definition for definition in definitions if definition]


def single_files_note(results: Results) -> str | None:
    if any(config.fixed and config.imported for config in results.configs.values()):
        return "A single imported file is one fixed model, so its verdict says nothing of its method."
    return None


def training_note(study: StudyFacts) -> str:
    """Names the model and the rows that it was trained on."""
    model = study.spec.model
    model_name = f"{model.name} with LoRA" if model.lora else model.name
    if model.architecture == "infersent":
        model_name = "InferSent"
    noun = rows_noun(study)
    split = study.manifest.splits[study.spec.data.train]
    rows = f"{split.rows:,} {noun} of {study.spec.data.train}"
    if split.subset:
        rows += f", {drawn_from(split)}"

    if study.manifest.has_original:
        earlier_sets = [name for name in study.manifest.model.trained_on if name != "mnli_groups"]
        history = f", which was trained on {with_and(earlier_sets)}" if earlier_sets else ""
        training = f"Model {model_name}{history}. Runs train it further on {rows}."
    else:
        training = f"Model {model_name}, trained on {rows}."
    further_rows = max((run.setting.further_rows for run in study.runs), default=0)
    return sentences(
        "Generated data." if study.manifest.generated else None,
        training,
        f"Some runs add up to {further_rows:,} further {noun} of it." if further_rows else None,
    )


def origin_notes(results: Results, set_names: Iterable[str] = ()) -> list[str]:
    """Returns what a table or figure of scores on these sets must say when it stands alone."""
    training = training_note(results.study) if results.study else "Every configuration is imported."
    return [training, *set_notes(results, set_names)]
