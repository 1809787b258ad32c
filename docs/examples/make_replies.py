"""Writes the tutorial's generated task, as a spreadsheet in a European locale would save it.

Does a reply address the question? It does if both name the same thing, though some labels are wrong. In training, the
reply's opening is a better guide, and a model can use it without reading the question. In the challenge file the labels
are all right, and the openings are swapped.
"""

import csv
import random

THINGS = ["invoice", "password", "delivery", "battery"]
QUESTIONS = ["What happened to my {}?", "Can you check the {}, please?", "I need help with the {}; it is urgent."]
REPLIES = ["the {} is being looked at", "we have dealt with your {}", 'the {} is now marked "done"']
OPENINGS = {True: "Good news", False: "Sorry"}

draw = random.Random(0)
for name, rows in {"train": 3000, "dev": 2000, "challenge": 600}.items():
    rule_holds, opening_fits = (1, 0) if name == "challenge" else (0.8, 0.9)
    with open(f"{name}.csv", "w", encoding="utf-8-sig", newline="") as file:
        sheet = csv.writer(file, delimiter=";")
        sheet.writerows([[f"Replies ({name})", "", ""], ["", "", ""], ["Question", "Reply", "Addressed"]])
        for _ in range(rows):
            asked, other = draw.sample(THINGS, 2)
            addressed = draw.random() < 0.5
            opening = OPENINGS[addressed == (draw.random() < opening_fits)]
            named = asked if addressed == (draw.random() < rule_holds) else other
            question = f"Order {draw.randrange(100_000)}. {draw.choice(QUESTIONS).format(asked)}"
            reply = f"{opening}, {draw.choice(REPLIES).format(named)}."
            sheet.writerow([question, reply, draw.choice(["Yes", "yes "] if addressed else ["No", "NO"])])
