"""What a reader calls a user's own sets."""

from raydebias.analysis.set_names import names_from_files
from raydebias.data.spec import Axis, DataSpec, OwnSet


def names_with(challenge_path):
    paths = {"own/rows": "data/reviews.csv", "own/hard": challenge_path, "own/other": "b/more.csv"}
    data = DataSpec(
        "own/rows_train",
        Axis("own/rows_validation", "own/rows_holdout"),
        Axis("own/hard_select", "own/hard_test"),
        also=("own/rows_holdout_swapped", "own/rows_holdout_hard", "own/other_test"),
        sets={name: OwnSet(path=path, text="text") for name, path in paths.items()},
        shortcut=("imdb",),
    )
    return names_from_files([*data.selection, *data.tests], data)


def test_a_test_set_is_named_for_its_file_and_its_part():
    assert names_with("hard.csv") == {
        "own/rows_holdout": "reviews.csv's held-out rows",
        "own/rows_holdout_swapped": "reviews.csv's held-out rows with the words swapped",
        "own/hard_test": "hard.csv's test rows",
        "own/other_test": "more.csv's test rows",
    }


def test_two_files_of_one_name_keep_their_sets_names():
    assert names_with("a/more.csv").keys() == {"own/rows_holdout", "own/rows_holdout_swapped"}
