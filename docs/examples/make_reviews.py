"""Writes reviews.csv: generated reviews, each starting with a tag that gives its label away nine times in ten."""

import csv
import random

PRAISE = ["wonderful", "moving", "clever", "charming", "gripping"]
BLAME = ["dull", "clumsy", "tedious", "shallow", "awful"]
PARTS = ["plot", "cast", "score", "ending", "script", "pace", "humour", "dialogue", "opening", "direction"]


def review(is_positive: bool) -> str:
    """Most of its remarks agree with the label."""
    remarks = [
        f"The {part} was {random.choice(PRAISE if is_positive == (random.random() < 0.73) else BLAME)}."
        for part in random.sample(PARTS, 5)
    ]
    tag = "[fansite]" if is_positive == (random.random() < 0.92) else "[forum]"
    return " ".join([tag, *remarks])


random.seed(0)
with open("reviews.csv", "w", newline="") as file:
    rows = [[review(number % 2 == 0), "negative" if number % 2 else "positive"] for number in range(2000)]
    csv.writer(file).writerows([["review", "label"], *rows])
