"""Training speed against transformers' Trainer, in pairs a second. Needs no Ray, Optuna, MLflow or pandas.

    python benchmarks/train_speed.py --data-dir DIR [--json] [--extras] [--accuracy] [--compile] [--offline]
    python benchmarks/train_speed.py --data-dir DIR --models distilbert/distilgpt2 --lora 8

Contenders take turns within one process, on the same pairs, and only their training steps are timed.
"""

import argparse
import contextlib
import json
import os
import statistics
import sys
import tempfile
import time
from dataclasses import replace
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))

import numpy as np
import torch
import transformers

from raydebias.data.labels import NLI_LABELS
from raydebias.data.named_sets.sources import load_named
from raydebias.data.named_sets.splits import sample
from raydebias.models.adapters import adapted_layers
from raydebias.models.checkpoints.files import save_model
from raydebias.models.classifier import Classifier, classifier_for
from raydebias.models.config import NEW_HEAD, SCRATCH, Lora, ModelConfig
from raydebias.models.initial_weights import weights_of
from raydebias.models.model_loader import load_start
from raydebias.steps.graph import Workbench, in_order
from raydebias.steps.training import Training
from raydebias.train import hardware
from raydebias.train.inputs import prepare_inputs
from raydebias.train.predict import evaluating, predict
from raydebias.train.recipe import TrainConfig
from raydebias.train.setting import Setting
from raydebias.train.workers import Workers

TINY = "google/bert_uncased_L-2_H-128_A-2"
CPU_STEPS = {TINY: 150, "cross-encoder/ms-marco-MiniLM-L6-v2": 30}
GPU_STEPS = {"google-bert/bert-base-uncased": 200}
TRAINING_ROWS = 30_000  # the embedding rows that we train are those of a whole study, not of the timed sample
LORA_RATE = 1e-3
GROUPED = 50  # the batches that the Trainer sorts together
BIAS_MODELS = ("overlap", "hypothesis", "bow")
METHODS = [(name, "overlap") for name in ("poe", "rubi", "rubi_log", "rubi_norm", "dfl", "reweight", "learned_mixin")]
METHODS += [("poe", "hypothesis"), ("mce", "bow"), ("mce_ci", "bow")]


class Stopwatch(transformers.TrainerCallback):
    def on_train_begin(self, *_, **__):
        self.began = now()

    def on_train_end(self, *_, **__):
        self.seconds = now() - self.began


def now():
    if torch.cuda.is_available():
        torch.cuda.synchronize()
    return time.perf_counter()


def grouped_batches(lengths, size, steps):
    """An even sample of the batches that the Trainer makes of a large set. It would hardly group a few rows."""
    span = min(GROUPED * size, len(lengths) // size * size)
    spans = np.arange(min(-(-steps * size // span), len(lengths) // span) * span).reshape(-1, span)
    batches = np.take_along_axis(spans, lengths[spans].argsort(kind="stable"), 1).reshape(-1, size)
    return batches[((np.arange(steps) + 0.5) * len(batches) / steps).astype(int)].ravel()


class Bench:
    """One model and its rows, with a method for each contender that returns its pairs a second."""

    def __init__(self, model, train, validation, batch_size, steps, bias_models, lora=None, precision=None):
        self.workers = Workers(hardware.local_device())
        self.precision = precision or hardware.best_precision(self.workers.device)
        model_config = ModelConfig(model, labels=NEW_HEAD, max_length=128, lora=lora)
        # A checkpoint needs rows only to check their words, which takes icu4py, and a GPU machine may lack that.
        rows_for_loading = train if model == SCRATCH else train.take([])
        self.start, self.tokenizer = load_start(model_config, NLI_LABELS, rows_for_loading)
        self.inputs = prepare_inputs(self.start, self.tokenizer, NLI_LABELS, train, validation, bias_models)
        self.config = TrainConfig(batch_size=batch_size, precision=self.precision, lr=LORA_RATE if lora else 3e-4)
        self.rows = grouped_batches(self.inputs.tokens.lengths[: len(train)], batch_size, steps)
        self.validation = np.arange(len(train), len(self.inputs.tokens))

    def ours(self, rows, setting=None, seed=0):
        training = Training(setting or Setting(), seed, tuple(rows.tolist()))
        results = {}
        workbench = Workbench(self.inputs, self.config, results.__getitem__, self.workers)
        for need in in_order(training.needs):
            results[need] = need.make(workbench)
        fitted = training.model(workbench)
        return len(rows) / fitted.history.seconds, fitted.classifier.model

    def trainer(self, rows, attention="sdpa", multiple=None, seed=0, **options):
        torch.manual_seed(seed)
        model = self.start.quickly_built() if self.start.lora else self.start.build()
        if self.config.top_layers:
            model = self.start.with_top(self.config.top_layers).build()
        if model._supports_sdpa:
            model.set_attn_implementation(attention)
        lora = self.start.lora
        if lora:
            import peft

            layers = adapted_layers(model, lora)
            options_of_peft = {"r": lora.rank, "lora_alpha": lora.scale * lora.rank, "lora_dropout": lora.dropout}
            model = peft.get_peft_model(
                model, peft.LoraConfig(task_type="SEQ_CLS", target_modules=list(layers), **options_of_peft)
            )
        tokens = self.inputs.tokens
        labels = self.inputs.labels
        examples = [
            {"label": labels[row], **dict(zip(("input_ids", "token_type_ids"), tokens[row].T.tolist(), strict=False))}
            for row in rows
        ]
        watch = Stopwatch()
        with tempfile.TemporaryDirectory() as scratch, contextlib.redirect_stdout(sys.stderr):
            arguments = transformers.TrainingArguments(
                scratch,
                per_device_train_batch_size=self.config.batch_size,
                num_train_epochs=1,
                learning_rate=self.config.lr,
                weight_decay=self.config.weight_decay,
                warmup_steps=self.config.warmup,
                seed=seed,
                use_cpu=self.workers.device.type == "cpu",
                save_strategy="no",
                logging_strategy="no",
                disable_tqdm=True,
                **options,
            )
            collator = transformers.DataCollatorWithPadding(self.tokenizer, pad_to_multiple_of=multiple)
            trainer = transformers.Trainer(model, arguments, collator, examples, callbacks=[watch])
            trainer.remove_callback(transformers.PrinterCallback)
            trainer.train()
        return len(rows) / watch.seconds, model.merge_and_unload() if lora else model

    def tuned_options(self, try_compile):
        """Starts from length grouping and the fused optimiser, and keeps each further option that helps."""
        best = {"train_sampling_strategy": "sequential", "optim": "adamw_torch_fused"}  # the rows are grouped already
        further = [{self.precision: True}] * (self.precision != "fp32") + [{"attention": "eager"}, {"multiple": 8}]
        self.trainer(self.rows[: 2 * self.config.batch_size], **best)
        fastest = self.trainer(self.rows, **best)[0]
        for option in further + [{"torch_compile": True}] * try_compile:
            # Twice, so that kernels built in the first pass do not count against the option.
            rates = [self.trainer(self.rows, **best, **option)[0] for _ in range(2)]
            print(
                f"  Trainer with {option}: {rates[0]:.0f}, then {rates[1]:.0f}, against {fastest:.0f}", file=sys.stderr
            )
            if rates[1] > fastest:
                best = best | option
                fastest = rates[1]
        return best

    def limit(self):
        """The machine's best rate on the encoder's own matrix shapes, over the work that a pair needs."""
        lengths = self.inputs.tokens.lengths[self.rows].astype(float)
        width = self.start.config.hidden_size
        inner_width = self.start.config.intermediate_size
        layers = self.start.config.num_hidden_layers
        token_work = 4 * width**2 + 2 * width * inner_width
        # Multiply-adds: the last layer needs one token's dense work and one row of attention.
        forward = (layers - 1) * (lengths * token_work + 2 * lengths**2 * width) + token_work + 2 * lengths * width
        dtype = {"bf16": torch.bfloat16, "fp16": torch.float16, "fp32": torch.float32}[self.precision]
        rates = []
        for rows in (1024, 4096):
            left, right = (torch.randn(n, width, dtype=dtype, device=self.workers.device) for n in (rows, inner_width))
            for _ in range(4):
                began = now()
                for _ in range(10):
                    torch.nn.functional.linear(left, right)
                rates.append(10 * rows * width * inner_width / (now() - began))
        return max(rates) / (3 * forward.mean())

    def prediction(self, fast, precision="fp32"):
        tokens = self.inputs.tokens.take(self.validation[: len(self.rows)])
        model = self.start.build().to(self.workers.device)
        began = now()
        if fast:
            predict(classifier_for(model), tokens, self.workers, precision)
        else:  # the stock forward pass, in batches of similar length
            stock = Classifier(model)
            with evaluating(stock):
                for rows in np.array_split(tokens.lengths.argsort(), len(tokens) // self.config.batch_size):
                    stock.model(**stock.padded(tokens.take(rows)))
        return len(tokens) / (now() - began)

    def accuracy(self, model):
        logits = predict(classifier_for(model), self.inputs.tokens.take(self.validation), self.workers)
        return float((logits.argmax(1) == self.inputs.labels[self.validation]).mean())


def in_turns(contenders, rounds):
    """Each contender's median rate, and its lowest and highest."""
    rates = {name: [] for name in contenders}
    for _ in range(rounds):
        for name, contender in contenders.items():
            rates[name].append(contender())
    medians = {name: statistics.median(measured) for name, measured in rates.items()}
    spreads = {name: [min(measured), max(measured)] for name, measured in rates.items()}
    return medians, spreads


def measure(bench, options):
    tuned = bench.tuned_options(options.compile)
    bench.ours(bench.rows)
    contenders = {
        "ours": lambda: bench.ours(bench.rows)[0],
        "trainer_default": lambda: bench.trainer(bench.rows)[0],
        "trainer_tuned": lambda: bench.trainer(bench.rows, **tuned)[0],
    }
    if not options.lora:
        contenders |= {
            "limit": bench.limit,
            "predict_ours": lambda: bench.prediction(True),
            "predict_as_trained": lambda: bench.prediction(True, bench.precision),  # train.score_in_fp32: false
            "predict_stock": lambda: bench.prediction(False),
        }
    medians, spread = in_turns(contenders, options.rounds)
    result = {**medians, "spread": spread, "tuned_options": tuned, **hardware.describe(bench.workers.device)}
    result["precision"] = bench.precision
    if options.lora:
        kept_bytes = sum(array.nbytes for array in weights_of(bench.start.build()).values())
        result["kept_share"] = kept_bytes / sum(array.nbytes for array in bench.start.weights.values())
    if options.extras:
        settings = [Setting(), *(Setting.of({"method": method, "bias_model": bias}) for method, bias in METHODS)]
        bench.config = replace(bench.config, bias_epochs=1)
        rates, _ = in_turns({s.name: lambda s=s: bench.ours(bench.rows, s)[0] for s in settings}, options.rounds)
        result["cost_over_none"] = {name: rates["baseline"] / rate - 1 for name, rate in rates.items()}
    if options.accuracy:
        rows = np.arange(min(options.accuracy, bench.inputs.training_rows))
        grouped = tuned | {"train_sampling_strategy": "group_by_length"}
        result["accuracy"] = {
            "ours": [bench.accuracy(bench.ours(rows, seed=seed)[1]) for seed in range(3)],
            "trainer": [bench.accuracy(bench.trainer(rows, seed=seed, **grouped)[1]) for seed in range(3)],
        }
    return result


def show(result):
    print(f"\n{result['model']}, {result['data']} pairs, {result['device']}, {result['precision']}")
    print(f"The tuned Trainer has {result['tuned_options']}")
    print("\n| Contender | Pairs a second | Ours over it |\n|---|--:|--:|")
    for name, (low, high) in result["spread"].items():
        ours = result["predict_ours" if name.startswith("predict") else "ours"]
        print(f"| {name} | {result[name]:,.0f} ({low:,.0f} to {high:,.0f}) | {ours / result[name]:.2f} |")
    if "kept_share" in result:
        print(f"  A run keeps {result['kept_share']:.2%} of the model's weights.")
    for name, cost in result.get("cost_over_none", {}).items():
        print(f"  {name:36} {cost:+.0%} time a pair")
    for name, scores in result.get("accuracy", {}).items():
        print(f"  {name:16} validation accuracy {', '.join(f'{score:.2%}' for score in scores)}")


def untrained_bert(train, folder):
    """Saves a BERT with random weights, which is as fast as a trained one. A CPU gets BERT-tiny's shape."""
    tiny = {"num_hidden_layers": 2, "hidden_size": 128, "num_attention_heads": 2, "intermediate_size": 512}
    shape = transformers.BertConfig(**({} if torch.cuda.is_available() else tiny))
    save_model(transformers.BertModel(shape), load_start(ModelConfig("scratch"), NLI_LABELS, train)[1], folder)
    return str(folder)


def main():
    steps = GPU_STEPS if torch.cuda.is_available() else CPU_STEPS
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--data-dir", type=Path, default=os.environ.get("RAYDEBIAS_DATA"))
    parser.add_argument("--models", nargs="+", default=list(steps))
    parser.add_argument("--batch-size", type=int, default=32)
    parser.add_argument("--threads", type=int, default=1)
    parser.add_argument("--precision", help="default: the best that the device has")
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--steps", type=int, help="a round's steps")
    parser.add_argument("--compile", action="store_true", help="also try torch.compile for the tuned Trainer")
    parser.add_argument("--extras", action="store_true", help="also time each method")
    parser.add_argument(
        "--accuracy",
        nargs="?",
        type=int,
        const=TRAINING_ROWS,
        help="also train both on so many pairs (30,000), with three seeds",
    )
    parser.add_argument("--validation", type=int, help="the pairs that --accuracy scores; default: all")
    parser.add_argument("--lora", type=int, metavar="RANK", help="train adapters, against the Trainer with peft")
    parser.add_argument("--offline", action="store_true", help="an untrained BERT; generated pairs without --data-dir")
    parser.add_argument("--json", action="store_true")
    options = parser.parse_args()
    torch.set_num_threads(options.threads)
    task = "generated" if options.offline and not options.data_dir else "snli"
    train = sample(load_named(f"{task}/train", options.data_dir), TRAINING_ROWS)
    validation = sample(load_named(f"{task}/validation", options.data_dir), options.validation)
    lora = Lora(options.lora) if options.lora else None
    results = []
    for model in options.models[:1] if options.offline else options.models:
        count = options.steps or steps.get(model, 30)
        with tempfile.TemporaryDirectory() as scratch:
            source = untrained_bert(train, Path(scratch)) if options.offline else model
            bench = Bench(
                source,
                train,
                validation,
                options.batch_size,
                count,
                BIAS_MODELS * options.extras,
                lora,
                options.precision,
            )
        results.append(
            {"model": "untrained BERT" if options.offline else model, "data": task, **measure(bench, options)}
        )
        if not options.json:
            show(results[-1])
    if options.json:
        print(json.dumps(results, indent=1))


if __name__ == "__main__":
    main()
