"""The first bias model's logits on the scored sets, from which the report draws `original` less that bias."""

import torch

from raydebias.io import checksummed
from raydebias.io.files import write_atomically
from raydebias.models.bias import find_bias_model
from raydebias.steps.frozen_bias import converged_logits
from raydebias.study.open_folder import OpenStudy
from raydebias.train.bias_rows import BiasRows
from raydebias.train.workers import Workers


def save_bias_logits(study: OpenStudy) -> None:
    record, task = study.ledger.record, study.data.task
    name = record.spec.search.bias_models[0]
    is_used = any(setting.bias_model == name for setting in study.data.settings)
    if not (record.manifest.has_original and is_used and "+" not in name and find_bias_model(name).reads == "features"):
        return
    if all(record.bias_logits(set_name) is not None for set_name in task.sets):
        return
    sets = [scored.pairs for scored in task.sets.values()]
    whole = task.rows_for_bias(record.spec.train.bias_rows)
    rows = BiasRows.of([name], whole, sets, task.labels, study.tokenizer, study.start.embeddings())
    with torch.random.fork_rng(devices=[]):
        logits = converged_logits(name, find_bias_model(name).capacity, rows, task.labels, 0, Workers())
    parts = torch.from_numpy(logits).split([len(pairs) for pairs in sets])
    by_set = {set_name: part.numpy() for set_name, part in zip(task.sets, parts, strict=True)}
    write_atomically(record.paths.bias_logits, checksummed.from_arrays(by_set))
