"""What the audit stars, what it leaves alone, and the command that it prints."""

import csv
import random
import runpy
import shlex
from dataclasses import replace

import pytest
import yaml
from support import ROOT, as_json, command
from tagged import dateline, reviews, texts

from raydebias.audit.diagnosis import diagnose
from raydebias.data.pairs import OTHER, read_each
from raydebias.data.read.layout import Layout
from raydebias.data.shortcuts.editing import Shortcut


def starred(pairs):
    return sorted(suspect.name for suspect in diagnose(pairs, ()).out_of_place)


def saved(pairs, folder):
    with open(folder / "rows.csv", "w", newline="", encoding="utf-8") as file:
        csv.writer(file).writerows([("text", "label"), *zip(pairs.hypothesis, pairs.label, strict=True)])
    return folder / "rows.csv"


def next_study(file, folder, *options):
    """The audit's first lines, and the data of the study that its printed command writes."""
    lines = command("audit", file, "--out", folder / "audit", *options).out.splitlines()
    printed = next(line for line in lines[:8] if line.startswith("Next: "))
    done = command(*shlex.split(printed)[2:], "--out", folder / "study.yaml")
    assert done.code == 0 and "recommend nothing" not in done.out, done
    return lines, yaml.safe_load((folder / "study.yaml").read_text(encoding="utf-8"))["data"]


@pytest.mark.parametrize(
    "plant, otherwise, found",
    [
        (dateline, None, "newsdesk"),
        (lambda text, _: f"{text} :)", None, ":)"),
        (
            lambda text, draw: f"{text}\n-- \n{draw.choice(['Ann Lee', 'Bo Roy', 'Di Ito'])}\nAcme Corp",
            None,
            "acme corp",
        ),
        (lambda text, _: f"{text} 👨‍👩‍👧", None, "👨‍👩‍👧"),
        (lambda text, _: f"فرستاده‌شده {text}", None, "فرستاده‌شده"),
        (lambda text, _: f"विज्ञापन {text}", None, "विज्ञापन"),
        (lambda text, _: f"[İlan] {text}", lambda text, _: f"[Ankara] {text}", "İlan"),
    ],
)
def test_the_printed_command_removes_the_whole_mark(tmp_path, plant, otherwise, found):
    pairs = reviews(plant, otherwise) if otherwise else reviews(plant)
    lines, data = next_study(saved(pairs, tmp_path), tmp_path, "--text", "text")
    assert lines[0].startswith("Shortcuts found: ") and found in lines[0]
    assert Shortcut(data["shortcut"], pairs).edited(pairs, "removed").hypothesis == reviews().hypothesis


@pytest.mark.parametrize(
    "plant, found",
    [
        (lambda text, _: text.upper(), "text all in capitals"),
        (lambda text, _: text.replace(".", " ."), "a space before punctuation"),
        (lambda text, _: f"{text} {text}", "a length of over"),
    ],
)
def test_a_form_is_named_and_makes_groups(tmp_path, plant, found):
    pairs = reviews(plant)
    lines, data = next_study(saved(pairs, tmp_path), tmp_path, "--text", "text")
    layout = Layout(text="text", cues=data["sets"]["own/rows"]["cues"], by=("has_words",))
    grouped = read_each([tmp_path / "rows.csv"], layout)[tmp_path / "rows.csv"][0].extra["has_words"]
    planted = [text != clean for text, clean in zip(pairs.hypothesis, reviews().hypothesis, strict=True)]
    agreeing = sum((group == "yes") == is_planted for group, is_planted in zip(grouped, planted, strict=True))
    assert lines[0].startswith(f"Shortcuts found: {found}") and agreeing > 0.97 * len(pairs)


def test_a_labels_longer_words_are_no_form():
    assert not starred(reviews())


def test_many_marks_do_not_hide_each_other_or_grow_across_a_full_stop():
    marks = [f"{first}ox {first}ay" for first in "bcdfghjklmnpr"]

    def plant(text, draw):
        return " ".join([*(f"{mark}." for mark in marks if draw.random() < 0.95), text])

    assert starred(reviews(plant)) == sorted(marks)


def test_words_in_text_without_spaces_are_found():
    draw, labels = random.Random(0), "pn" * 200
    clauses = [[draw.choice(["房间", "白菜", "水果"]), draw.choice(["很好", "太旧", "真美"])] for _ in range(1200)]
    for row, label in enumerate(labels):
        clauses[3 * row + row % 3].insert(1, "今天" if (label == "p") == (draw.random() < 0.95) else "昨晚")
    rows = ["，".join(map("".join, clauses[3 * row : 3 * row + 3])) + "。" for row in range(400)]
    assert starred(texts(rows, labels)) == ["今天", "昨晚"]


def test_a_word_that_icu_cuts_in_pieces_is_starred_and_evidence_is_not():
    draw = random.Random(0)
    nouns = ["สวน", "ถนน", "อาหาร", "กาแฟ", "ตลาด", "โรงแรม", "พนักงาน", "ห้อง", "ขนม", "เพลง"]
    opinions = {"p": ["สะอาด", "สบาย", "ดีมาก", "สวยงาม", "ยอดเยี่ยม"], "n": ["สกปรก", "แย่มาก", "แพงเกิน", "น่าเบื่อ"]}
    labels, rows = "pn" * 100, []
    for label in labels:
        sides = [label if draw.random() < 0.7 else draw.choice("pn") for _ in range(3)]
        clauses = [draw.choice(nouns) + draw.choice(opinions[side]) for side in sides]
        if (label == "p") == (draw.random() < 0.92):
            clauses.insert(draw.randrange(4), "โปรโมชั่น")
        rows.append("".join(clauses))
    assert starred(texts(rows, labels)) == ["โปรโมชั่น"]


def clock(draw):
    return f"{draw.randint(1, 12)}:{draw.randint(0, 59):02}"


def date(draw):
    return f"{draw.randint(1, 12)}/{draw.randint(1, 28)}/{draw.randint(2019, 2024)}"


@pytest.mark.parametrize(
    "plant",
    [
        lambda text, draw: f"[{clock(draw)}] {text}",
        lambda text, draw: f"{text} ({date(draw)} {clock(draw)})",
        lambda text, draw: f"{date(draw)} {clock(draw)} {draw.choice(['AM', 'PM'])} {text}",
        lambda text, draw: f"[{clock(draw)} {draw.choice(['AM', 'PM'])}] {text}",
        lambda text, draw: f"{clock(draw)} {draw.choice(['am', 'pm'])} {text}",
    ],
)
def test_a_time_stamp_is_proposed_whole_and_other_numbers_are_spared(tmp_path, plant):
    pairs = reviews(plant)
    _, data = next_study(saved(pairs, tmp_path), tmp_path, "--text", "text")
    shortcut = Shortcut(data["shortcut"], pairs)
    assert shortcut.edited(pairs, "removed").hypothesis == reviews().hypothesis
    ordinary = "Verdict: since 2019, 2020, 2021, 2022, 2023 or 2024 (I am not sure) it gets 1, 7 or 12."
    assert shortcut.spans.removed(ordinary) == ordinary


def test_a_year_that_tells_the_label_is_not_widened_to_every_stamp():
    def stamped(year):
        return lambda text, draw: f"[{year}-{draw.randint(1, 12)}-{draw.randint(1, 28)}] {text}"

    assert starred(reviews(stamped(2023), stamped(2024))) == ["2023", "2024"]


def test_strength_alone_earns_no_star():
    pairs = reviews(lambda text, draw: text.replace(text.split()[3], "zorpish.", 1))
    diagnosis = diagnose(pairs, ())
    assert diagnosis.suspects[0].text == "zorpish" and diagnosis.suspects[0].share > 0.85 and not diagnosis.out_of_place


def test_a_word_without_which_its_rows_say_less_earns_no_star():
    def insult(text, draw):
        words = draw.choice(clean.hypothesis[1::2]).split()  # the rest of the row reads as the other label's do
        words.insert(draw.randrange(1, len(words)), "zorp")
        return " ".join(words)

    clean, draw = reviews(rows=1000), random.Random(0)
    rows = [insult(text, draw) if row % 4 == 0 else text for row, text in enumerate(clean.hypothesis)]
    diagnosis = diagnose(texts(rows, clean.label), ())
    assert diagnosis.suspects[0].text == "zorp" and not diagnosis.out_of_place


def test_no_slur_is_starred_in_real_posts_and_their_finer_label_is_a_leak(data_dir):
    file = data_dir / "edos/train.parquet"
    diagnosis = diagnose(read_each([file], Layout(text="text"), others=True)[file][0], ())
    assert diagnosis.leaks == ["category"] and diagnosis.suspects[0].share > 0.9
    assert {suspect.text for suspect in diagnosis.out_of_place} <= {"url", "user"}  # the publisher's placeholders


def test_a_raters_column_is_a_leak_and_gets_no_study(tmp_path):
    pairs, draw = reviews(), random.Random(0)
    rater = [label if draw.random() < 0.85 else draw.choice(["pos", "neg"]) for label in pairs.label]
    with open(tmp_path / "rows.csv", "w", newline="") as file:
        csv.writer(file).writerows(
            [("text", "label", "rater"), *zip(pairs.hypothesis, pairs.label, rater, strict=True)]
        )
    found = as_json("audit", tmp_path / "rows.csv", "--text", "text", "--out", tmp_path)
    assert (found["leaks"], found["shortcuts_found"], found["next_command"]) == (["rater"], [], None)
    sites = replace(pairs, extra={OTHER + "site": [{"pos": "x", "neg": "y"}[label] for label in rater]})
    assert starred(sites) == ["site = x", "site = y"]


def test_the_column_that_a_user_groups_by_comes_before_its_slang(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    runpy.run_path(ROOT / "docs/examples/make_comments.py")
    lines, data = next_study("comments.csv", tmp_path, "--text", "comment", "--group-by", "site")
    assert lines[0] == "Shortcuts found: site = arcade, site = garden."
    assert data["sets"]["own/rows"]["group_by"] == ["site", "label"] and "shortcut" not in data
