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
_SAME_MODEL_TOLERANCE = 1e-3  # in logits, whose rounding differs with the batches in which pairs are scored
_STEP_KEY = re.compile("[0-9a-f]{16}")


class Ledger:
    """Makes each change to a record, in memory, in the folder and in its backup.

    `store` holds the workers' files, and `measure` turns a run's logits into its metrics.
    """

    def __init__(
        self, record: Record, store: Store, measure: Callable[[Logits], dict[str, float]], backup: Backup | None
    ) -> None:
        self.record = record
        self.paths = record.paths
        self.store = store
        self.measure = measure
        self.backup = backup

    def back_up(self) -> None:
        if self.backup:
            self.backup.send_study()

    def _remove(self, run: Run, name: str) -> None:
        path = self.paths.of_run(run.run_id, name)
        path.unlink(missing_ok=True)
        if self.backup:
            self.backup.drop(path)

    def save(self, run: Run) -> Run:
        """Writes a run. It is first written before it starts, so that a killed study takes the same one up again."""
        is_unfinished = run.status == Status.UNFINISHED
        write_json(self.paths.of_run(run.run_id, PLANNED if is_unfinished else RESULT), run.as_json())
        if is_unfinished:
            self._remove(run, RESULT)
        self.record.runs[run.run_id] = run
        if self.backup:
            self.backup.send_run(run.run_id)
        return run

    def complete(self, run: Run, outcome: Outcome, logits: Logits, weights: bytes | None) -> Run:
        """Records a run's result. If training it again gave another model, all its scores become that model's."""
        stored = self.record.stored_logits(run)
        in_both = logits.keys() & stored
        logits_agree = all(np.allclose(logits[name], stored[name], atol=_SAME_MODEL_TOLERANCE) for name in in_both)
        is_recorded_model = logits_agree and (stored or self.record.weights(run))
        if not is_recorded_model:
            if run.status == Status.COMPLETE:  # a kill must not leave one model's weights beside another's logits
                self.run_again(run)
            run = replace(
                run, **vars(outcome), status=Status.COMPLETE, finished=time.time(), scored_by_other_weights=[]
            )
            self._remove(run, WEIGHTS)
            stored = {}
        if weights:
            write_atomically(self.paths.of_run(run.run_id, WEIGHTS), weights)
        all_logits = logits | stored
        write_atomically(self.paths.of_run(run.run_id, LOGITS), checksummed.from_arrays(all_logits))
        run = self.save(self._measured(run, all_logits))
        work_store(self.store, run.run_id).clear()
        return run

    def fail(self, run: Run, cause: str, outcome: Outcome) -> Run:
        return self.save(replace(run, **vars(outcome), status=Status.FAILED, cause=cause, finished=time.time()))

    def stop(self, run: Run, outcome: Outcome) -> Run:
        run = self.save(replace(run, **vars(outcome), status=Status.STOPPED, finished=time.time()))
        work_store(self.store, run.run_id).clear()
        return run

    def _measured(self, run: Run, logits: Logits) -> Run:
        bias_metrics = {name: value for name, value in run.metrics.items() if name in bias_quality.METRICS}
        return replace(run, metrics=bias_metrics | self.measure(logits))

    def refresh_scores(self) -> None:
        """Works each run's scores out again from its logits, since a set's `by` columns may have changed."""
        for run in self.record.where():
            logits = self.record.stored_logits(run)
            measured = self._measured(run, logits) if logits else run
            if measured != run:
                self.save(measured)

    def retry_failed(self) -> None:
        for run in self.record.where(status=Status.FAILED):
            self.run_again(run)

    def retrain_damaged(self) -> None:
        """Resets each run whose weights are to be kept, and whose file of them is damaged."""
        spec = self.record.spec
        for run in self.record.where(stage=Stage.CONFIRM, status=Status.COMPLETE):
            is_kept = run.seed in spec.fresh_seeds and spec.keeps_weights(run.seed)
            if is_kept and self.paths.of_run(run.run_id, WEIGHTS).exists() and not self.record.weights(run):
                self.run_again(run)

    def run_again(self, run: Run) -> None:
        self.save(run.reset())

    def forget(self, run: Run) -> None:
        work_store(self.store, run.run_id).clear()
        for name in (PLANNED, RESULT):
            self._remove(run, name)
        del self.record.runs[run.run_id]

    def drop_unrecorded_logits(self) -> None:
        """Removes the logits that a killed study left in the storage, for when a set that they cover has changed."""
        for run in self.record.where(stage=Stage.CONFIRM):
            work_store(self.store, run.run_id).remove(LOGITS)

    def clear_work(self) -> None:
        """Removes what only a running study needs: the complete runs' checkpoints, and the steps' results."""
        for run in self.record.where(status=Status.COMPLETE):
            work_store(Store.at(str(self.record.folder)), run.run_id).clear()
        self.clear_cache()

    def clear_cache(self) -> None:
        cache = cache_store(self.store)
        step_work_store(self.store, "").clear()
        for name in filter(_STEP_KEY.fullmatch, cache.names()):  # any other file is the user's
            cache.remove(name)
        if not cache.names():
            cache.clear()


def remove_leftovers(record: Record) -> None:
    """Removes what a killed study left half done. Users keep files here too, so only our exact names count."""
    shutil.rmtree(record.paths.scratch, ignore_errors=True)
    for path in list(record.folder.rglob(f".*{PARTIAL}")):
        if path.is_file():
            path.unlink(missing_ok=True)


def delete_weights(record: Record, runs: list[Run]) -> int:
    """Deletes these runs' kept weights, and returns the bytes freed."""
    freed_bytes = 0
    for run in runs:
        path = record.paths.of_run(run.run_id, WEIGHTS)
        if path.exists():
            freed_bytes += path.stat().st_size
            path.unlink()
    return freed_bytes
