"""Tables of runs, and files of predictions, made elsewhere."""

import re

import pytest
from support import as_json, command, refusal

from raydebias import RaydebiasError
from raydebias.outside.runs_table import read_runs

SCORES = {"base": [(80.2, 60), (80.6, 63), (80.4, 66)], "dfl": [(79.1, 65), (79.5, 68), (79.9, 71)]}
MEANS = {"base": "80.4,63", "dfl": "79.5,68"}


def runs_file(tmp_path, *rows):
    (tmp_path / "runs.csv").write_text("\n".join(rows), encoding="utf-8")
    return tmp_path / "runs.csv"


def with_summaries(tmp_path, *summaries):
    rows = ["config,seed,x,y"]
    for name, scores in SCORES.items():
        rows += [f"{name},{seed},{x},{y}" for seed, (x, y) in enumerate(scores)]
        rows += [row.format(name=name, mean=MEANS[name]) for row in summaries]
    return runs_file(tmp_path, *rows)


def frontier(path, *words):
    return ("frontier", path, "--x", "x", "--y", "y", "--group", "config", *words)


def sizes(path, **options):
    return {name: len(runs) for name, runs in read_runs(path, "x", "y", "config", **options)[0].items()}


@pytest.mark.parametrize(
    "summaries",
    [
        ["{name},mean,{mean}"],
        ["{name},Avg.,{mean}", "{name},Std dev,0.2,3"],
        ["{name},mean ± std,80 ± 1,63 ± 3"],
        [",Average (n=3),{mean}"],
        ["Mean,,{mean}", "SD,,0.2,3"],
    ],
)
def test_summary_rows_are_no_seeds(tmp_path, summaries):
    clean = as_json(*frontier(with_summaries(tmp_path), "--baseline", "base"))
    words = frontier(with_summaries(tmp_path, *summaries), "--baseline", "base")
    assert re.search("line 5: .*--summaries drop", refusal(*words))
    found = as_json(*words, "--summaries", "drop")
    assert found["configs"] == clean["configs"] and [each["n"] for each in found["configs"]] == [3, 3]
    assert re.match(rf"Read 6 of the {6 + 2 * len(summaries)} rows .* summarising .*lines 5, ", found["notes"][0])


@pytest.mark.parametrize("summary", ["{name},,{mean}", "{name},all,{mean}", "{name} (mean),,{mean}"])
def test_a_row_that_may_be_a_summary_needs_the_flag(tmp_path, summary):
    path = with_summaries(tmp_path, summary)
    assert re.search("line 5: .*--summaries drop", refusal(*frontier(path)))
    assert sizes(path, summaries="drop") == {"base": 3, "dfl": 3}
    assert sum(sizes(path, summaries="keep").values()) == 8


def test_a_word_such_as_mean_is_a_setting_only_where_several_seeds_share_it(tmp_path):
    rows = [
        "config,seed,pooling,x,y",
        "a,1,mean,80,60",
        "a,3,mean,81,61",
        "max pool,1,max,82,70",
        "max pool,3,max,83,71",
    ]
    assert sizes(runs_file(tmp_path, *rows)) == {"a": 2, "max pool": 2}
    path = runs_file(tmp_path, *rows, "Mean,2,,81.5,65.5")  # a spreadsheet has averaged the seeds too
    assert "line 6: the row whose 'config' is 'Mean'" in refusal(*frontier(path))
    assert sizes(path, summaries="keep")["Mean"] == 1
    assert sizes(path, summaries="drop") == {"a": 2, "max pool": 2}


def test_without_seeds_a_word_such_as_mean_needs_the_flag(tmp_path):
    path = runs_file(tmp_path, "config,x,y", "a,80,60", "a,81,61", "mean pooling,82,70")
    assert re.search("line 4: .*--summaries keep", refusal(*frontier(path)))
    assert sizes(path, summaries="keep") == {"a": 2, "mean pooling": 1}
    assert sizes(runs_file(tmp_path, "config,reduction,x,y", "a,mean,80,60", "b,mean,81,61")) == {"a": 1, "b": 1}


def test_a_run_listed_twice_counts_once_and_a_seed_with_two_scores_is_refused(tmp_path):
    rows = ["config,seed,x,y", "a,1,80,60", "a,2,80,60", "a,1,80,60", "a,3,,"]
    arms, (counts,), _ = read_runs(runs_file(tmp_path, *rows), "x", "y", "config")
    assert len(arms["a"]) == 2 and "1 lacking a score (line 5); 1 repeating an earlier row (line 4)" in counts
    path = runs_file(tmp_path, *rows, "a,2,81,62")
    assert re.search("line 6: line 3 has the same .*--summaries keep", refusal(*frontier(path)))
    assert sizes(path, summaries="keep") == {"a": 3}


def test_a_row_with_a_cell_too_few_is_refused(tmp_path):
    path = runs_file(tmp_path, "config,epochs,x,y,loss", "a,3,80,60,2", "a,3,81,61,2", "a,82,62,2")
    assert "line 4: the other rows have another number of cells" in refusal(*frontier(path))


@pytest.mark.parametrize(
    ("rows", "units", "expected"),
    [
        (["90,0.2", "91,0.7"], (None, "percent"), [0.9, 0.002, 0.91, 0.007]),
        (["90,0.2", "91,0.7"], (None, "fraction"), [0.9, 0.2, 0.91, 0.7]),
        (["90,0", "91,3.5"], (None, None), [0.9, 0, 0.91, 0.035]),
        (["90,0.2", "91,35"], (None, "percent"), [0.9, 0.002, 0.91, 0.35]),
        (["0.9,0.2", "1,0.7"], (None, None), [0.9, 0.2, 1, 0.7]),
        (["90%,0.2%", "91%,0.7"], (None, "fraction"), [0.9, 0.002, 0.91, 0.7]),
    ],
)
def test_one_unit_for_the_whole_table(tmp_path, rows, units, expected):
    arms, notes, _ = read_runs(runs_file(tmp_path, "x,y", *rows), "x", "y", None, units=units)
    assert [score for runs in arms.values() for score in runs[0]] == pytest.approx(expected)
    assert len(notes) == 1 and "a single run" in notes[0]


@pytest.mark.parametrize("rows", [["90,0.2", "91,0.7"], ["90%,0.2%", "91%,0.7"], ["90,1", "91,0"]])
def test_a_unit_is_not_guessed(tmp_path, rows):
    path = runs_file(tmp_path, "x,y", *rows)
    assert "--y-unit fraction or --y-unit percent" in refusal("frontier", path, "--x", "x", "--y", "y")


@pytest.mark.parametrize("rows", [["90,55", "91,0.56"], ["90,3", "0.91,0.04"], ["90,3.5", "91,0.2"]])
def test_mixed_units_are_refused(tmp_path, rows):
    with pytest.raises(RaydebiasError, match="line 3: .*-unit percent"):
        read_runs(runs_file(tmp_path, "x,y", *rows), "x", "y", None)


GOLD = ["entailment", "entailment", "non-entailment", "non-entailment"]
PREDICTED = ["entailment", "entailment", "entailment", "contradiction"]


@pytest.fixture
def score(tmp_path):
    """The words that score a file with these columns on a four-pair HANS."""
    (tmp_path / "hans").mkdir()
    rows = [f"ex{i},a,b,{label},lexical_overlap,{label}" for i, label in enumerate(GOLD)]
    (tmp_path / "hans/evaluation.csv").write_text(
        "\n".join(["pairID,premise,hypothesis,label,heuristic,subcase", *rows])
    )

    def words(header, *columns):
        rows = [",".join([f"ex{i}", *cells]) for i, cells in enumerate(zip(*columns, strict=True))]
        return ("score", "hans", runs_file(tmp_path, header, *rows), "--data-dir", tmp_path)

    return words


def test_gold_is_never_scored_against_itself(score):
    words = score("pairID,gold_label,predicted_label", GOLD, PREDICTED)
    assert (
        as_json(*words)["accuracy"] == 0.75 and "4 predictions in the column 'predicted_label'" in command(*words).out
    )
    words = score("pairID,gold_label,roberta", GOLD, PREDICTED)
    assert "--prediction. The others are 'roberta'" in refusal(*words)
    assert as_json(*words, "--prediction", "roberta")["accuracy"] == 0.75
    assert "--prediction" in refusal(*score("pairID,pred,predicted", GOLD, PREDICTED))
    assert as_json(*score("pairID,gold_label", GOLD))["accuracy"] == 1


def test_hans_takes_the_reading_options(score):
    words = score("pairID,prediction", ["0", "0", "0", "2.0"])
    assert '--label-names "0=entailment"' in refusal(*words)
    found = as_json(*words, "--label-names", "0=entailment,1=neutral,2=contradiction", "--group-by", "heuristic,label")
    assert (found["accuracy"], found["by"]["worst_group"]) == (0.75, 0.5)
    assert "--by site: no set" in refusal(*words, "--by", "site")


def test_predictions_under_a_title_or_without_a_header(score):
    done = command(*score("Third try\nid,label", PREDICTED))
    assert "75.00" in done.out and "Read 4 of the 5 rows" in done.err
    assert as_json(*score("", PREDICTED), "--id", 1, "--prediction", 2)["accuracy"] == 0.75
