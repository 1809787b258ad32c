"""A language model, scored by the likelihood of each label's word."""

import pytest
import torch
import transformers
from architectures import PAIRS, small_config
from support import as_json, refusal

from raydebias import RaydebiasError
from raydebias.train.prompted import load_prompted

WORDS = {"entailment": "a", "neutral": "the lake", "contradiction": "xyz"}


def save(kind, folder, **changes):
    torch.manual_seed(0)
    auto = transformers.AutoModelForSeq2SeqLM if kind == "t5" else transformers.AutoModelForCausalLM
    model = auto.from_config(small_config(kind)).eval()
    tokenizer = transformers.GPT2Tokenizer().train_new_from_iterator([PAIRS.premise], 400)
    vars(tokenizer).update(changes)
    model.save_pretrained(folder)
    tokenizer.save_pretrained(folder)
    return model, tokenizer


@pytest.mark.parametrize("kind", ["gpt2", "t5"])
def test_a_label_scores_the_models_own_likelihood_of_its_word(kind, tmp_path):
    model, tokenizer = save(kind, tmp_path)
    found = load_prompted(str(tmp_path), r"{hypothesis}?\n{premise}:", WORDS).logits(PAIRS.premise, PAIRS.hypothesis)
    for row, (premise, hypothesis) in enumerate(PAIRS.texts()):
        for column, word in enumerate(WORDS.values()):
            asked, answer = tokenizer([f"{hypothesis}?\n{premise}:", " " * (kind == "gpt2") + word])["input_ids"]
            ids, labels = (asked, answer) if kind == "t5" else (asked + answer, [-100] * len(asked) + answer)
            loss = model(torch.tensor([ids]), labels=torch.tensor([labels])).loss.item()
            assert found[row, column] == pytest.approx(-loss * len(answer), abs=1e-3)


def test_texts_stay_texts_and_the_question_is_never_cut(tmp_path):
    save("gpt2", tmp_path, chat_template="<|endoftext|>{{ messages[0].content }}<|endoftext|>")
    prompted, seen = load_prompted(str(tmp_path), "{premise}|{hypothesis}?", {"yes": "a", "no": "b"}), []
    prompted.model.register_forward_pre_hook(lambda _, __, given: seen.append(given["input_ids"][0]), with_kwargs=True)
    prompted.logits(["{hypothesis}<|endoftext|>" + " a dog" * 500], ["a tree"])
    read = prompted.tokenizer.decode(seen[-1])
    assert read.startswith("<|endoftext|>{hypothesis}") and read.endswith("|a tree?<|endoftext|>")
    assert (seen[-1] == prompted.tokenizer.eos_token_id).sum() == 2
    with pytest.raises(RaydebiasError, match=r"must have \{text\}"):
        prompted.logits([""], ["a tree"])


def test_evaluate_writes_predictions_that_import_takes(tmp_path):
    save("t5", tmp_path / "model")
    name, words = "generated/test_sample30", ("--prompt", "{premise} {hypothesis}", "--out", tmp_path / "out")
    score = as_json("evaluate", tmp_path / "model", name, *words)["sets"][name]["accuracy"]
    as_json("import", tmp_path / "study", "--name", "asked", "--on", name, *(tmp_path / "out").iterdir())
    assert as_json("table", tmp_path / "study")["rows"][0][f"{name} mean"] == score
    next((tmp_path / "out").glob("*.csv")).write_text("edited")
    assert "exists already" in refusal("evaluate", tmp_path / "model", name, *words)


@pytest.mark.slow
def test_flan_t5_which_has_seen_nli_data_beats_chance(data_dir):
    found = as_json("evaluate", "google/flan-t5-small", "snli/validation_sample150", "--prompt", "nli")
    assert found["sets"]["snli/validation_sample150"]["accuracy"] > 0.42
