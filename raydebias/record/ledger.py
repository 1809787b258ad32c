"""Writes a study's record. Only the holder of the lock does, and each file appears whole or not at all."""

import re
import shutil
import time
from collections.abc import Callable
from dataclasses import replace

import numpy as np

from raydebias.io import checksummed
from raydebias.io.files import PARTIAL, write_atomically, write_json
from raydebias.io.storage import Store
from raydebias.record.backup import Backup
from raydebias.record.folder import Record
from raydebias.record.paths import LOGITS, PLANNED, RESULT, WEIGHTS, cache_store, step_work_store, work_store
from raydebias.record.values import Outcome, Run, Stage, Status
from raydebias.train import bias_quality

Logits = dict[str, np.ndarray]
_SAME_MODEL = 1e-3  # in logits; rounding differs with the batches in which pairs are scored


class Ledger:
    def __init__(
        self, record: Record, store: Store, measure: Callable[[Logits], dict[str, float]], backup: Backup | None
    ) -> None:
        self.record, self.paths, self.store, self.measure, self.backup = record, record.paths, store, measure, backup

    def back_up(self) -> None:
        if self.backup:
            self.backup.send_study()

    def _remove(self, run: Run, name: str) -> None:
        (path := self.paths.of_run(run.run_id, name)).unlink(missing_ok=True)
        if self.backup:
            self.backup.drop(path)

    def save(self, run: Run) -> Run:
        """A run is noted before it starts, so that a killed study takes the same one up again."""
        unfinished = run.status == Status.UNFINISHED
        write_json(self.paths.of_run(run.run_id, PLANNED if unfinished else RESULT), run.as_json())
        if unfinished:
            self._remove(run, RESULT)
        self.record.runs[run.run_id] = run
        if self.backup:
            self.backup.send_run(run.run_id)
        return run

    def complete(self, run: Run, outcome: Outcome, logits: Logits, weights: bytes | None) -> Run:
        """A run is one model. If training it again gave another, all of its scores become that one's."""
        stored = self.record.stored_logits(run)
        is_same = all(np.allclose(logits[name], stored[name], atol=_SAME_MODEL) for name in logits.keys() & stored)
        if not (is_same and (stored or self.record.weights(run))):
            if run.status == Status.COMPLETE:  # so that a kill cannot leave one model's weights beside another's logits
                self.run_again(run)
            run = replace(
                run, **vars(outcome), status=Status.COMPLETE, finished=time.time(), scored_by_other_weights=[]
            )
            self._remove(run, WEIGHTS)
            stored = {}
        if weights:
            write_atomically(self.paths.of_run(run.run_id, WEIGHTS), weights)
        write_atomically(self.paths.of_run(run.run_id, LOGITS), checksummed.from_arrays(logits | stored))
        run = self.save(self._measured(run, logits | stored))
        work_store(self.store, run.run_id).clear()
        return run

    def fail(self, run: Run, cause: str, outcome: Outcome) -> Run:
        return self.save(replace(run, **vars(outcome), status=Status.FAILED, cause=cause, finished=time.time()))

    def stop(self, run: Run, outcome: Outcome) -> Run:
        run = self.save(replace(run, **vars(outcome), status=Status.STOPPED, finished=time.time()))
        work_store(self.store, run.run_id).clear()
        return run

    def _measured(self, run: Run, logits: Logits) -> Run:
        of_bias_model = {name: value for name, value in run.metrics.items() if name in bias_quality.METRICS}
        return replace(run, metrics=of_bias_model | self.measure(logits))

    def refresh_scores(self) -> None:
        """Scores follow from logits and sets, and a set's `by` columns may have changed."""
        for run in self.record.where():
            if (logits := self.record.stored_logits(run)) and (measured := self._measured(run, logits)) != run:
                self.save(measured)

    def retry_failed(self) -> None:
        for run in self.record.where(status=Status.FAILED):
            self.run_again(run)

    def retrain_damaged(self) -> None:
        """The runs whose weights are to be kept, and are there but not whole."""
        spec = self.record.spec
        for run in self.record.where(stage=Stage.CONFIRM, status=Status.COMPLETE):
            wanted = run.seed in spec.fresh_seeds and spec.keeps_weights(run.seed)
            if wanted and self.paths.of_run(run.run_id, WEIGHTS).exists() and not self.record.weights(run):
                self.run_again(run)

    def run_again(self, run: Run) -> None:
        self.save(run.reset())

    def forget(self, run: Run) -> None:
        work_store(self.store, run.run_id).clear()
        for name in (PLANNED, RESULT):
            self._remove(run, name)
        del self.record.runs[run.run_id]

    def drop_unrecorded_logits(self) -> None:
        """Those that a killed study left in the storage, once a set that they cover has changed."""
        for run in self.record.where(stage=Stage.CONFIRM):
            work_store(self.store, run.run_id).remove(LOGITS)

    def clear_work(self) -> None:
        for run in self.record.where(status=Status.COMPLETE):
            work_store(Store.at(str(self.record.folder)), run.run_id).clear()
        self.clear_cache()

    def clear_cache(self) -> None:
        cache = cache_store(self.store)
        step_work_store(self.store, "").clear()
        for name in filter(re.compile("[0-9a-f]{16}").fullmatch, cache.names()):
            cache.remove(name)
        if not cache.names():
            cache.clear()


def remove_leftovers(record: Record) -> None:
    """What a killed study left half done, known by its exact name, since users keep files here too."""
    shutil.rmtree(record.paths.scratch, ignore_errors=True)
    for path in list(record.folder.rglob(f".*{PARTIAL}")):
        if path.is_file():
            path.unlink(missing_ok=True)


def delete_weights(record: Record, runs: list[Run]) -> int:
    """Returns the bytes freed."""
    paths = [path for run in runs if (path := record.paths.of_run(run.run_id, WEIGHTS)).exists()]
    freed = sum(path.stat().st_size for path in paths)
    for path in paths:
        path.unlink()
    return freed
