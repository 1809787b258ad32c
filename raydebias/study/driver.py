"""A study from its data to its report: prepare, search, confirm, publish."""

import sys
import uuid
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import ray
from rich.console import Console

from raydebias import plugins
from raydebias.analysis import selection
from raydebias.analysis.record import Record, Run, sets_as_parquet
from raydebias.audit.reliance import Probe
from raydebias.data import augment
from raydebias.data.pairs import Pairs
from raydebias.data.task import Task
from raydebias.files import write_atomically, write_json
from raydebias.models.loading import Start, load_start, save_description
from raydebias.spec.fields import StudySpec
from raydebias.storage import Store
from raydebias.study import preflight, provenance, trial
from raydebias.study.cluster import Cluster
from raydebias.study.launch import Request
from raydebias.study.ledger import Ledger
from raydebias.study.monitor import Monitor
from raydebias.study.publish import publish
from raydebias.study.search import Search
from raydebias.study.tuning import Stage
from raydebias.train.config import Setting
from raydebias.train.inputs import prepare_inputs

_PROBE = "probe"
_GENERATED = "augmentation.parquet"


class Driver:
    def __init__(self, spec: StudySpec, task: Task, request: Request, cluster: Cluster, console: Console) -> None:
        self.spec, self.task, self.request, self.cluster, self.console = spec, task, request, cluster, console
        self.probe = Probe(task.train, task.labels) if spec.probe else None

    def run(self, folder: Path, profile: str) -> None:
        spec, task, cluster = self.spec, self.task, self.cluster
        start, tokenizer = load_start(spec.model, task.labels, task.train, [each.pairs for each in task.sets.values()])
        generated = self._generated_pairs(folder)
        self.record = record = self._open_record(folder, profile, start, tokenizer, generated)
        store = self._store()
        ledger = Ledger(record, store, self._measure)
        ledger.tidy(self.request.retry_failed)
        ledger.require_some_hope()
        monitor = Monitor(record, store, self.console)
        with monitor.watching():
            marker = uuid.uuid4().hex.encode()
            preflight.check_nodes_share(cluster, store, marker)
            validation = task.sets[spec.data.in_domain.select].pairs
            inputs = prepare_inputs(start, tokenizer, task.labels, task.train, validation, spec.bias_models, generated)
            config = replace(spec.train, precision=record.study["precision"])
            cluster.start()
            search = Search(spec, ledger)

            def run_stage(sets: dict[str, Any], runs: Iterator[Run]) -> None:
                def finished(run: Run) -> None:
                    if run.stage == "search":
                        search.finished(run)
                    monitor.announce(run)

                scored = trial.Scored.of(sets, tokenizer)
                shared = trial.Shared(inputs, scored, config, spec.resources, store, marker, _plugins_by_value())
                Stage(ledger, cluster, shared, runs, finished, monitor.in_flight).run()

            # The search's workers are never sent a test set.
            run_stage({name: task.sets[name].pairs for name in spec.data.selection}, iter(search.next_run, None))
            ledger.require_some_hope(at_end=True)
            search.save_importances()
            self._note_search_size()
            if spec.confirm.seeds:
                probed = {_PROBE: self.probe.pairs} if self.probe else {}
                run_stage({name: each.pairs for name, each in task.sets.items()} | probed, self._confirmations(ledger))
        (store / "cache").clear()
        store.remove(trial.MARKER)
        publish(record, self.console, monitor.tracker)

    def _generated_pairs(self, folder: Path) -> Pairs | None:
        """Made once and kept, so that a resumed study trains on the same ones under any later lexicon."""
        if not self.spec.augmentations:
            return None
        task, axis = self.task, self.spec.data.out_of_domain
        held_out = [task.sets[name].pairs for name in (axis.select, axis.test)]
        generated = augment.generate(task.train, task.labels, self.spec.augmentations, folder / _GENERATED, held_out)
        for warning in augment.shortfalls(generated, self.spec.augmentations):
            self.console.print(f"Warning: {warning}")
            self.task = replace(self.task, warnings=(*self.task.warnings, warning))
        return generated

    def _open_record(self, folder: Path, profile: str, start: Start, tokenizer: Any, generated: Pairs | None) -> Record:
        spec = self.spec
        study = provenance.describe_study(spec, self.task, generated, start.commit, start.digest())
        record = Record.open(folder) if (folder / "study.json").exists() else None
        if record:
            provenance.require_same_contents(folder, record.study, study)
        hardware = preflight.worker_hardware(self.cluster, spec.resources, self.console.print)
        best = hardware.pop("precision")
        study |= {
            "profile": profile,
            "precision": best if spec.train.precision == "auto" else spec.train.precision,
            "hardware": hardware,
            "command": self.request.command(profile, spec, record.where() if record else []),
        }
        if record:
            if (earlier := record.study["versions"]) != study["versions"]:
                study["earlier_versions"] = [*record.study.get("earlier_versions", []), earlier]
            kept = {key: record.study[key] for key in ("id", "precision")}
            record.study = record.study | study | kept
        else:
            record = Record(folder, study)
        write_json(folder / "study.json", record.study)
        if generated:
            write_atomically(folder / _GENERATED, augment.as_parquet(generated))
        if not record.runs:
            write_atomically(folder / "sets.parquet", sets_as_parquet(self.task.sets))
            save_description(start.config, tokenizer, folder / "model")
        return record

    def _store(self) -> Store:
        if not (uri := self.request.storage):
            return Store(str(self.record.folder.resolve()))
        # Studies can share one bucket, so each has its own corner.
        return Store(uri if "://" in uri else str(Path(uri).expanduser().resolve())) / self.record.study["id"]

    def _note_search_size(self) -> None:
        """It differs from the plan when an earlier command asked for more, or the space has no more configurations."""
        record, done = self.record, len(self.record.where(stage="search"))
        if done < record.study["search_runs"]:
            self.console.print(
                f"The search ended after {done} runs: it keeps drawing configurations that it has tried."
            )
        record.study["search_runs"] = done
        write_json(record.folder / "study.json", record.study)

    def _confirmations(self, ledger: Ledger) -> Iterator[Run]:
        """Seed by seed, so that an interrupted study has the same seeds for every configuration."""
        searched, first = self.record.by_config("search"), self.spec.search.seed + 1
        chosen = [*selection.to_confirm(self.record), *(run.config for run in self.record.where(stage="confirm"))]
        for seed in range(first, first + (self.spec.confirm.seeds or 0)):
            for name in dict.fromkeys(chosen):
                run = ledger.begin(Setting.of(searched[name][0].setting), seed, "confirm")
                if run.status == "unfinished":
                    yield run

    def _measure(self, logits: dict[str, np.ndarray]) -> dict[str, float]:
        metrics = {
            f"{name}/{metric}": value
            for name, scorer in self.record.scorers.items()
            if name in logits
            for metric, value in scorer.of_logits(logits[name]).items()
        }
        if self.probe and _PROBE in logits:
            test = self.spec.data.in_domain.test
            metrics |= self.probe.metrics(logits[_PROBE], self.task.sets[test].pairs, logits[test])
        return metrics


def _plugins_by_value() -> dict[tuple[str, str], Any]:
    """Users' definitions travel as code, so workers need no copy of the module."""
    for definition in plugins.in_use.values():
        for part in vars(definition).values():
            package = (getattr(part, "__module__", None) or "").partition(".")[0] if callable(part) else ""
            module = sys.modules.get(package)
            if module and package != "raydebias" and package not in ("torch", "numpy", *sys.stdlib_module_names):
                ray.cloudpickle.register_pickle_by_value(module)
    return dict(plugins.in_use)
