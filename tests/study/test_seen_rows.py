"""What `init --model` writes can run, and holds out no row that the model was trained on."""

from unittest import mock

import pytest
import transformers
from architectures import save_small
from support import as_json, command, refusal, serial

from raydebias.data.named_sets.generated import generate
from raydebias.data.seen_rows import FILE
from raydebias.io.files import to_csv
from raydebias.spec.file import read_study

ONE_RUN = ("--trials", 0, "--seeds", 1, "--set", "train.epochs=1")


def write(path, rows, edit=str):
    path.write_text(to_csv([rows[0], *([edit(row["premise"]), row["hypothesis"], row["label"]] for row in rows)]))
    return path


@pytest.fixture(scope="module")
def home(tmp_path_factory):
    home, rows = tmp_path_factory.mktemp("seen"), generate("train").records()
    write(home / "seen.csv", rows[:200])
    write(home / "partly.csv", rows[100:700], str.upper)
    write(home / "fresh.csv", generate("test").records()[:300])
    as_json("train", home / "seen.csv", "--model", "scratch", "--out", home / "model")
    return home


def test_the_file_that_a_model_was_trained_on_is_not_cut_to_test_it(home, tmp_path):
    words = ("init", "--model", home / "model", "--train", home / "seen.csv", "--out", tmp_path / "a.yaml")
    assert "was trained on 200 of the 200 rows" in refusal(*words)
    assert command(*words, "--validation", home / "seen.csv").code == 0
    assert "training set of the study or of its model" in refusal("study", tmp_path / "a.yaml", "--dry-run")
    assert "trained on 200 of the 200" in command("evaluate", home / "model", home / "seen.csv").err


def test_a_study_leaves_out_the_rows_that_its_model_has_seen(home, tmp_path):
    files = ("--train", home / "partly.csv", "--challenge", home / "fresh.csv")
    assert command("init", "--model", home / "model", *files, "--out", tmp_path / "a.yaml").code == 0
    record = serial(tmp_path / "study", *ONE_RUN, study=tmp_path / "a.yaml")
    seen = {(premise.upper(), hypothesis) for premise, hypothesis in generate("train").texts()[:200]}
    for name in ("own/rows_validation", "own/rows_holdout"):
        assert seen & set(record.stored_sets[name].pairs.texts())
        assert not seen & set(record.sets[name].pairs.texts())
    assert "too high" not in (tmp_path / "study.log").read_text()


def save_without_noted_rows(model, folder):
    transformers.AutoTokenizer.from_pretrained(model).save_pretrained(folder)
    config = transformers.AutoConfig.from_pretrained(model)
    transformers.AutoModelForSequenceClassification.from_config(config).save_pretrained(folder)


def test_a_study_does_not_test_anothers_model_on_a_cut_of_the_training_file(home, tmp_path):
    save_without_noted_rows(home / "model", tmp_path / "theirs")
    files = ("--train", home / "fresh.csv", "--validation", home / "fresh.csv", "--challenge", home / "partly.csv")
    vouched, cut = tmp_path / "vouched.yaml", tmp_path / "cut.yaml"
    assert command("init", "--model", tmp_path / "theirs", *files, "--out", vouched).code == 0
    assert serial(tmp_path / "vouched", *ONE_RUN, study=vouched).manifest.has_original

    cut.write_text(vouched.read_text().replace("own/unseen_", "own/rows_"))
    for mode in (["--dry-run"], []):
        cause = refusal("study", cut, "--serial", "--out", tmp_path / "cut", *mode)
        assert "own/rows_holdout is cut from the training set" in cause
    assert not (tmp_path / "cut" / "study.json").exists()

    with mock.patch("raydebias.study.prepared_study.require_unseen_test_rows"):  # as an earlier release began it
        serial(tmp_path / "cut", *ONE_RUN, study=cut)
    grown = serial(tmp_path / "cut", *ONE_RUN, "--seeds", 2, study=cut)
    assert {run.seed for run in grown.where(stage="confirm")} == {1, 2}
    assert "too high" in grown.paths.page.read_text()


def test_anothers_model_needs_a_file_that_it_has_not_seen(home, tmp_path):
    save_without_noted_rows(home / "model", tmp_path / "theirs")
    as_json("train", home / "seen.csv", "--model", tmp_path / "theirs", "--out", tmp_path / "tuned")
    assert (tmp_path / "tuned" / FILE).exists()
    for model in ("theirs", "tuned"):
        words = (
            "init",
            "--model",
            tmp_path / model,
            "--train",
            home / "fresh.csv",
            "--out",
            tmp_path / f"{model}.yaml",
        )
        assert "Give --validation, with a separate file" in refusal(*words)
        assert command(*words, "--validation", home / "fresh.csv").code == 0


@pytest.mark.parametrize("kind", ["albert", "bart"])
def test_a_model_whose_last_layer_cannot_train_alone_trains_whole(tmp_path, kind):
    save_small(kind, tmp_path / "model")
    assert command("init", "--model", tmp_path / "model", "--out", tmp_path / "nli.yaml").code == 0
    spec = read_study(str(tmp_path / "nli.yaml"))["cpu"]
    assert spec.train.top_layers is None and spec.search.deeper is None


def test_a_checkpoint_without_a_head_is_named_as_such(tmp_path):
    save_small("bert", tmp_path / "model").base_model.save_pretrained(tmp_path / "model")
    assert "no trained head" in refusal("init", "--model", tmp_path / "model", "--out", tmp_path / "a.yaml")


def test_a_test_set_of_a_few_rows_is_refused(tmp_path):
    sets = "data={sets: {own/few: {path: %s}}, out_of_domain: {test: own/few}}"
    few = write(tmp_path / "few.csv", generate("challenge").records()[::4][:3])
    assert "own/few has 3 rows" in refusal("study", "demo", "--dry-run", "--set", sets % few)


def test_predict_writes_tabs_to_a_tsv_file(home, tmp_path):
    assert command("predict", home / "model", home / "fresh.csv", "--out", tmp_path / "a.tsv").code == 0
    assert "prediction" in (tmp_path / "a.tsv").read_text().splitlines()[0].split("\t")
