"""Checkpoints that are damaged, unusual or real: each is read rightly, or refused with its cause."""

import json
from dataclasses import replace
from pathlib import Path

import huggingface_hub
import numpy as np
import pytest
import safetensors.torch
import torch
import transformers
from architectures import PAIRS, POSITIONS, save_small
from fitting import LocalFitter
from support import TINY, refusal

from raydebias import RaydebiasError
from raydebias.data.labels import NLI_LABELS
from raydebias.data.named_sets.generated import generate
from raydebias.data.pairs import Pairs
from raydebias.models.checkpoints import files, overrides
from raydebias.models.checkpoints.files import save_model
from raydebias.models.checkpoints.text_coverage import coverage_warnings
from raydebias.models.classifier import Batching, PackedClassifier, classifier_for
from raydebias.models.config import ModelConfig
from raydebias.models.initial_weights import weights_of
from raydebias.models.model_loader import load_start, require_precision
from raydebias.models.tokens import tokenise
from raydebias.train.inputs import prepare_inputs
from raydebias.train.recipe import TrainConfig
from raydebias.train.setting import Setting
from raydebias.train.trained import load_trained
from raydebias.train.used_words import only_used_words


def start_from(folder, labels=NLI_LABELS, **given):
    return load_start(ModelConfig(str(folder), **{"max_length": 48} | given), labels, PAIRS)


def refused(cause, folder, **given):
    with pytest.raises(RaydebiasError, match=cause):
        start_from(folder, **given)


def edit_config(folder, **changes):
    (folder / "config.json").write_text(json.dumps(json.loads((folder / "config.json").read_text()) | changes))


def remove_weights(folder, *parts):
    weights = safetensors.torch.load_file(folder / "model.safetensors")
    kept = {name: weight.clone() for name, weight in weights.items() if not any(part in name for part in parts)}
    safetensors.torch.save_file(kept, folder / "model.safetensors")


@pytest.mark.parametrize("kind", ["xlm-roberta", "bert"])
def test_an_untuned_checkpoint_keeps_every_weight_and_gets_only_a_head(kind, tmp_path):
    source = weights_of(save_small(kind, tmp_path))
    remove_weights(tmp_path, "classifier", "pooler")
    built = weights_of(start_from(tmp_path)[0].build())
    changed = {name for name in source if not np.array_equal(source[name], built[name])}
    assert changed == {name for name in source if "classifier" in name or "pooler" in name}


def test_a_weight_that_is_missing_or_has_no_place_is_refused(tmp_path):
    save_small("bert", tmp_path)
    edit_config(tmp_path, num_hidden_layers=2)
    refused("leaves no place: encoder.layer.2", tmp_path)
    edit_config(tmp_path, num_hidden_layers=3, type_vocab_size=1)
    refused("leaves no place: bert.embeddings.token_type_embeddings.weight", tmp_path)
    edit_config(tmp_path, type_vocab_size=2)
    remove_weights(tmp_path, "layer.2.output.dense.bias", "classifier")
    refused("drawn at random: bert.encoder.layer.2.output.dense.bias", tmp_path)
    remove_weights(tmp_path, "word_embeddings")
    refused("lacks the embedding table", tmp_path, architecture="infersent")


@pytest.mark.parametrize("kind", ["bert", "roberta", "t5"])
def test_a_folder_without_a_tokenizer_is_refused(kind, tmp_path):
    save_small(kind, tmp_path / "model")
    for file in tmp_path.glob("model/tokenizer*"):
        file.unlink()
    assert "has no tokenizer" in refusal("evaluate", tmp_path / "model", "generated/test")
    assert "has no tokenizer" in refusal(
        "train", "generated/train", "--model", tmp_path / "model", "--out", tmp_path / "a"
    )


def test_a_tokenizer_for_other_text_or_another_model_is_refused(tmp_path):
    save_small("bert", tmp_path)
    with pytest.raises(RaydebiasError, match="does not know 75% of the words"):
        load_trained(str(tmp_path)).logits(["ein Hund"], ["läuft runs"])
    with pytest.raises(RaydebiasError, match="does not know"):
        load_start(ModelConfig(str(tmp_path), max_length=48), NLI_LABELS, generate("validation"))
    files.load_tokenizer(TINY).save_pretrained(tmp_path)
    refused("is another model's: it has 30,522 tokens", tmp_path)


def test_a_decoder_without_a_pad_token_trains_with_its_own_vectors(tmp_path):
    save_small("gpt2", tmp_path / "source")
    start, tokenizer = start_from(tmp_path / "source")
    inputs = prepare_inputs(start, tokenizer, NLI_LABELS, PAIRS, PAIRS, ["hypothesis"])
    recipe = TrainConfig(epochs=20, bias_epochs=100, lr=3e-3, bias_lr=1e-2, precision="fp32")
    fitted = LocalFitter(inputs, recipe, 0).fit(Setting.of({"method": "learned_mixin", "bias_model": "hypothesis"}))
    assert fitted.classifier.batching is Batching.END_TO_END
    save_model(fitted.classifier.model, tokenizer, tmp_path / "trained")
    classify = transformers.pipeline("text-classification", str(tmp_path / "trained"), device="cpu")
    answers = classify([{"text": a, "text_pair": b} for a, b in PAIRS.texts()], batch_size=4)
    assert [each["label"] for each in answers] == [NLI_LABELS[i] for i in fitted.logits(inputs.tokens)[:4].argmax(1)]

    alike = replace(PAIRS, hypothesis=["a dog sleeps", "a dog runs", "a dog sleeps", "a tree"])
    inputs = prepare_inputs(start, tokenizer, NLI_LABELS, alike, alike, ["hypothesis"])
    chosen = Setting.of({"method": "poe", "bias_model": "hypothesis", "frozen": True})
    assert LocalFitter(inputs, replace(recipe, epochs=1), 0).fit(chosen).bias_accuracy == 1


def test_a_head_that_reads_only_the_first_word_is_refused(tmp_path):
    save_small("bert", tmp_path, is_decoder=True)
    refused("its prediction ignores a pair's first word", tmp_path)


@pytest.mark.parametrize("kind", ["t5", "gpt2", "albert"])
def test_dropout_reaches_every_part(kind, tmp_path):
    save_small(kind, tmp_path)
    model = start_from(tmp_path, dropout=0.3)[0].build()
    assert {module.p for module in model.modules() if isinstance(module, torch.nn.Dropout)} == {0.3}


def test_an_option_that_has_no_effect_is_refused(tmp_path, monkeypatch):
    save_small("albert", tmp_path)
    monkeypatch.setattr(overrides, "set_dropout", lambda config, rate: config.update({"hidden_dropout_prob": rate}))
    refused("a part of it keeps the rate 0.1", tmp_path, dropout=0.3)
    monkeypatch.setattr(overrides, "keep_layers", lambda *_: None)
    refused("it drops 0 of its layers, not 2", tmp_path, layers=1)


def test_what_would_stop_the_saving_is_found_before_training(tmp_path, monkeypatch):
    save_small("modernbert", tmp_path / "source")
    start, tokenizer = start_from(tmp_path / "source", layers=2)
    save_model(start.build(), tokenizer, tmp_path / "saved")
    assert len(load_trained(str(tmp_path / "saved")).classifier.model.base_model.layers) == 2
    monkeypatch.setattr(
        overrides, "keep_layers", lambda _, config, layers: config.update({"num_hidden_layers": layers})
    )
    refused("(?s)cannot be saved and loaded again.*layer_types", tmp_path / "source", layers=2)


def test_a_precision_that_a_model_cannot_run_in_is_refused(tmp_path):
    for kind in ("deberta", "distilbert"):
        save_small(kind, tmp_path / kind)
    cpu = torch.device("cpu")
    require_precision("mine", *start_from(tmp_path / "distilbert"), "bf16", cpu)
    start, tokenizer = start_from(tmp_path / "deberta")
    require_precision("mine", start, tokenizer, "fp32", cpu)
    with pytest.raises(RaydebiasError, match="mine cannot run in bf16.*overflow.*train.precision to fp32"):
        require_precision("mine", start, tokenizer, "bf16", cpu)


def test_the_length_limit_allows_for_skipped_positions(tmp_path):
    save_small("mpnet", tmp_path)
    refused(f"takes {POSITIONS - 2}", tmp_path, max_length=POSITIONS - 1)


def test_a_tokenizer_is_read_from_a_sentencepiece_file_alone(tmp_path):
    import sentencepiece

    save_small("deberta-v2", tmp_path)
    for file in tmp_path.glob("tokenizer*"):
        file.unlink()
    with (tmp_path / "spm.model").open("wb") as file:
        sentencepiece.SentencePieceTrainer.train(
            sentence_iterator=iter(PAIRS.premise + PAIRS.hypothesis), model_writer=file, vocab_size=35, minloglevel=2,
            pad_id=0, bos_id=1, eos_id=2, unk_id=3, pad_piece="[PAD]", bos_piece="[CLS]", eos_piece="[SEP]",
            unk_piece="[UNK]",
        )  # fmt: skip
    pieces = sentencepiece.SentencePieceProcessor(str(tmp_path / "spm.model")).encode
    tokens = tokenise(start_from(tmp_path)[1], ["a dog runs"], ["the birds sleep"])
    assert tokens[0][:, 0].tolist() == [1, *pieces("a dog runs"), 2, *pieces("the birds sleep"), 2]


class LeavesAMark:
    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return Path.touch, (self.path,)


def test_pytorch_model_bin_is_read_and_its_code_is_never_run(tmp_path):
    model = save_small("bert", tmp_path)
    expected = start_from(tmp_path)[0].digest()
    (tmp_path / "model.safetensors").unlink()
    torch.save(model.state_dict(), tmp_path / "pytorch_model.bin")
    assert start_from(tmp_path)[0].digest() == expected
    torch.save(model.state_dict() | {"more": LeavesAMark(tmp_path / "ran")}, tmp_path / "pytorch_model.bin")
    refused("Cannot load.*Weights only load failed", tmp_path)
    assert not (tmp_path / "ran").exists()


def test_a_checkpoints_own_choice_of_attention_is_ignored(tmp_path):
    save_small("bert", tmp_path)
    expected = start_from(tmp_path)[0].digest()
    edit_config(tmp_path, attn_implementation="unheard_of")
    start, _ = start_from(tmp_path)
    assert replace(start, weights=weights_of(start.build())).digest() == expected


def test_a_cached_hub_model_gives_its_commit_offline_and_may_be_a_bin(tmp_path, monkeypatch):
    repository, old, new = tmp_path / "models--someone--model", "a" * 40, "b" * 40
    for commit, kind in ((old, "roberta"), (new, "bert")):
        folder = repository / "snapshots" / commit
        torch.save(save_small(kind, folder).state_dict(), folder / "pytorch_model.bin")
        (folder / "model.safetensors").unlink()
    (repository / "refs").mkdir()
    (repository / "refs/main").write_text(new)
    monkeypatch.setattr(huggingface_hub.constants, "HF_HUB_CACHE", str(tmp_path))
    monkeypatch.setattr(huggingface_hub.constants, "HF_HUB_OFFLINE", True)
    starts = [start_from("someone/model", revision=revision)[0] for revision in (None, old)]
    assert [(start.commit, start.config.model_type) for start in starts] == [(new, "bert"), (old, "roberta")]
    assert start_from(folder)[0].commit is None


def test_the_default_model_has_a_commit_and_its_trial_leaves_the_seed_alone():
    torch.manual_seed(5)
    state = torch.get_rng_state()
    start, _ = load_start(ModelConfig(TINY, dropout=0.2), NLI_LABELS, PAIRS)
    assert torch.equal(state, torch.get_rng_state())
    assert start.commit == Path(huggingface_hub.try_to_load_from_cache(TINY, "model.safetensors")).parent.name
    assert isinstance(classifier_for(start.build()), PackedClassifier)


def test_the_share_of_cut_pairs_and_of_unknown_words_is_stated(tmp_path):
    save_small("bert", tmp_path)
    tokenizer = start_from(tmp_path)[1]
    tokenizer.model_max_length = 12  # the last two pairs have exactly 12 tokens
    foreign = Pairs("", ["ein Hund"], ["läuft runs"], ["neutral"])
    sets = {"mine": PAIRS, "short": PAIRS.take([0, 2, 3]), "none": PAIRS.take([]), "foreign": foreign}
    cut, unknown = coverage_warnings(tokenizer, sets)
    assert cut.startswith("25.0% of the pairs in mine (1 of 4) are over 12 tokens")
    assert "75% of the words in foreign" in unknown
    (both,) = coverage_warnings(tokenizer, {"mine": PAIRS, "yours": PAIRS})
    assert both.startswith("25.0% of the pairs in mine (1 of 4) and 25.0% of the pairs in yours (1 of 4) are over")


@pytest.mark.parametrize("backward_passes", [1, 2])
def test_two_embedding_look_ups_before_a_step_add_their_gradients(generated, backward_passes):
    inputs = generated[0]
    ids = inputs.tokens.values[:, 0]
    classifier = classifier_for(inputs.start.build())
    tables = classifier.model.base_model.embeddings

    def gradient():
        classifier.zero_grad()
        losses = (classifier(inputs.tokens.span(at, at + 8))["logits"].square().sum() for at in (0, 8))
        for loss in [sum(losses)] if backward_passes == 1 else losses:
            loss.backward()
        return tables.word_embeddings.weight.grad

    expected = gradient()[np.unique(ids)]
    with only_used_words(classifier, [ids], 1.0):
        first = gradient().data_ptr()
        torch.testing.assert_close(gradient(), expected)
        assert tables.word_embeddings.weight.grad.data_ptr() == first  # the buffer is still reused


REAL = Pairs(
    "real",
    ["A man is playing a guitar on a stage.", "Two dogs run through the snow.", "A woman reads a book."],
    ["A man is making music.", "The dogs are chasing a red ball.", "Nobody is reading."],
    list(NLI_LABELS),
)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "head"),
    [
        ("FacebookAI/xlm-roberta-base", {"classifier.dense", "classifier.out_proj"}),
        ("distilbert/distilbert-base-uncased-finetuned-sst-2-english", {"classifier"}),
        ("distilbert/distilgpt2", {"score"}),
        ("answerdotai/ModernBERT-base", {"classifier"}),
        ("google-t5/t5-small", {"classification_head.dense", "classification_head.out_proj"}),
    ],
)
def test_a_real_checkpoint_gets_only_a_new_head(name, head):
    start, _ = load_start(ModelConfig(name, labels=("new",)), NLI_LABELS, REAL)
    model = start.build()
    assert {key.rpartition(".")[0] for key in model.state_dict().keys() - start.weights.keys()} == head
    stock = transformers.AutoModel.from_pretrained(name).state_dict()
    assert all(torch.equal(weight, stock[key]) for key, weight in model.base_model.state_dict().items())
    assert classifier_for(model).batching is (Batching.END_TO_END if "gpt" in name else Batching.PADDED)


@pytest.mark.slow
def test_barts_labels_are_matched_by_name():
    trained = load_trained("facebook/bart-large-mnli")
    assert trained.labels == NLI_LABELS[::-1]
    logits = trained.logits(REAL.premise, REAL.hypothesis)
    assert [trained.labels[i] for i in logits.argmax(1)] == REAL.label
    del trained
    start, tokenizer = load_start(ModelConfig("facebook/bart-large-mnli"), NLI_LABELS, REAL)
    with torch.no_grad():
        ours = classifier_for(start.build().eval())(tokenise(tokenizer, REAL.premise, REAL.hypothesis))["logits"]
    assert ours.numpy() == pytest.approx(logits[:, ::-1], abs=1e-4)
