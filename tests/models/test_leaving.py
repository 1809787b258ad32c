"""A model leaves `train` and `export` as it came, and a checkpoint that cannot be read rightly is refused."""

import json
import re
import shutil

import numpy as np
import peft
import pytest
import safetensors.numpy
import torch
import transformers
from architectures import PAIRS, POSITIONS, save_small
from support import as_json, command, refusal, serial

from raydebias.io.files import to_csv
from raydebias.models import checked_export

OWN = ("CONTRADICTION", "Entailment", "neutral")
WORDS = sorted({word for pair in PAIRS.texts() for word in " ".join(pair).split()})
STILL = ("--set", "train.lr=1e-9", "--set", "train.precision=fp32")  # so that the trained model is the checkpoint
SETTINGS = {"model_max_length": 56, "truncation_side": "left", "padding_side": "left", "split_special_tokens": False}


def write_rows(path, count=12, labels=("entailment", "neutral", "contradiction"), seed=0):
    """Some are longer than the tokenizer's length, and with an even seed one holds a special token's name."""
    random = np.random.RandomState(seed)
    rows = [
        [
            " ".join(random.choice(WORDS, 4 + 12 * (row % 6))),
            " ".join(random.choice(WORDS, 4)),
            labels[row % len(labels)],
        ]
        for row in range(count)
    ]
    if seed % 2 == 0:
        rows[0][0] += " </s> dog"
    path.write_text(to_csv([["premise", "hypothesis", "label"], *rows]))
    return [(premise, hypothesis) for premise, hypothesis, _ in rows]


def edit_json(path, **changes):
    path.write_text(json.dumps(json.loads(path.read_text()) | changes))


def save_checkpoint(folder, kind="bert", labels=OWN, **changes):
    save_small(kind, folder, labels, **changes)
    edit_json(folder / "tokenizer_config.json", **SETTINGS)
    truncation = {"direction": "Left", "max_length": 40, "strategy": "LongestFirst", "stride": 0}
    edit_json(folder / "tokenizer.json", truncation=truncation)
    return folder


def stock_logits(classify, pairs):
    with torch.no_grad():
        rows = (classify.tokenizer(*pair, truncation=True, return_tensors="pt") for pair in pairs)
        return torch.cat([classify.model(**row).logits for row in rows]).numpy()


def stock(folder):
    return transformers.pipeline("text-classification", str(folder), device="cpu")


def by_its_card(folder):
    code = re.search("```python\n(.*)```", (folder / "README.md").read_text(), re.DOTALL)[1]
    exec(code.replace("THIS_FOLDER", str(folder)), scope := {})
    return scope["classify"]


def assert_as_it_came(classify, folder, source):
    assert classify.model.config.id2label == dict(enumerate(OWN))
    assert {key: getattr(classify.tokenizer, key) for key in SETTINGS} == SETTINGS
    saved, own = (json.loads((place / "tokenizer.json").read_text()) for place in (folder, source))
    assert saved == own and "raydebias" not in (folder / "config.json").read_text()


def study_of(source, folder, **model):
    names = ("train", "select", "test", "other_select", "other_test")
    pairs = {name: write_rows(folder / f"{name}.csv", seed=seed) for seed, name in enumerate(names)}
    data = {
        "sets": {f"own/{name.replace('_', '-')}": {"path": f"{name}.csv"} for name in names},
        "train": "own/train",
        "in_domain": {"select": "own/select", "test": "own/test"},
        "out_of_domain": {"select": "own/other-select", "test": "own/other-test"},
    }
    values = {"data": data, "model": {"name": str(source), **model}, "confirm": {"seeds": 1}}
    (folder / "study.yaml").write_text(json.dumps(values | {"train": {"precision": "fp32"}}))
    return folder / "study.yaml", pairs["test"]


@pytest.mark.parametrize(
    ("kind", "change"), [("bert", "model.max_length=16"), ("gpt2", "model.lora.rank=2"), ("bart", "train.epochs=1")]
)
def test_train_keeps_the_outputs_and_the_tokenizer(kind, change, tmp_path):
    source, out = save_checkpoint(tmp_path / "source", kind, pad_token_id=1), tmp_path / "out"
    pairs = write_rows(tmp_path / "rows.csv")
    as_json("train", tmp_path / "rows.csv", "--model", source, "--out", out, *STILL, "--set", change)
    assert_as_it_came(stock(out), out, source)
    assert stock_logits(stock(out), pairs) == pytest.approx(stock_logits(stock(source), pairs), abs=1e-4)


@pytest.mark.parametrize(("kind", "model"), [("bert", {"max_length": 16}), ("roberta", {"lora": {"rank": 2}})])
def test_an_export_is_as_its_checkpoint_came_and_gives_the_studys_logits(kind, model, tmp_path):
    source = save_checkpoint(tmp_path / "source", kind)
    file, pairs = study_of(source, tmp_path, **model)
    record = serial(tmp_path / "study", study=file)
    assert (record.spec.model.max_length, record.spec.train.lr) == ((16, 1e-4) if kind == "bert" else (56, 1e-3))
    order = [record.manifest.labels.index(name.lower()) for name in OWN]
    expected = record.logits(record.where(stage="confirm")[0], "own/test")[:, order]
    for flags in [[], ["--adapter"]] if "lora" in model else [[]]:
        words = ("export", record.folder, "--config", "baseline", "--out", out := tmp_path / f"out{len(flags)}", *flags)
        about = as_json(*words)
        accuracy = about["metrics"]["own/test/accuracy"]
        assert about["test_scores"][0]["this_model"] == about["test_scores"][0]["mean"] == accuracy
        assert_as_it_came(by_its_card(out), out, source)
        assert stock_logits(by_its_card(out), pairs) == pytest.approx(expected, abs=1e-4)
        assert f"this model scores {accuracy:.1%}" in (out / "README.md").read_text().replace("\\", "")
        (scores,) = as_json("evaluate", out, tmp_path / "test.csv")["sets"].values()
        assert scores["accuracy"] == accuracy
        (out / "config.json").unlink()  # as if it had been killed
        assert command(*words).code == 0 and (out / "config.json").exists()


def test_a_folder_that_recorded_nothing_of_its_checkpoint_resumes_and_exports(tmp_path):
    """Its manifest and its copy of the tokenizer are put back to what format 2 held."""
    source = save_checkpoint(tmp_path / "source")
    file, pairs = study_of(source, tmp_path, max_length=56)
    record = serial(folder := tmp_path / "study", "--set", "train={lr: 3.0e-4, bias_epochs: 2}", study=file)
    about = json.loads((folder / "study.json").read_text())
    edit_json(folder / "study.json", model={key: about["model"][key] for key in ("commit", "hash", "template")})
    edit_json(folder / "model/tokenizer_config.json", split_special_tokens=True, padding_side="right")
    (tmp_path / "source").rename(tmp_path / "moved")
    as_json("export", folder, "--config", "baseline", "--out", tmp_path / "without")
    assert "could not be read again" in (tmp_path / "without/README.md").read_text()
    (tmp_path / "moved").rename(source)
    as_json("export", folder, "--config", "baseline", "--out", out := tmp_path / "out")
    assert_as_it_came(stock(out), out, source)
    again = serial(folder, "--seeds", 2, study=file)
    assert set(record.runs) < set(again.runs) and (again.spec.train.lr, again.spec.train.bias_epochs) == (3e-4, 2)


def test_a_folder_whose_head_was_redrawn_unasked_resumes(tmp_path):
    file, _ = study_of(save_checkpoint(tmp_path / "source", labels=("score",)), tmp_path)
    record = serial(folder := tmp_path / "study", "--set", "model.labels=new", "--seeds", 0, study=file)
    about = json.loads((folder / "study.json").read_text())
    del about["spec"]["model"]["labels"], about["model"]["outputs"], about["model"]["began_in_old_format"]
    for split in about["splits"].values():
        del split["tokens"]
    (folder / "study.json").write_text(json.dumps(about))
    assert set(record.runs) < set(serial(folder, study=file).runs)


def test_a_saved_model_that_gives_other_logits_is_not_written(tmp_path, monkeypatch):
    source, save = save_checkpoint(tmp_path / "source"), checked_export._save
    write_rows(tmp_path / "rows.csv")

    def spoilt(start, trained, *rest):
        save(start, trained | {"classifier.bias": trained["classifier.bias"] + [0.1, 0, 0]}, *rest)

    monkeypatch.setattr(checked_export, "_save", spoilt)
    assert "by 0.1, so it was not" in refusal(
        "train", tmp_path / "rows.csv", "--model", source, "--out", tmp_path / "out", *STILL
    )
    assert not (tmp_path / "out").exists()


def test_a_trained_head_is_matched_named_or_replaced_on_request(tmp_path):
    write_rows(rows := tmp_path / "rows.csv", labels=("entailment", "non-entailment"))

    def train(labels, *words):
        shutil.rmtree(tmp_path / "out", ignore_errors=True)
        source = save_checkpoint(tmp_path / "source", labels=labels)
        return command("train", rows, "--model", source, "--out", tmp_path / "out", *STILL, *words)

    def kept_as():
        old, new = (stock(tmp_path / name).model for name in ("source", "out"))
        same = torch.allclose(old.classifier.weight, new.classifier.weight, atol=1e-6)
        return list(new.config.id2label.values()) if same else None

    assert train(("Not_Entailment", "entailment")).code == 0 and kept_as() == ["Not_Entailment", "entailment"]
    for labels in (("LABEL_0", "LABEL_1"), ("no", "yes"), OWN, ("score",)):
        assert "--model-labels new" in (done := train(labels)).err and done.code == 2
    assert train(("LABEL_0", "LABEL_1"), "--model-labels", "non-entailment,entailment").code == 0
    assert kept_as() == ["non-entailment", "entailment"]
    assert train(("no", "yes"), "--model-labels", "new").code == 0 and kept_as() is None


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        (
            {"label2id": {"CONTRADICTION": 1, "Entailment": 0, "neutral": 2}},
            "id2label is {0: 'CONTRADICTION'.*label2id is",
        ),
        ({"problem_type": "multi_label_classification"}, "a separate score for each label"),
        ({"problem_type": "regression"}, "a separate score for each label"),
    ],
)
def test_outputs_that_would_be_misread_are_refused(changes, cause, tmp_path):
    edit_json((source := save_checkpoint(tmp_path / "source")) / "config.json", **changes)
    write_rows(rows := tmp_path / "rows.csv")
    for words in (("predict", source, rows), ("train", rows, "--model", source, "--out", tmp_path / "out")):
        assert re.search(cause, refusal(*words))


def test_a_single_score_and_a_word_beyond_the_table_are_refused(tmp_path):
    write_rows(rows := tmp_path / "rows.csv")
    assert "a single score" in refusal("predict", save_checkpoint(tmp_path / "one", labels=("positive",)), rows)
    words = len(WORDS) + 4
    tokenizer = transformers.AutoTokenizer.from_pretrained(source := save_checkpoint(tmp_path / "a", vocab_size=words))
    tokenizer.add_tokens(["snack"])
    tokenizer.save_pretrained(source)
    assert f"has {words + 1} tokens, and the model {words}" in refusal("evaluate", source, rows)


def test_anyones_adapter_is_scored_as_peft_scores_it(tmp_path):
    base = save_checkpoint(tmp_path / "base", "electra", ("LABEL_0", "LABEL_1"))
    given = {"num_labels": 3, "ignore_mismatched_sizes": True}
    model = transformers.AutoModelForSequenceClassification.from_pretrained(base, **given)
    config = peft.LoraConfig(task_type="SEQ_CLS", target_modules=["query"], init_lora_weights=False)
    (adapted := peft.get_peft_model(model, config).eval()).save_pretrained(tmp_path / "adapter")
    pairs = write_rows(rows := tmp_path / "rows.csv")
    assert "--model-labels" in refusal("predict", tmp_path / "adapter", rows)
    found = as_json("predict", tmp_path / "adapter", rows, "--model-labels", "a,b,c")
    classify = stock(base)
    classify.model = adapted
    expected = torch.tensor(stock_logits(classify, pairs)).softmax(1)[:, 1]
    assert [row["p(b)"] for row in found] == pytest.approx(expected.tolist(), abs=1e-4)
    weights = safetensors.numpy.load_file(file := tmp_path / "adapter/adapter_model.safetensors")
    safetensors.numpy.save_file({name: array for name, array in weights.items() if "layer.1" not in name}, file)
    with pytest.warns(UserWarning, match="missing adapter keys"):
        assert "does not fit" in refusal("predict", tmp_path / "adapter", rows, "--model-labels", "a,b,c")


def test_train_scores_only_the_rows_that_it_did_not_train_on(tmp_path):
    write_rows(tmp_path / "all.csv", 18)
    write_rows(tmp_path / "some.csv", 12)  # the first twelve of those
    words = ("train", tmp_path / "some.csv", "--model", "scratch", "--validation")
    assert as_json(*words, tmp_path / "all.csv", "--out", tmp_path / "a")["validation_rows_left_out"] == 12
    assert "is a training score" in command(*words, tmp_path / "some.csv", "--out", tmp_path / "b").out


def test_a_dry_run_refuses_a_head_that_the_study_would(tmp_path):
    file, _ = study_of(save_checkpoint(tmp_path / "source", labels=("a", "b", "c")), tmp_path)
    assert "model.labels: new" in refusal("study", file, "--out", tmp_path / "study", "--serial", "--dry-run")


def test_a_text_that_spells_a_special_token_is_read_as_the_stock_model_reads_it(tmp_path):
    source, pairs = (
        save_checkpoint(tmp_path / "source", "roberta"),
        [("a <pad> dog </s> runs", "a tree"), ("a dog", "<s> a")],
    )
    (tmp_path / "rows.csv").write_text(to_csv([["premise", "hypothesis"], *pairs]))
    expected = torch.tensor(stock_logits(stock(source), pairs)).softmax(1)[:, 2].tolist()
    found = as_json("predict", source, tmp_path / "rows.csv")
    assert [row["p(neutral)"] for row in found] == pytest.approx(expected, abs=1e-5)


def test_the_default_length_is_the_models_or_covers_the_data(tmp_path):
    save_small("bert", tmp_path / "source")  # its tokenizer has no length
    (rows := tmp_path / "rows.csv").write_text(
        f"text,label\n{'a dog ' * 100},neutral\na tree,entailment\nthe dog,contradiction\n"
    )
    for model, length in ((tmp_path / "source", POSITIONS), ("scratch", 256)):
        words = ("train", rows, "--text", "text", "--model", model, "--out", tmp_path / str(length))
        assert as_json(*words)["max_length"] == length
