"""Reads format 1 as format 2.

The migration on disk is one atomic write of study.json, when the study next runs. Its runs' files stay as they are.
"""

import re
import shlex
from typing import Any

from raydebias.train.recipe import TUNABLE, TrainConfig


def upgraded_manifest(study: dict[str, Any]) -> dict[str, Any]:
    source = shlex.split(study["command"])[3]
    splits = dict(study["splits"])
    for warning in study["warnings"]:
        if found := re.fullmatch(r"([\d,]+) of the [\d,]+ pairs in (\S+) also occur in the training set\.", warning):
            splits[found[2]] = splits[found[2]] | {"in_training": int(found[1].replace(",", ""))}
    spec = study["spec"] | {"confirm": study["spec"]["confirm"] | {"controls": False}}
    added: dict[str, Any] = {"source": source, "source_hash": None, "code": {}}
    return study | {"format_version": 2, "spec": spec, "splits": splits, **added}


def upgraded_run(run: dict[str, Any], train: TrainConfig) -> dict[str, Any]:
    recipe = {name: getattr(train, name) for name in TUNABLE}
    if calibrated := run["setting"]["method"] == "mce_ci":
        recipe["batch_size"] = max(train.batch_size, 256)
    return {"recipe": recipe, "exportable": not calibrated} | run
