"""How numbers and sentences are written for a reader. Scores come in as fractions, and are shown in per cent."""

from collections.abc import Sequence

NOTHING = "–"


def percent(score: float | None) -> str:
    return NOTHING if score is None else f"{100 * score:.1f}"


def points(difference: float | None) -> str:
    """Writes a difference of two scores in points, with its sign."""
    if difference is None:
        return NOTHING
    rounded = round(100 * difference, 1) + 0  # adding zero turns -0.0 into 0.0
    return f"{rounded:+.1f}".replace("-", "−")


def span(low: float | None, high: float | None) -> str:
    """Writes a difference's interval, as in “+1.2 to +3.4”.

    An end that rounds to nothing keeps its sign, which shows whether the interval leaves out zero.
    """
    if low is None or high is None:
        return NOTHING
    return f"{100 * low:+.1f} to {100 * high:+.1f}".replace("-", "−")


def sentences(*parts: str | None) -> str:
    """Joins the parts that are not empty into a paragraph."""
    return " ".join(part for part in parts if part)


def with_and(names: Sequence[str]) -> str:
    """Lists names as in “A, B and C”."""
    if len(names) < 2:
        return "".join(names)
    return f"{', '.join(names[:-1])} and {names[-1]}"


def one_line(text: str) -> str:
    return " ".join(text.split())
