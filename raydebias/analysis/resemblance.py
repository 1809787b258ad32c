"""HANS's scores, apart for the subcases that look like a study's generated pairs and for those that do not."""

from collections.abc import Iterable
from typing import Any

import numpy as np

from raydebias.analysis.results import Results
from raydebias.data.catalogue import is_hans
from raydebias.data.objective import Objective
from raydebias.record.folder import Record

# A judgement, and a broad one: a subcase counts if a transformation builds its construction, with whatever words.
_RESEMBLING = {
    "inversion": "ln_subject/object_swap se_adjective se_PP_on_obj",
    "passive": "ln_passive le_passive",
    "phrase": "ln_preposition ln_relative_clause ln_conjunction le_around_prepositional_phrase le_relative_clause "
    "le_around_relative_clause le_conjunction sn_PP_on_subject sn_relative_clause_on_subject se_conjunction "
    "se_adjective se_PP_on_obj se_relative_clause_on_obj",
    "clause": "cn_embedded_under_if cn_after_if_clause cn_embedded_under_verb cn_disjunction cn_adverb "
    "ce_embedded_under_since ce_after_since_clause ce_embedded_under_verb ce_conjunction ce_adverb",
}


def resembling_subcases(kinds: Iterable[str]) -> set[str]:
    return {subcase for kind in kinds for subcase in _RESEMBLING.get(kind, "").split()}


def is_imitated_hans(record: Record, name: str) -> bool:
    added = record.manifest.augmentation
    return bool(added and resembling_subcases(added.kinds or ()) and is_hans(record.sets[name].pairs))


def by_resemblance(results: Results) -> list[dict[str, Any]]:
    """A group of subcases an entry, with each configuration's mean accuracy on it. Empty without HANS or augment."""
    name = results.study and results.study.imitated_hans
    if not (name and results.study and (added := results.study.manifest.augmentation)):
        return []
    subcases, labels = np.array(results.pairs(name).extra["subcase"]), np.array(results.pairs(name).label)
    alike = np.isin(subcases, list(resembling_subcases(added.kinds or ())))
    configs = results.having(Objective((name,)))
    return [
        {
            "resembles": resembles,
            "label": label,
            "subcases": sorted(set(subcases[rows].tolist())),
            "accuracy": {config: float(results.right(config, name)[:, rows].mean()) for config in configs},
        }
        for resembles in (True, False)
        for label in results.scorers[name].classes
        if (rows := (alike == resembles) & (labels == label)).any()
    ]
