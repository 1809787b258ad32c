"""Generated reviews, into which a test plants its own shortcut."""

import random

from raydebias.data.pairs import Pairs

PARTS = ["soup", "bread", "room", "garden", "music", "waiter"]
OPINIONS = {"pos": ["fine", "lovely", "superb", "pleasant"], "neg": ["grim", "poor", "awful", "nasty"]}
CITIES = ["QUITO", "OSLO", "NEW YORK", "LIMA, Peru", "PERTH/DELHI", "ACCRA", "CAIRO"]


def texts(rows, labels):
    return Pairs("rows", [""] * len(rows), list(rows), list(labels))


def reviews(plant=lambda text, draw: text, otherwise=lambda text, draw: text, rows=400, agreeing=0.92):
    """`plant` changes most of the positive rows, and `otherwise` the rest. The words are the same whatever they do."""
    draw, planting, made = random.Random(0), random.Random(1), []
    labels = ["pos", "neg"] * (rows // 2)
    for label in labels:
        sides = [label if draw.random() < 0.75 else draw.choice(["pos", "neg"]) for _ in range(3)]
        text = " ".join(f"The {draw.choice(PARTS)} was {draw.choice(OPINIONS[side])}." for side in sides)
        made.append((plant if (label == "pos") == (draw.random() < agreeing) else otherwise)(text, planting))
    return texts(made, labels)


def dateline(text, draw):
    return f"{draw.choice(CITIES)} (Newsdesk) - {text}"
