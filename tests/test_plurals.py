import pytest

from raydebias.plurals import counted


@pytest.mark.parametrize(
    ("count", "words"),
    [
        (0, "0 points"),
        (1, "1 point"),
        (1.0, "1 point"),
        (0.5, "0.5 points"),
        (1.25, "1.25 points"),
        (1200, "1,200 points"),
    ],
)
def test_a_count_agrees_with_its_noun(count, words):
    assert counted(count, "point") == words
