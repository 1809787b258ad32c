"""Through the commands: one verdict for a difference wherever it appears, and no display name as a key."""

import json
import re
import shutil
from unittest import mock

import numpy as np
import pytest
from support import ROOT, as_json

import raydebias
from raydebias.io.files import to_csv
from raydebias.record.folder import Record

X, Y, POE = "generated/test", "generated/challenge", "poe hypothesis_ngrams:10"


@pytest.fixture(autouse=True)
def no_figure():
    with mock.patch("raydebias.study.report_writing.frontier_files", return_value={}):
        yield


@pytest.fixture
def folder(tmp_path):
    """A stored study, of the baseline and POE over two seeds."""
    return shutil.copytree(ROOT / "tests/fixtures/format-2", tmp_path / "study")


def summary(folder):
    return json.loads((folder / "frontier.json").read_text())


def import_with(folder, name, on, accuracies, **options):
    """Right on the first rows of a set of the study's, or of a file of single texts."""
    if options:
        _, *rows = (line.split(",") for line in on.read_text().splitlines())
        header, texts, labels = ["text"], [row[:1] for row in rows], [row[1] for row in rows]
    else:
        pairs = Record.open(folder).sets[on].pairs
        header, texts, labels = ["premise", "hypothesis"], pairs.texts(), pairs.label
    wrong, files = dict(zip(order := sorted(set(labels)), np.roll(order, 1), strict=True)), []
    for seed, accuracy in enumerate(accuracies):
        answers = [label if row < accuracy * len(labels) else wrong[label] for row, label in enumerate(labels)]
        files.append(folder.parent / f"seed-{seed}.csv")
        rows = [[*text, answer] for text, answer in zip(texts, answers, strict=True)]
        files[-1].write_text(to_csv([[*header, "prediction"], *rows]))
    raydebias.import_predictions(folder, name, on, files, **options)


def import_on_both(folder, name, x, y):
    import_with(folder, name, X, x)
    import_with(folder, name, Y, y)


def set_aside(folder, config):
    """Takes a configuration's runs out of a study, and returns what grows it by them again."""
    runs = [folder / "trials" / run.run_id for run in Record.open(folder).where(config=config)]
    moved = [shutil.move(path, folder.parent / path.name) for path in runs]
    return lambda: [shutil.move(path, folder / "trials") for path in moved]


def test_an_import_and_a_later_configuration_of_its_name_stay_two_rows(folder):
    trained, grow = next(row for row in summary(folder)["configs"] if row["name"] == POE), set_aside(folder, POE)
    import_on_both(folder, POE, [0.7, 0.71, 0.72], [0.2, 0.21, 0.22])
    grow()
    imported, rows = (
        f"{POE} (imported)",
        {row["name"]: row for row in raydebias.load_study(folder).frontier.to_dict("records")},
    )
    assert [(name, row["n"], row["imported"]) for name, row in rows.items()][1:] == [
        (POE, 2, False),
        (imported, 3, True),
    ]
    assert (rows[POE]["y"], rows[imported]["y"]) == pytest.approx((trained["y"], 0.21))
    found = as_json("compare", folder, POE, imported)["sets"][Y]
    assert (found["a"], found["b"]) == pytest.approx((trained["y"], 0.21))

    raydebias.set_name(folder, imported, "Theirs")
    assert list(raydebias.table(folder).configuration) == ["baseline", POE, "Theirs (imported)"]
    raydebias.set_name(folder, POE, "Ours")
    raydebias.remove_import(folder, POE)
    assert list(raydebias.table(folder).configuration) == ["baseline", "Ours"]


def test_an_imports_display_name_does_not_pass_to_a_later_configuration(folder):
    grow = set_aside(folder, POE)
    import_with(folder, POE, Y, [0.2])
    raydebias.set_name(folder, POE, "Theirs")
    grow()
    assert list(raydebias.table(folder).configuration) == ["baseline", POE, "Theirs (imported)"]


def test_a_display_name_that_a_later_configuration_has_pools_nothing(folder):
    before, grow = summary(folder)["configs"], set_aside(folder, POE)
    raydebias.set_name(folder, "baseline", POE)
    grow()
    rows = raydebias.load_study(folder).frontier.to_dict("records")
    assert [(row["name"], row["n"], row["y"]) for row in rows] == [(row["name"], 2, row["y"]) for row in before]
    shown = f"{POE} (baseline)"
    assert raydebias.table(folder)[["configuration", "n"]].values.tolist() == [[shown, 2], [POE, 2]]
    found = as_json("compare", folder, shown, POE)
    assert (found["a"], found["b"]) == ("baseline", POE)


def test_an_import_named_like_a_set_leaves_that_set_its_name(folder):
    import_with(folder, X, Y, [0.2])
    raydebias.set_name(folder, f"{X} (imported)", "Theirs")
    found = raydebias.table(folder)
    assert list(found.configuration)[-1] == "Theirs (imported)" and f"{X} mean" in found


def test_the_report_table_and_compare_agree(study, tmp_path):
    folder = shutil.copytree(study, tmp_path / "study")
    with mock.patch("raydebias.study.report_writing.write_report"):
        import_on_both(folder, "erratic", [0.882, 0.885, 0.888], [0.01, 0.1, 0.3])
        import_with(folder, "partial", X, [0.5, 0.6, 0.7])
        import_with(folder, "one file", X, [0.6])
    import_with(folder, "one file", Y, [0.9])
    table, page = raydebias.table(folder).set_index("configuration"), (folder / "report.html").read_text()
    on_page = json.loads(re.search(r'id="comparisons">(.*?)</script>', page, re.DOTALL)[1])
    verdicts = set()
    for row in summary(folder)["configs"][-3:]:
        label = f"{row['name']} (imported)" if row["imported"] else row["name"]
        there, back = (as_json("compare", folder, *two)["sets"] for two in (("baseline", label), (label, "baseline")))
        lines = on_page[f"0 {list(table.index).index(label)}"]["rows"]
        for name, axis, line in zip((X, Y), ("x_", ""), lines, strict=True):
            fields = ("difference", "low", "high", "verdict")
            assert [row[axis + field] for field in fields] == [there[name][field] for field in fields]
            assert table[f"{name} verdict"][label] == line[-1] == there[name]["verdict"]
            assert (back[name]["low"], back[name]["p_adjusted"]) == (-there[name]["high"], there[name]["p_adjusted"])
            verdicts.add(line[-1])
        assert f"| {lines[1][-2]} | {row['verdict']}" in (folder / "table.md").read_text()
    assert verdicts == {"better", "worse", "unclear"}


def test_against_one_fixed_model_the_test_pairs_count(tmp_path):
    verdicts = {}
    for rows in (40, 4000):
        (gold := tmp_path / f"gold{rows}.csv").write_text(
            "\n".join(["text,label", *(f"t{i},{'xy'[i % 2]}" for i in range(rows))])
        )
        import_with(folder := tmp_path / str(rows), "given", gold, [0.7], text="text")
        import_with(folder, "ours", gold, [0.75, 0.75 + 1 / rows, 0.75 - 1 / rows], text="text")
        found = as_json("compare", folder, "given", "ours")["sets"][f"file/gold{rows}"]
        verdicts[rows] = found["verdict"]
        assert found["low"] < found["seeds_low"] and f"(+5.0, {found['verdict']})" in summary(folder)["answer"]
    assert verdicts == {40: "unclear", 4000: "better"}


def test_steady_gains_are_clear_beside_an_erratic_row(tmp_path):
    """The worst-group scores of a real study, where one of jtt's three seeds failed."""
    scores = {
        "tuned": [4.6, 9.2, 13.8], "untuned": [6.9, 11.5, 11.5], "balanced": [42.1, 37.9, 39.1],
        "dro": [39.9, 32.2, 31.0], "jtt": [31.0, 36.8, 1.2], "dfr": [19.2, 39.1, 33.2], "poe": [37.0, 36.8, 37.9],
    }  # fmt: skip
    rows = [[name, seed, 60, score] for name, own in scores.items() for seed, score in enumerate(own)]
    (runs := tmp_path / "runs.csv").write_text(to_csv([["config", "seed", "x", "y"], *rows]))
    found = as_json("frontier", runs, "--x", "x", "--y", "y", "--group", "config", "--baseline", "tuned")["configs"]
    assert [row["name"] for row in found if row["verdict"] == "better"] == ["balanced", "poe"]


def test_two_seeds_far_above_chance_are_too_few_to_tell(folder):
    found = raydebias.load_study(folder)
    assert found.frontier.y.max() > 0.69 and "Nothing beats" not in found.answer
    assert "Too few seeds to tell whether anything beats chance (33.4%)" in found.answer
