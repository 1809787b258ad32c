"""Saves the first bias model's logits on the scored sets. The report subtracts them from the original model's."""

import numpy as np
import torch

from raydebias.io import checksummed
from raydebias.io.files import write_atomically
from raydebias.models.bias import find_bias_model
from raydebias.record.folder import Record
from raydebias.steps.frozen_bias import converged_logits
from raydebias.study.prepared_study import PreparedStudy
from raydebias.train.bias_rows import BiasRows
from raydebias.train.workers import Workers


def save_bias_logits(study: PreparedStudy, record: Record) -> None:
    """Does nothing unless the study repairs a model, and some run has that bias model alone, over features."""
    name = record.spec.search.bias_models[0]
    is_used = any(setting.bias_model == name for setting in study.data.settings)
    if not (record.manifest.has_original and is_used and "+" not in name):
        return
    bias_model = find_bias_model(name)
    sets = study.scored_sets
    if bias_model.reads != "features" or all(record.bias_logits(set_name) is not None for set_name in sets):
        return

    labels = study.data.task.labels
    rows = BiasRows.of([name], study.bias_rows, list(sets.values()), labels, study.tokenizer, study.start.embeddings())
    with torch.random.fork_rng(devices=[]):
        logits = converged_logits(name, bias_model.capacity, rows, labels, 0, Workers())
    set_ends = np.cumsum([len(pairs) for pairs in sets.values()])
    logits_by_set = dict(zip(sets, np.split(logits, set_ends[:-1]), strict=True))
    write_atomically(record.paths.bias_logits, checksummed.from_arrays(logits_by_set))
