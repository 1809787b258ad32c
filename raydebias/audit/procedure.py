"""A whole audit, from a data set's rows to its conclusion, plot and page. Start here to read this package."""

import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from raydebias.audit import conclusion, page, plot
from raydebias.audit.diagnosis import Diagnosis, diagnose, examine, remembering
from raydebias.audit.linear_models import TRAINING_ROWS, LinearModels, fit_linear_models, held_out_fifth
from raydebias.audit.reliance import Probe, why_no_probe
from raydebias.data.artifacts import WordTest, word_test
from raydebias.data.catalogue import is_file
from raydebias.data.named_sets.splits import sample, why_uncut
from raydebias.data.pairs import Pairs
from raydebias.data.read.layout import Layout
from raydebias.data.seen_rows import why_not_held_out
from raydebias.data.shortcuts.editing import require_telling
from raydebias.data.shortcuts.suspected import Suspected, require_spelt_right, suspected
from raydebias.data.task import EvalSet, eval_set
from raydebias.errors import require
from raydebias.io.files import to_json_lines
from raydebias.io.ownership import write_new, write_outputs

_HELD_OUT_SPLITS = {
    "snli": "test",
    "mnli": "validation_matched",
    "fever": "validation",
    "generated": "test",
    "cad_imdb": "test",
}


def default_folder(data: str) -> Path:
    name = Path(data).stem if is_file(data) else data
    return Path("runs", "audit-" + re.sub(r"\W+", "-", name))


def with_usual_splits(data: str, test: str | None) -> tuple[str, str | None]:
    """Turns a data set's name, such as snli, into the names of its training split and its held-out one."""
    name = data.removesuffix("/train")
    if is_file(data) or name not in _HELD_OUT_SPLITS:
        return data, test
    return f"{name}/train", test or f"{name}/{_HELD_OUT_SPLITS[name]}"


@dataclass(frozen=True)
class AuditReport:
    data: str
    rows: int
    word_test: WordTest
    linear_models: LinearModels | None
    reliance: dict[str, float] | None  # the probe's metrics
    diagnosis: Diagnosis
    first_lines: list[str]
    next_command: str | None
    plot: Path
    page: Path

    @property
    def is_generated(self) -> bool:
        return self.data.startswith("generated/")

    def significant_words(self) -> dict[str, int]:
        """Counts, for each label, the words that predict it more than chance would explain."""
        counts = (self.word_test.z > self.word_test.threshold).sum(axis=0).tolist()
        return dict(zip(self.word_test.labels, counts, strict=True))

    def as_json(self, words_a_label: int) -> dict[str, Any]:
        summary: dict[str, Any] = {
            "rows": self.rows,
            "generated": self.is_generated,
            "threshold": self.word_test.threshold,
            "significant": self.significant_words(),
            "artifacts": self.word_test.top(words_a_label),
            "plot": str(self.plot),
        }
        if self.linear_models:
            summary["shortcuts"] = {
                **self.linear_models.accuracies,
                "training_rows": self.linear_models.training_rows,
                "held_out_rows": self.linear_models.held_out_rows,
                "present": self.linear_models.showing_a_shortcut,
            }
        if self.reliance is not None:
            summary["reliance"] = self.reliance
        return summary | {
            "suspects": list(map(asdict, self.diagnosis.suspects)),
            "leaks": self.diagnosis.leaks,
            "model": asdict(self.diagnosis.model) if self.diagnosis.model else None,
            "next_command": self.next_command,
            "shortcuts_found": conclusion.shortcuts_found(self.diagnosis, self.linear_models),
            "page": str(self.page),
        }


@dataclass(frozen=True)
class Auditor:
    sets: Mapping[str, Pairs]
    data: str  # the name of the set to audit
    test: str | None  # the name of the held-out set
    layout: Layout
    model: str | None
    model_labels: Sequence[str]
    warn: Callable[[Iterable[str]], object]

    @property
    def pairs(self) -> Pairs:
        return self.sets[self.data]

    def run(self, out: Path, shortcut: str | None, uniform: bool, hard_set: Path | None) -> AuditReport:
        """Writes the plot and the page under `out`. The other arguments are the command's options of those names."""
        require(len(self.pairs.label_set()) > 1, f"{self.data} has only one label, so no word can give it away.")
        users_suspect = self._users_suspect(shortcut)
        suspect_columns = [*self.layout.group_by, *filter(None, [users_suspect.column])]
        test_of_words = word_test(self.pairs, uniform)
        diagnosis = diagnose(self.pairs, users_suspect.words, suspect_columns, self.layout.label_names)
        plot.save_plot(test_of_words, out / "artifacts")

        linear_models = None
        held_out = None
        if cut := self._training_and_held_out(is_for_hard_set=bool(hard_set)):
            training, held_out = cut
            classes = self._scored(held_out, self.pairs.label_set()).classes if self.test else None
            linear_models = fit_linear_models(training, held_out, classes)
            if hard_set:
                write_new(hard_set, to_json_lines(linear_models.hard_pairs.records()))

        reliance = None
        if self.model:
            diagnosis, reliance = self._try_model(self.model, diagnosis, test_of_words, held_out)

        next_command = None
        can_group = False
        if is_file(self.data):
            next_command = self._next_command(diagnosis, linear_models, users_suspect.column)
            named_words = [suspect.text for suspect in diagnosis.named]
            can_group = not named_words or conclusion.can_make_groups(named_words, self.pairs)

        report = AuditReport(
            data=self.data,
            rows=len(self.pairs),
            word_test=test_of_words,
            linear_models=linear_models,
            reliance=reliance,
            diagnosis=diagnosis,
            first_lines=conclusion.in_words(diagnosis, linear_models, self.test or self.data, bool(self.test)),
            next_command=next_command,
            plot=out / "artifacts.png",
            page=out / "audit.html",
        )
        html = page.page(self.data, diagnosis, report.first_lines, next_command, can_group, report.plot.read_bytes())
        write_outputs({report.page: html})
        return report

    def _users_suspect(self, shortcut: str | None) -> Suspected:
        if shortcut is None:
            return Suspected()
        suspect = suspected(shortcut, self.pairs)
        if suspect.words:
            require_spelt_right(suspect, list(self.sets.values()))
            require_telling(suspect.words, self.pairs)
        return suspect

    def _scored(self, pairs: Pairs, labels: Sequence[str]) -> EvalSet:
        return eval_set(pairs, labels, {}, (), self.layout.label_names.values())

    def _training_and_held_out(self, is_for_hard_set: bool) -> tuple[Pairs, Pairs] | None:
        """Returns the linear models' rows, or None with a warning where there are too few."""
        # A hard set is a result to keep, so its classifier reads every row.
        rows = self.pairs if is_for_hard_set else sample(self.pairs, TRAINING_ROWS)
        training, held_out = (rows, self.sets[self.test]) if self.test else held_out_fifth(rows)
        if held_out and len(training.label_set()) > 1:
            return training, held_out
        cause = "the rows left to fit on have one label" if held_out and training else why_uncut(self.pairs)
        problem = f"No rows of {self.data} can be held out to look for shortcuts: {cause}. Pass --test."
        require(not is_for_hard_set, problem)
        self.warn([problem])
        return None

    def _try_model(
        self, model: str, diagnosis: Diagnosis, test_of_words: WordTest, held_out: Pairs | None
    ) -> tuple[Diagnosis, dict[str, float] | None]:
        """Returns the diagnosis with what the model makes of it, and the probe's metrics."""
        from raydebias.train.trained import load_trained

        trained = load_trained(model, list(self.model_labels))
        logits_of = remembering(trained.logits)
        scored = self._scored(self.sets[self.test or self.data], trained.labels)
        reliance = None
        if not held_out:
            self.warn(["No rows are held out for the probe. So the probe is skipped."])
        elif obstacle := why_no_probe(test_of_words, self.pairs.source):
            self.warn([f"{obstacle} So the probe is skipped."])
        else:
            probe = Probe(self.pairs, trained.labels)
            word_logits = logits_of(probe.pairs.premise, probe.pairs.hypothesis)
            held_out_logits = logits_of(held_out.premise, held_out.hypothesis)
            reliance = probe.metrics(word_logits, held_out, held_out_logits)
        return examine(diagnosis, scored, trained.labels, logits_of), reliance

    def _next_command(
        self, diagnosis: Diagnosis, linear_models: LinearModels | None, users_column: str | None
    ) -> str | None:
        if users_column:
            proposal: conclusion.Proposal | None = conclusion.Proposal(users_column)
        else:
            proposal = conclusion.proposal(diagnosis, linear_models, self.pairs, bool(self.layout.group_by))
        if not proposal:
            return None
        validation = self.test if self.test and is_file(self.test) else None
        if self.model and not validation and why_not_held_out(self.model, self.pairs, self.data):
            advice = (
                f"The next command trains a new model, since {self.model} may have seen {self.data}. To repair "
                f"{self.model}, give `raydebias init` --model and also --validation, with a file that it has not seen."
            )
            self.warn([advice])
            return proposal.command(self.data, validation, self.layout, None, None)
        return proposal.command(self.data, validation, self.layout, self.model, ",".join(self.model_labels))
