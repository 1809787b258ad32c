"""HANS's scores, apart for the subcases that look like a study's generated pairs and for those that do not."""

from collections.abc import Iterable
from typing import Any

import numpy as np

from raydebias.analysis.results import Results
from raydebias.data.catalogue import is_hans
from raydebias.data.objective import Objective
from raydebias.record.folder import Record
from raydebias.record.values import Manifest

# The subcases that each transformation resembles. This is a judgement, and a broad one: a subcase counts if the
# transformation builds its construction, with whatever words.
_RESEMBLING = {
    "inversion": "ln_subject/object_swap se_adjective se_PP_on_obj",
    "passive": "ln_passive le_passive",
    "phrase": "ln_preposition ln_relative_clause ln_conjunction le_around_prepositional_phrase le_relative_clause "
    "le_around_relative_clause le_conjunction sn_PP_on_subject sn_relative_clause_on_subject se_conjunction "
    "se_adjective se_PP_on_obj se_relative_clause_on_obj",
    "clause": "cn_embedded_under_if cn_after_if_clause cn_embedded_under_verb cn_disjunction cn_adverb "
    "ce_embedded_under_since ce_after_since_clause ce_embedded_under_verb ce_conjunction ce_adverb",
}


def resembling_subcases(transformations: Iterable[str]) -> set[str]:
    return {subcase for name in transformations for subcase in _RESEMBLING.get(name, "").split()}


def _imitated_subcases(manifest: Manifest) -> set[str]:
    added = manifest.augmentation
    return resembling_subcases(added.kinds or ()) if added else set()


def is_imitated_hans(record: Record, set_name: str) -> bool:
    """Whether the set is HANS, in a study whose generated pairs resemble some of its subcases."""
    return bool(_imitated_subcases(record.manifest)) and is_hans(record.sets[set_name].pairs)


def by_resemblance(results: Results) -> list[dict[str, Any]]:
    """Each configuration's mean accuracy on HANS, by label and by whether the generated pairs resemble the subcase."""
    if not (results.study and results.study.imitated_hans):
        return []
    hans = results.study.imitated_hans
    subcases = np.array(results.pairs(hans).extra["subcase"])
    labels = np.array(results.pairs(hans).label)
    is_resembled = np.isin(subcases, list(_imitated_subcases(results.study.manifest)))
    configs = results.having(Objective((hans,)))
    parts = []
    for resembles in (True, False):
        for label in results.scorers[hans].classes:
            rows = (is_resembled == resembles) & (labels == label)
            if rows.any():
                accuracy = {config: float(results.right(config, hans)[:, rows].mean()) for config in configs}
                names = sorted(set(subcases[rows].tolist()))
                parts.append({"resembles": resembles, "label": label, "subcases": names, "accuracy": accuracy})
    return parts
