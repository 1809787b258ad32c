"""`export` writes the model that the report names."""

import pytest

from raydebias.analysis.selection import Candidate, SearchOutcome
from raydebias.errors import RaydebiasError
from raydebias.record.folder import Record
from raydebias.record.values import Stage
from raydebias.study import export


@pytest.fixture
def record(study):
    return Record.open(study)


@pytest.fixture
def names(record):
    """Two confirmed configurations that can be exported."""
    confirmed = record.by_config(Stage.CONFIRM)
    return [name for name, runs in confirmed.items() if name != "baseline" and runs[0].exportable][:2]


def search_finds(monkeypatch, *candidates):
    search = SearchOutcome([Candidate("baseline", "baseline", 0.9, 0.5), *candidates], within=1, selection_rows=56)
    monkeypatch.setattr(export, "search_of", lambda record: search)
    return search


@pytest.mark.parametrize("within", [None, 1, 5])
@pytest.mark.parametrize("is_twin", [True, False])
def test_a_twin_or_an_edit_that_ties_with_the_leading_loss_is_exported(record, names, monkeypatch, is_twin, within):
    loss, simpler = names
    rival = Candidate(simpler, "none", 0.9, 0.82, is_plain_edit=not is_twin)
    leader = Candidate(loss, "dfr", 0.9, 0.84, twin=rival if is_twin else None)
    search = search_finds(monkeypatch, leader, *([] if is_twin else [rival]))
    assert export.choose(record, None, within).config == search.pick == simpler


def test_an_unconfirmed_pick_is_not_replaced_by_another_model(record, names, monkeypatch):
    search_finds(monkeypatch, Candidate("not run", "poe", 0.9, 0.9), Candidate(names[0], "dfl", 0.9, 0.7))
    with pytest.raises(RaydebiasError, match="not run"):
        export.choose(record, None, None)
    assert export.choose(record, None, 1).config == names[0]
