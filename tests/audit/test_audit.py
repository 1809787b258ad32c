"""The artifact audit."""

import numpy as np
import pytest
from support import as_json, command

from raydebias.audit.reliance import Probe
from raydebias.data.artifacts import word_test
from raydebias.data.labels import NLI_LABELS
from raydebias.data.named_sets.generated import generate
from raydebias.data.pairs import Pairs, read_pairs


def test_snli_has_its_known_artifacts(data_dir, tmp_path):
    found = as_json("audit", "snli", "--out", tmp_path)
    nobody = next(each for each in found["artifacts"]["contradiction"] if each["word"] == "nobody")
    assert (nobody["n"], round(nobody["p"], 3), round(nobody["z"], 1)) == (504, 0.994, 31.5)
    assert {"outside", "outdoors"} <= {each["word"] for each in found["artifacts"]["entailment"]}
    assert found["shortcuts"]["present"] == ["hypothesis_only", "overlap"]
    assert (tmp_path / "artifacts.png").stat().st_size > 10_000


def test_a_common_word_is_no_artifact_of_an_unbalanced_set():
    pairs = Pairs("", ["the"] * 1000, ["the cat"] * 1000, ["a"] * 750 + ["b"] * 250)
    assert np.allclose(word_test(pairs).z, 0)
    assert word_test(pairs, uniform=True).z[0, 0] == pytest.approx(0.25 / np.sqrt(0.25 / 1000))


def test_the_probe_on_a_model_that_reads_only_the_cue():
    def cue_only(pairs):
        cues = [[cue in claim.split() for cue in ("clearly", "maybe", "oddly")] for claim in pairs.hypothesis]
        return 50.0 * np.array(cues)

    probe, test = Probe(generate("train"), NLI_LABELS), generate("challenge")
    found = probe.metrics(cue_only(probe.pairs), test, cue_only(test))
    highest, lowest = probe.highest["neutral"], probe.lowest["neutral"]
    assert highest[0] == "maybe" and {"clearly", "oddly"} <= set(lowest)
    # A cue gives 1 or 0 as the hypothesis and 1/3 as the premise; every other word gives 1/3.
    assert found["probe/neutral"] == pytest.approx((1 / 3 + 2 / 6) / len(highest))
    assert found["artifacts/neutral/all/accuracy"] == 0 and found["artifacts/neutral/all/miss"] == pytest.approx(1)
    assert (
        found["artifacts/neutral/agrees/n"] + found["artifacts/neutral/disagrees/n"] == found["artifacts/neutral/all/n"]
    )


def test_audit_writes_the_hard_set_and_probes_a_model(tmp_path):
    recipe = ("--set", "train.lr=3e-3", "--set", "train.batch_size=64", "--model", "scratch")
    assert as_json("train", "generated/train", "--out", tmp_path / "model", *recipe)["config"] == "baseline"
    words = ("audit", "generated", "--out", tmp_path, "--model", tmp_path / "model")
    found = as_json(*words, "--hard-set", tmp_path / "hard.jsonl")
    assert (
        found["shortcuts"]["present"] == ["hypothesis_only"]
        and found["artifacts"]["entailment"][0]["word"] == "clearly"
    )
    assert len(read_pairs(tmp_path / "hard.jsonl")) == round(600 * (1 - found["shortcuts"]["hypothesis_only"]))
    assert {f"probe/{label}" for label in NLI_LABELS} <= set(found["reliance"])
    assert "single-word probe" in command(*words).out
