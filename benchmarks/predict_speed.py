"""Prediction and the frozen layers' pass in float32, against the stock pass, ONNX Runtime and the machine's limit.

    pip install onnx onnxscript onnxruntime
    python benchmarks/predict_speed.py --data-dir DIR [--models ...]

Every contender gets the same SNLI pairs, in batches of similar length, and they take turns in one process.
"""

import argparse
import contextlib
import os
import sys
import tempfile
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))

import numpy as np
import onnxruntime
import torch
from train_speed import in_turns, now

from raydebias.data.named_sets.sources import load_named
from raydebias.data.named_sets.splits import sample
from raydebias.models.classifier import Classifier
from raydebias.models.fast_path import kernels, packed_encoder
from raydebias.models.tokens import tokenise
from raydebias.train.predict import predict, similar_lengths
from raydebias.train.trained import load_trained
from raydebias.train.workers import Workers

MODELS = ["cross-encoder/nli-MiniLM2-L6-H768", "cross-encoder/nli-deberta-v3-xsmall"]
BATCH = 32


class Logits(torch.nn.Module):
    def __init__(self, model):
        super().__init__()
        self.model = model

    def forward(self, input_ids, attention_mask):
        return self.model(input_ids=input_ids, attention_mask=attention_mask).logits


def onnx_session(model, batch, folder, threads):
    names = ["input_ids", "attention_mask"]
    path = str(Path(folder, "model.onnx"))
    axes = {name: {0: "rows", 1: "length"} for name in names}
    with contextlib.redirect_stdout(sys.stderr):
        torch.onnx.export(
            Logits(model).eval(), tuple(batch.values()), path, input_names=names, dynamic_axes=axes, dynamo=False
        )
    settings = onnxruntime.SessionOptions()
    settings.intra_op_num_threads = threads
    return onnxruntime.InferenceSession(path, settings, ["CPUExecutionProvider"])


def matmul_limit(config):
    """Multiply-adds a second, by the faster of torch's two kernels, on the widest of the model's own shapes."""
    inputs = torch.randn(2048, config.hidden_size)
    weight = torch.randn(config.intermediate_size, config.hidden_size)
    bias = torch.zeros(len(weight))
    rates = []
    for product in (torch.nn.functional.linear, kernels.linear) * 6:
        began = now()
        product(inputs, weight, bias)
        rates.append(len(inputs) * weight.numel() / (now() - began))
    return max(rates)


def measure(name, pairs, options, folder):
    trained = load_trained(name)
    model = trained.classifier.eval().model
    tokens = tokenise(trained.tokenizer, pairs.premise, pairs.hypothesis)
    batch_rows = np.array_split(tokens.lengths.argsort(kind="stable"), len(tokens) // BATCH)
    batches = [Classifier(model).padded(tokens.take(rows)) for rows in batch_rows]
    batches = [{key: batch[key] for key in ("input_ids", "attention_mask")} for batch in batches]
    session = onnx_session(model, batches[0], folder, options.threads)
    config = model.config
    width = config.hidden_size
    lengths = tokens.lengths.astype(float)
    work_per_token = 4 * width**2 + 2 * width * config.intermediate_size
    lower_work = (config.num_hidden_layers - 1) * (lengths * work_per_token + 2 * lengths**2 * width).mean()
    logits = {}

    def timed(key, function):
        began = now()
        logits[key] = function()
        return len(tokens) / (now() - began)

    def lower():
        for rows in similar_lengths(tokens.lengths, Workers()):
            packed_encoder.lower_states(model.base_model, tokens.take(rows), [1])

    passes = {
        "ours": lambda: predict(trained.classifier, tokens, Workers())[np.concatenate(batch_rows)],
        "stock": lambda: np.concatenate([model(**batch).logits for batch in batches]),
        "ONNX Runtime": lambda: np.concatenate(
            [session.run(None, {key: value.numpy() for key, value in batch.items()})[0] for batch in batches]
        ),
        "lower": lower,
    }
    contenders = {key: lambda key=key: timed(key, passes[key]) for key in passes}
    with torch.no_grad():
        rates, _ = in_turns(contenders | {"limit": lambda: matmul_limit(config) / lower_work}, options.rounds)
    print(f"\n{name}, {len(tokens)} pairs, {options.threads} thread(s)")
    for key in ("ours", "stock", "ONNX Runtime"):
        gap = np.abs(logits[key] - logits["stock"]).max()
        print(f"  {key:13} {rates[key]:6.1f} a second, {rates[key] / rates['stock']:.2f} times stock, within {gap:.0e}")
    print(f"  frozen pass   {rates['lower']:6.1f} a second, {rates['lower'] / rates['limit']:.2f} of the limit")


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--data-dir", type=Path, default=os.environ.get("RAYDEBIAS_DATA"))
    parser.add_argument("--models", nargs="+", default=MODELS)
    for name, default in {"pairs": 256, "rounds": 3, "threads": 1}.items():
        parser.add_argument(f"--{name}", type=int, default=default)
    options = parser.parse_args()
    torch.set_num_threads(options.threads)
    pairs = sample(load_named("snli/validation", options.data_dir), options.pairs)
    for name in options.models:
        with tempfile.TemporaryDirectory() as folder:
            measure(name, pairs, options, folder)


if __name__ == "__main__":
    main()
