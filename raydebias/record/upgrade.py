"""Turns what an older release stored into today's values. No other module knows how the formats differ.

Reading changes nothing on disk. The migration there is one atomic write of study.json, when the study next runs, and
the runs' files stay as they are.

| Format | What it added |
|---|---|
| 2 | The study's source, the hashes of its code, each run's recipe, and controls |
| 3 | Today's `Conventions`, and the note of which files a report wrote |
| 4 | The hashes of the model's configuration and tokens, ICU's word breaks, and the check of a shortcut's edit |
"""

import contextlib
import re
import shlex
from collections.abc import Iterable, Mapping
from dataclasses import asdict
from pathlib import Path
from typing import Any

from raydebias.data.pairs import Pairs, words
from raydebias.errors import RaydebiasError, require
from raydebias.io.files import read_json
from raydebias.io.ownership import adopt_report
from raydebias.models.config import IF_SPELT_ALIKE
from raydebias.record import display_names as names
from raydebias.record.paths import Paths
from raydebias.record.values import FORMAT_VERSION, Conventions, Manifest, Run
from raydebias.train.recipe import TUNABLE, TrainConfig

# The key under `model` that marks a study which began in format 1 or 2. Those formats do not have it.
_BEGAN_EARLY = "began_in_old_format"
_EARLY_CONVENTIONS = Conventions(scores_as_it_trains=True, head_labels=IF_SPELT_ALIKE, restraints_are_off=True)
_LEAK_WARNING = re.compile(r"(?P<rows>[\d,]+) of the [\d,]+ pairs in (?P<set>\S+) also occur in the training set\.")

# The methods and bias models that counted words up to format 3.
_READ_HYPOTHESIS_WORDS = {"hypothesis_ngrams", "ngram_reweight"}
_READ_ALL_WORDS = {"bow", "overlap", "forgotten", "z_filter"}


def require_readable(stored: Any, folder: Path) -> None:
    """Refuses the contents of a study.json whose format this release does not know."""
    version = stored.get("format_version") if isinstance(stored, dict) else None
    require(
        version in range(1, FORMAT_VERSION + 1),
        f"{folder} has format version {version}, and this release reads up to {FORMAT_VERSION}. Upgrade raydebias.",
    )


def manifest_values(stored: dict[str, Any]) -> dict[str, Any]:
    """Returns the fields of a `Manifest`, given the contents of a study.json of any format."""
    if stored["format_version"] == 1:
        stored = _as_format_2(stored)
    began_early = dict(stored["model"]).get(_BEGAN_EARLY, True)
    conventions = _EARLY_CONVENTIONS if began_early else Conventions()
    return stored | {"conventions": asdict(conventions)}


def stored_manifest(manifest: Manifest) -> dict[str, Any]:
    """Returns the contents of study.json, which holds the study's conventions as one mark."""
    stored = manifest.as_json()
    del stored["conventions"]
    stored["model"][_BEGAN_EARLY] = manifest.conventions == _EARLY_CONVENTIONS
    return stored


def _as_format_2(stored: dict[str, Any]) -> dict[str, Any]:
    splits = dict(stored["splits"])
    for leak in filter(None, map(_LEAK_WARNING.fullmatch, stored["warnings"])):
        leaked_rows = int(leak["rows"].replace(",", ""))
        splits[leak["set"]] = splits[leak["set"]] | {"in_training": leaked_rows}
    confirm = stored["spec"]["confirm"] | {"controls": False}
    return stored | {
        "format_version": 2,
        "spec": stored["spec"] | {"confirm": confirm},
        "splits": splits,
        "source": shlex.split(stored["command"])[3],
        "source_hash": None,
        "code": {},
    }


def run_values(stored: dict[str, Any], train: TrainConfig) -> dict[str, Any]:
    """Returns the fields of a `Run`. In format 1, a run's recipe and whether it exports followed from its method."""
    recipe = {name: getattr(train, name) for name in TUNABLE}
    is_calibrated = stored["setting"]["method"] == "mce_ci"
    if is_calibrated:
        recipe["batch_size"] = max(train.batch_size, 256)
    return {"recipe": recipe, "exportable": not is_calibrated} | stored


def display_names(stored: Mapping[str, str], imports: Iterable[str]) -> dict[str, str]:
    """Adds today's key for each import whose display name is stored under its bare name.

    `imports` must leave out any name that a trained configuration, a set or the study has too.
    """
    moved = {names.of_import(name): stored[name] for name in imports if name in stored}
    return moved | dict(stored)


def former_mlflow_name(name: str) -> str:
    """Spells a name as older MLflow databases hold it, where several names could share one spelling."""
    parts = (re.sub(r"[^\w\-. ]|^\.+", "_", part) or "_" for part in name.split("/"))
    return "/".join(parts)[:250].rstrip("/")


def former_run_names(run: Run) -> tuple[str, ...]:
    """The names that older MLflow databases give a run, with no note that they are not the user's own."""
    return f"{run.config} seed {run.seed}", f"search trial: {run.config}"


def adopt_older_report(folder: Path) -> None:
    """Marks a report's files as replaceable. Formats 1 and 2 kept no note of them, so they are known by their names."""
    paths = Paths(folder)
    lacks_note = False
    has_transfer_figure = False
    with contextlib.suppress(RaydebiasError, AttributeError):
        lacks_note = read_json(paths.manifest).get("format_version") in (1, 2)
        has_transfer_figure = bool(read_json(paths.summary).get("transfer"))
    if lacks_note and (paths.summary.is_file() or paths.trials.is_file()):
        adopt_report(folder, [path for path in paths.report if has_transfer_figure or path not in paths.transfer])


def require_same_words(folder: Path, manifest: Manifest, runs: Iterable[Run], sets: Iterable[Pairs]) -> None:
    """Refuses to grow a study whose runs counted words that today's rule cuts otherwise.

    `sets` has the rows from which the study's methods and bias models make their features.
    """
    if manifest.format_version > 3:
        return
    used = {name for run in runs for name in (run.setting.method, *run.setting.bias_models)}
    counting_words = used & (_READ_ALL_WORDS | _READ_HYPOTHESIS_WORDS)
    if not counting_words:
        return
    texts: list[str] = []
    for pairs in sets:
        texts += pairs.hypothesis
        if counting_words & _READ_ALL_WORDS:
            texts += pairs.premise
    example = _text_with_other_features(texts)
    if example is not None:
        raise RaydebiasError(
            f"{folder} cannot grow, since this release cuts its text into other words than the one that made its runs "
            f"of {', '.join(sorted(counting_words))}. For example, the words of {example[:80]!r} have changed. New "
            "runs would be pooled with runs that had other features. The folder still opens. For a new study, choose "
            "another --out."
        )


def _former_words(text: str) -> list[str]:
    return re.findall(r"[^\W_]+", text.lower())


def _text_with_other_features(texts: list[str]) -> str | None:
    """Returns a text that shows a change of features, if there is one.

    A word that is merely spelt otherwise, as "straße" is now "strasse", is the same feature unless it meets another.
    """
    # The two rules agree on ASCII text.
    if all(text.isascii() or words(text) == _former_words(text) for text in texts):
        return None
    new_spellings: dict[str, str] = {}
    old_spellings: dict[str, str] = {}
    for text in sorted(dict.fromkeys(texts), key=str.isascii, reverse=True):  # so that the example is not ASCII
        old_words = _former_words(text)
        new_words = old_words if text.isascii() else words(text)
        if len(old_words) != len(new_words):
            return text
        for old, new in zip(old_words, new_words, strict=True):
            if new_spellings.setdefault(old, new) != new or old_spellings.setdefault(new, old) != old:
                return text
    return None
