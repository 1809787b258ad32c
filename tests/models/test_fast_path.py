"""The fast path gives the stock model's logits, gradients and AdamW updates. Needs only torch and transformers."""

import copy
from dataclasses import replace
from unittest import mock

import numpy as np
import pytest
import torch
import transformers
from architectures import DEBERTA_V3
from fitting import LocalFitter

from raydebias.data.labels import NLI_LABELS
from raydebias.data.named_sets.generated import generate
from raydebias.models.checkpoints.files import load_checkpoint
from raydebias.models.classifier import Classifier, PackedClassifier, classifier_for
from raydebias.models.config import ModelConfig
from raydebias.models.fast_path import kernels
from raydebias.models.model_loader import load_start
from raydebias.models.tokens import Ragged
from raydebias.train.batches import Batches
from raydebias.train.inputs import prepare_inputs
from raydebias.train.recipe import TrainConfig
from raydebias.train.setting import Setting
from raydebias.train.workers import Workers

TINY = "google/bert_uncased_L-2_H-128_A-2"
SHAPE = {"vocab_size": 60, "hidden_size": 32, "num_attention_heads": 4, "intermediate_size": 48, "num_labels": 3}
SHAPE |= {"initializer_range": 0.2, "max_position_embeddings": 130}
CONFIGS = {
    "bert": transformers.BertConfig(num_hidden_layers=3, **SHAPE),
    "one layer": transformers.BertConfig(num_hidden_layers=1, **SHAPE),
    "roberta": transformers.RobertaConfig(num_hidden_layers=2, **SHAPE),
    "xlm-roberta": transformers.XLMRobertaConfig(num_hidden_layers=2, **SHAPE),
    "electra": transformers.ElectraConfig(num_hidden_layers=2, embedding_size=16, **SHAPE),
    "deberta-v3": transformers.DebertaV2Config(num_hidden_layers=3, position_buckets=16, **DEBERTA_V3, **SHAPE),
    "deberta-v3 without buckets": transformers.DebertaV2Config(
        num_hidden_layers=2, max_relative_positions=40, **DEBERTA_V3, **SHAPE
    ),
}
needs_gpu = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
DEVICES = ["cpu", pytest.param("cuda", marks=needs_gpu)]


def random_tokens(rows=37):
    random = np.random.RandomState(0)
    lengths = random.choice([3, 5, 9, 20, 21, 60, 125], rows)
    values = np.column_stack([random.randint(4, 60, lengths.sum()), random.randint(0, 2, lengths.sum())])
    return Ragged.with_lengths(values, lengths)


def logits_and_gradients(classifier, tokens):
    classifier.zero_grad()
    logits = classifier(tokens)["logits"].float()
    torch.nn.functional.cross_entropy(logits, torch.arange(len(tokens), device=logits.device) % 3).backward()
    return logits.detach(), {name: weight.grad.clone() for name, weight in classifier.named_parameters()}


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("name", [*CONFIGS, "pretrained"])
def test_logits_and_gradients_equal_the_stock_models(name, device):
    torch.manual_seed(0)
    if name == "pretrained":
        model = load_checkpoint(TINY)[0]
    else:
        model = transformers.AutoModelForSequenceClassification.from_config(CONFIGS[name])
    model = model.eval().to(device)
    tokens = random_tokens()
    if name == "pretrained":
        model.classifier = torch.nn.Linear(128, 3, device=device)
    assert isinstance(fast := classifier_for(model), PackedClassifier)
    expected = logits_and_gradients(Classifier(model), tokens)
    torch.testing.assert_close(logits_and_gradients(fast, tokens), expected, atol=2e-5, rtol=1e-3)


@pytest.mark.parametrize("device", DEVICES)
def test_bf16_stays_close_to_float32(device):
    torch.manual_seed(0)
    fast = classifier_for(transformers.BertForSequenceClassification(CONFIGS["bert"]).eval().to(device))
    exact = fast(random_tokens())["logits"]
    with torch.autocast(device, torch.bfloat16):
        torch.testing.assert_close(fast(random_tokens())["logits"].float(), exact, atol=0.1, rtol=0)


def test_an_uncovered_architecture_uses_the_stock_forward_pass():
    config = transformers.DistilBertConfig(vocab_size=60, dim=32, n_heads=4, n_layers=1, hidden_dim=48)
    assert type(classifier_for(transformers.DistilBertForSequenceClassification(config))) is Classifier
    for change in ({"conv_kernel_size": 3}, {"share_att_key": False}, {"position_biased_input": True}):
        config = transformers.DebertaV2Config(num_hidden_layers=1, **DEBERTA_V3 | change, **SHAPE)
        assert type(classifier_for(transformers.DebertaV2ForSequenceClassification(config))) is Classifier


@pytest.mark.parametrize("name", CONFIGS)
def test_every_dropout_site_of_the_stock_model_is_on_the_fast_path(name):
    """With one site dropping nearly everything, both paths lose the same values, whatever they draw."""
    torch.manual_seed(0)
    model = transformers.AutoModelForSequenceClassification.from_config(CONFIGS[name], attn_implementation="eager")
    with torch.no_grad():
        for weight in model.parameters():  # biases start at zero, which would hide a site before a dense layer
            weight.add_(0.1 * torch.randn_like(weight))
    sites, tokens = [each for each in model.modules() if isinstance(each, torch.nn.Dropout)], random_tokens(9)
    plain = Classifier(model.eval())(tokens)["logits"]
    for site in sites:
        for each in sites:
            each.p = (1 - 2**-16) * (each is site)
        with mock.patch("torch.nn.functional.dropout", lambda values, p, *_, **__: values * (p == 0)):
            expected = Classifier(model.train())(tokens)["logits"]
        with mock.patch("numpy.random.SFC64", lambda seed: mock.Mock(random_raw=lambda n: np.zeros(n, np.uint64))):
            torch.testing.assert_close(classifier_for(model)(tokens)["logits"], expected, atol=1e-4, rtol=0)
        assert not torch.allclose(expected, plain, atol=1e-3)


def test_dropout_keeps_its_rate_and_the_mean():
    torch.manual_seed(0)
    ones, module = torch.ones(1000, 501), torch.nn.Dropout(0.1)
    for dropped in (kernels.dropout(ones, module), kernels.dropout(ones, module, onto=ones) - 1):
        assert (dropped == 0).float().mean() == pytest.approx(0.1, abs=0.002)
        assert dropped.mean() == pytest.approx(1, abs=0.002)
    assert torch.equal(kernels.dropout(ones, module.eval(), onto=ones), 2 * ones)


@pytest.mark.parametrize("device", DEVICES)
def test_training_equals_plain_adamw_on_the_stock_model(device):
    """Including the embedding rows that no pair uses, which only decay."""
    train = generate("train").take(range(300))
    start, tokenizer = load_start(ModelConfig("scratch", dropout=0), NLI_LABELS, train)
    inputs = prepare_inputs(start, tokenizer, NLI_LABELS, train, train, [])
    config = copy.deepcopy(inputs.start.config)
    config.vocab_size += 50
    inputs = replace(inputs, start=replace(inputs.start, config=config))
    recipe, rows = TrainConfig(lr=1e-3, weight_decay=0.5, warmup=0.2, precision="fp32"), np.arange(300)
    ours = LocalFitter(inputs, recipe, 7, Workers(torch.device(device))).fit(Setting(), rows=rows).classifier.model

    torch.manual_seed(7)
    stock = Classifier(inputs.start.build().to(device))
    groups = [{"params": [w for w in stock.parameters() if (w.ndim > 1) == decays], "weight_decay": 0.5 * decays}
              for decays in (True, False)]  # fmt: skip
    optimiser = torch.optim.AdamW(groups, lr=1e-3)
    schedule = transformers.get_linear_schedule_with_warmup(optimiser, 2, 10)
    for _, batch in Batches(rows, 32, 1, 7).from_step(0):
        labels = torch.tensor(inputs.labels[batch], device=device)
        torch.nn.functional.cross_entropy(stock(inputs.tokens.take(batch))["logits"], labels).backward()
        torch.nn.utils.clip_grad_norm_(stock.parameters(), 1.0)
        optimiser.step()
        schedule.step()
        optimiser.zero_grad()
    # A key's bias has no true gradient, so Adam turns its rounding noise into whole steps.
    weights = [{k: v for k, v in m.state_dict().items() if "key.bias" not in k} for m in (ours, stock.model)]
    torch.testing.assert_close(*weights, atol=3e-5, rtol=0)
