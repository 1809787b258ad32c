"""Every architecture meets the contract in docs/models.md, or is refused for the cause that is listed here.

The checks are independent of those that the product makes while loading: other pairs, and the stock model as the truth.
"""

import numpy as np
import pytest
import safetensors.numpy
import torch
import transformers
from architectures import ALL, LAYERS, PAIRS, POSITIONS, save_small, small_config

from raydebias import RaydebiasError
from raydebias.data.labels import NLI_LABELS
from raydebias.io.files import write_atomically
from raydebias.models.classifier import classifier_for
from raydebias.models.config import ModelConfig
from raydebias.models.initial_weights import weights_of
from raydebias.models.model_loader import load_start
from raydebias.models.tokens import tokenise
from raydebias.train.trained import load_trained

COMMON = ["albert", "bart", "bert", "deberta-v2", "distilbert", "electra", "gpt2", "llama", "modernbert", "roberta"]
COMMON += ["t5", "xlm-roberta", "xlnet"]
NOT_BUILT = {"layoutlmv2": "detectron2"}
REFUSED = {"mra": "does not read the whole text", "reformer": "cannot train on pairs of any length"}
OPTION_REFUSED = {
    "layers": {"esm": "leaves no place", "funnel": "not one stack", "perceiver": "not one stack"},
    "dropout": {"diffllama": "does not support `attention_dropout", "mpt": "attn_pdrop"},
}
UNPADDED = ("canine", "convbert", "fnet", "funnel", "nystromformer", "t5gemma", "t5gemma2", "xlnet", "yoso")
SCALED_BY_DEPTH = ("esmc", "minicpm3")
PASSING = [kind for kind in ALL if kind not in NOT_BUILT | REFUSED]


def each(kinds):
    return [pytest.param(kind, marks=[] if kind in COMMON else pytest.mark.slow) for kind in kinds]


def start_from(folder, classes=NLI_LABELS, **options):
    return load_start(ModelConfig(str(folder), max_length=48, **options), classes, PAIRS)


def taken(kind, folder, **options):
    """The options that the architecture takes. It must refuse the others."""
    for option, value in list(options.items()):
        if cause := OPTION_REFUSED[option].get(kind):
            with pytest.raises(RaydebiasError, match=cause):
                start_from(folder, **{option: value})
            del options[option]
    return options


def stock_logits(model, tokenizer):
    with torch.no_grad():
        return torch.cat([model(**tokenizer(*pair, return_tensors="pt")).logits for pair in PAIRS.texts()])


def close(ours, expected):
    torch.testing.assert_close(torch.as_tensor(ours), torch.as_tensor(expected), atol=1e-4, rtol=1e-4)


@pytest.mark.parametrize("kind", each(PASSING))
def test_an_architecture_meets_the_contract(kind, tmp_path):
    source = save_small(kind, tmp_path / "source")
    options = taken(kind, tmp_path / "source", dropout=0.25)
    start, tokenizer = start_from(tmp_path / "source", **options)
    tokens = tokenise(tokenizer, PAIRS.premise, PAIRS.hypothesis)
    expected = stock_logits(source, tokenizer)[:, [1, 2, 0]]  # in the order of NLI_LABELS
    classifier = classifier_for(start.build().eval())
    assert start.weights.keys() == source.state_dict().keys()
    with torch.no_grad():
        together = classifier(tokens)
        close(together["logits"], expected)
        close(classifier(tokens.take(np.array([3, 0])))["pooled"], together["pooled"][[3, 0]])
        texts = ["a dog sleeps by a lake", "a dog sleeps by a tree", "the dog sleeps by a lake"]
        alike = classifier.encode_alone(tokenise(tokenizer, texts))
    assert alike.shape == (3, classifier.width) and (alike[1:] - alike[0]).abs().amax(1).min() > 1e-4

    # One step, and then out through the files that a study keeps.
    dropped = classifier.train()(tokens)["logits"]
    assert not options or (dropped - expected).abs().max() > 1e-3
    torch.nn.functional.cross_entropy(dropped, torch.tensor([2, 1, 2, 0])).backward()
    torch.optim.Adam(classifier.parameters(), 0.003).step()
    with torch.no_grad():
        logits = classifier.eval()(tokens)["logits"]
    assert (logits - expected).abs().max() > 1e-3
    for name, content in start.description().items():
        write_atomically(tmp_path / "trained" / name, content)
    safetensors.numpy.save_file(weights_of(classifier.model), tmp_path / "trained/model.safetensors")
    classify = transformers.pipeline("text-classification", str(tmp_path / "trained"), device="cpu", top_k=None)
    answers = classify([{"text": a, "text_pair": b} for a, b in PAIRS.texts()])
    close(
        [[next(x["score"] for x in row if x["label"] == name) for name in NLI_LABELS] for row in answers],
        logits.softmax(1),
    )

    trained = load_trained(str(tmp_path / "source"))
    close(trained.logits(PAIRS.premise, PAIRS.hypothesis)[:, [1, 2, 0]], expected)
    assert np.isfinite(trained.logits(["a dog " * POSITIONS], ["a tree"])).all()
    assert (classifier.batching == "equal lengths") == (kind in UNPADDED) and classifier.batching != "single rows"
    assert classifier.batching == "end to end" or kind not in ("gpt2", "llama", "qwen3")


@pytest.mark.parametrize("kind", each(PASSING))
def test_other_labels_and_options_change_nothing_else(kind, tmp_path):
    source = save_small(kind, tmp_path)
    options = taken(kind, tmp_path, layers=LAYERS - 1) | {"dropout": 0}
    start, tokenizer = start_from(tmp_path, ("yes", "no"), labels=("new",), **options)
    model, before = start.build(), weights_of(source)
    new = {name: array.shape for name, array in weights_of(model).items() if name not in start.weights}
    assert 1 <= len(new) <= 2 and all(shape[0] == 2 and len(before[name]) == 3 for name, shape in new.items())
    assert all(np.array_equal(array, before[name]) for name, array in start.weights.items())
    if "layers" in options:
        inputs = tokenizer(*PAIRS.texts()[1], return_tensors="pt")
        with torch.no_grad():
            outputs = (each(**inputs, output_hidden_states=True) for each in (model.eval(), source))
            kept, whole = (output.get("hidden_states") or output["encoder_hidden_states"] for output in outputs)
        assert len(kept) == len(whole) - 1
        if kind not in SCALED_BY_DEPTH:
            close(kept[1], whole[1])
    tokens, classifier = tokenise(tokenizer, PAIRS.premise, PAIRS.hypothesis), classifier_for(model)
    with torch.no_grad():
        close(classifier.train()(tokens)["logits"], classifier.eval()(tokens)["logits"])


@pytest.mark.parametrize("kind", each(REFUSED))
def test_an_architecture_is_refused_with_its_cause(kind, tmp_path):
    save_small(kind, tmp_path)
    with pytest.raises(RaydebiasError, match=REFUSED[kind]):
        start_from(tmp_path)


@pytest.mark.parametrize("kind", each(NOT_BUILT))
def test_an_architecture_that_needs_another_package_is_refused_with_its_name(kind, tmp_path):
    save_small("bert", tmp_path)
    small_config(kind).save_pretrained(tmp_path)
    with pytest.raises(RaydebiasError, match=NOT_BUILT[kind]):
        start_from(tmp_path)
