"""The rows that a model was trained on. `train` notes them in its folder, so that no study holds them out."""

import hashlib
import re
import unicodedata
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path

from raydebias.data.pairs import Pairs
from raydebias.errors import require
from raydebias.io.files import read_json, write_json

FILE = "trained_rows.json"


def _hashes(pairs: Pairs) -> list[str]:
    """Each row's hash, which ignores case, spacing and punctuation. Saved models hold these, so it must not change."""

    def bare(text: str) -> str:
        return re.sub(r"[\W_]+", "", unicodedata.normalize("NFKC", text).casefold()) or text.strip()

    rows = (f"{bare(premise)}\0{bare(hypothesis)}" for premise, hypothesis in pairs.texts())
    return [hashlib.sha256(row.encode(errors="replace")).hexdigest()[:16] for row in rows]


@dataclass(frozen=True)
class SeenRows:
    hashes: frozenset[str] = frozenset()
    is_complete: bool = False  # false if the model may also have been trained for the task elsewhere

    @staticmethod
    def of(model: str) -> "SeenRows":
        """The rows that are noted in a model's folder. A model from the hub has none."""
        path = Path(model, FILE)
        if not path.is_file():
            return SeenRows()
        noted = read_json(path)
        require(isinstance(noted, dict) and isinstance(noted.get("rows"), list), f"{path} does not list rows.")
        return SeenRows(frozenset(map(str, noted["rows"])), noted.get("complete") is True)

    def after(self, trained_on: Iterable[Pairs], has_new_head: bool) -> "SeenRows":
        """The rows that the model has seen once it has also been trained on these sets."""
        return SeenRows(self.hashes.union(*map(_hashes, trained_on)), self.is_complete or has_new_head)

    def among(self, pairs: Pairs) -> Pairs:
        return pairs.take(row for row, hashed in enumerate(_hashes(pairs)) if hashed in self.hashes)

    def save(self, folder: Path) -> None:
        write_json(folder / FILE, {"complete": self.is_complete, "rows": sorted(self.hashes)})


def why_not_held_out(model: str, pairs: Pairs, file: str) -> str | None:
    """The reason, if any, why a study of that model cannot test on a part of the file, with the remedy."""
    seen = SeenRows.of(model)
    advice = "Give --validation, with a separate file of rows that it has not seen."
    count = len(seen.among(pairs))
    if count > len(pairs) / 2:
        return (
            f"{model} was trained on {count:,} of the {len(pairs):,} rows of {file}, so a study cannot test it on "
            f"those. {advice}"
        )
    if not seen.is_complete:
        return (
            f"{model} may have been trained on {file}, and its scores on rows held out from there would then be too "
            f"high. {advice} If it has seen no row of {file}, give that file as --validation, and it is cut in three."
        )
    return None


def seen_warnings(model: str, sets: Mapping[str, Pairs]) -> list[str]:
    seen = SeenRows.of(model)
    counts = {name: len(seen.among(pairs)) for name, pairs in sets.items() if seen.hashes}
    return [
        f"{model} was trained on {count:,} of the {len(sets[name]):,} rows of {name}, so that is no held-out score."
        for name, count in counts.items()
        if count
    ]
