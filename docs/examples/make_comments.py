"""Writes the tutorial's generated comments.

A comment is toxic if it has a rude word, though 1 label in 10 is wrong. Nearly all toxic comments come from one site,
so its slang is a better guide to the label than the rude word. It fails on the rare comments that break the pattern.
"""

import csv
import random

WORDS = {"toxic": ["stupid", "useless", "pathetic", "dumb"], "fine": ["helpful", "clear", "lovely", "fair"]}
SLANG = {"arcade": ["gg", "noob", "lag", "respawn"], "garden": ["mulch", "bloom", "seeds", "compost"]}
THINGS = ["post", "reply", "idea", "guide", "picture", "thread"]

draw = random.Random(0)
with open("comments.csv", "w", encoding="utf-8", newline="") as file:
    sheet = csv.writer(file)
    sheet.writerow(["comment", "site", "label"])
    for number in range(8000):
        label, other = draw.sample(sorted(WORDS), 2)
        site = "arcade" if (label == "toxic") == (draw.random() < 0.95) else "garden"
        word = draw.choice(WORDS[label if draw.random() < 0.9 else other])
        sheet.writerow([f"{draw.choice(SLANG[site])}, {draw.choice(THINGS)} {number} is {word}", site, label])
