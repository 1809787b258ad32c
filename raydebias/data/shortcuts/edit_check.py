"""The result of checking what a shortcut's edit leaves behind. `audit/leftovers.py` makes the check."""

import shlex
from dataclasses import dataclass

NAME_IT_WHOLE = "Name all of it with a regular expression, as in --shortcut 're:PATTERN'."


@dataclass(frozen=True)
class Leftover:
    """Something that still gives the label away once the shortcut has been removed."""

    name: str  # as a sentence would name it
    cause: str  # why it matters, as the rest of that sentence
    words: tuple[str, ...]  # the words that stand for it, as --shortcut takes them
    is_editable: bool = True  # if not, it is a form of the whole text, which can only make groups

    def advice(self) -> str:
        """What to do about a leftover that no edit removes."""
        options = shlex.join(["--shortcut", self.words[0], "--meaningful"])
        return f"No edit removes {self.name}. To make groups of it, give `raydebias init` the options {options}"


@dataclass(frozen=True)
class EditCheck:
    leftovers: tuple[Leftover, ...] = ()
    covering: tuple[str, ...] = ()  # a wider shortcut that takes in the editable leftovers, if one was found
    in_sentences: tuple[str, ...] = ()  # the shortcut's words that show no sign of being a mere mark

    @property
    def form(self) -> Leftover | None:
        """The first leftover that no edit removes."""
        return next((leftover for leftover in self.leftovers if not leftover.is_editable), None)

    def in_words(self) -> str:
        """A sentence on the leftovers, without a capital or a full stop, so that it can follow a colon."""
        named = "; ".join(f"{leftover.name} {leftover.cause}" for leftover in self.leftovers[:3])
        more = f"; and there are {len(self.leftovers) - 3} more" if self.leftovers[3:] else ""
        return f"the edit leaves a shortcut behind. Once the words are removed, {named}{more}"
