"""A suspect: a word, a form of the text or a column's value that predicts the label more than chance would explain."""

import math
from dataclasses import dataclass

import numpy as np

from raydebias.data.artifacts import WordTest

STRONG_CORRELATION = 0.3


@dataclass(frozen=True)
class Suspect:
    text: str
    column: str | None  # of which the text is a value
    editable: bool  # whether an edit can remove it from a row's text
    rows: int
    label: str  # that it points to
    share: float  # of its rows that have that label
    usual_share: float  # of all rows that have that label
    z: float
    sign: str | None  # why it looks like a shortcut, and not like evidence
    form: str | None = None  # what the text, which is then a pattern, stands for

    @property
    def name(self) -> str:
        return self.form or (f"{self.column} = {self.text}" if self.column else self.text)

    def correlation(self, all_rows: int) -> float:
        """Returns the correlation between having the suspect and having its label."""
        return self.z / math.sqrt(max(1, all_rows - self.rows))


def strongest(test: WordTest) -> list[int]:
    """Returns the indices of the words that pass the test, strongest first."""
    z = test.z.max(axis=1)
    return [index for index in np.argsort(-z, kind="stable").tolist() if z[index] > test.threshold]


def suspect_of(test: WordTest, index: int, text: str) -> Suspect:
    """Makes a suspect, as yet without a star, of the test's word at that index."""
    label = int(test.z[index].argmax())
    return Suspect(
        text=text,
        column=None,
        editable=True,
        rows=int(test.n[index]),
        label=test.labels[label],
        share=float(test.p[index, label]),
        usual_share=float(test.p0[label]),
        z=float(test.z[index, label]),
        sign=None,
    )
