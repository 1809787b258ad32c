"""The stock recipe, for study_speed.py: Tune, a TorchTrainer a trial, and transformers' Trainer inside it.

Usage: stock_study.py DATA_DIR MODEL ROWS GAMMAS_AS_JSON. Each trial is focal loss against the overlap bias model.
"""

import json
import os
import sys
import tempfile
from pathlib import Path

os.environ |= {"RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0", "RAY_USAGE_STATS_ENABLED": "0"}  # loopback only

import ray
import ray._private.node
import ray.train
from ray import tune
from ray.train.torch import TorchTrainer
from ray.tune.integration.ray_train import TuneReportCallback


def train(config):
    import datasets
    import torch
    import transformers
    from ray.train.huggingface.transformers import prepare_trainer

    from raydebias.data.labels import NLI_LABELS
    from raydebias.data.pairs import words
    from raydebias.losses import dfl
    from raydebias.models.bias.overlap import word_features

    tokenizer = transformers.AutoTokenizer.from_pretrained(config["model"])
    model = transformers.AutoModelForSequenceClassification.from_pretrained(config["model"], num_labels=3)
    model.bias_model = torch.nn.Sequential(torch.nn.Linear(5, 6), torch.nn.Tanh(), torch.nn.Linear(6, 3))

    def encode(rows):
        pairs = zip(rows["premise"], rows["hypothesis"], strict=True)
        return {
            **tokenizer(rows["premise"], rows["hypothesis"], truncation=True, max_length=128),
            "overlap": [list(map(float, word_features(words(a), words(b)))) for a, b in pairs],
            "labels": [NLI_LABELS.index(label) if label in NLI_LABELS else 1 for label in rows["label"]],
        }

    class Debiased(transformers.Trainer):
        def compute_loss(self, wrapped, inputs, return_outputs=False, num_items_in_batch=None):
            labels = inputs.pop("labels")
            bias = model.bias_model(inputs.pop("overlap"))
            outputs = wrapped(**inputs)
            loss = dfl(outputs.logits, bias, labels, config["gamma"]) + torch.nn.functional.cross_entropy(bias, labels)
            return (loss, outputs) if return_outputs else loss

    sets = {}
    for name in ("train", "snli", "hans"):
        pairs = datasets.Dataset.from_list(json.loads(Path(config["scratch"], name).read_text()))
        sets[name] = pairs.map(encode, batched=True, remove_columns=pairs.column_names)
    arguments = transformers.TrainingArguments(
        config["scratch"],
        per_device_train_batch_size=32,
        per_device_eval_batch_size=32,
        num_train_epochs=1,
        learning_rate=3e-4,
        weight_decay=0.01,
        warmup_steps=0.06,
        save_strategy="no",
        disable_tqdm=True,
        remove_unused_columns=False,
        use_cpu=True,
        ddp_find_unused_parameters=False,  # the bias model runs outside the wrapped forward pass
    )
    trainer = prepare_trainer(Debiased(model, arguments, train_dataset=sets["train"], processing_class=tokenizer))
    trainer.train()
    snli, hans = (trainer.predict(sets[name]) for name in ("snli", "hans"))
    snli_is_right = snli.predictions.argmax(1) == snli.label_ids
    hans_is_right = (hans.predictions.argmax(1) == 0) == (hans.label_ids == 0)
    ray.train.report({"snli": float(snli_is_right.mean()), "hans": float(hans_is_right.mean())})


def trial(config):
    name = tune.get_context().get_trial_id()
    TorchTrainer(
        train,
        train_loop_config=config,
        scaling_config=ray.train.ScalingConfig(num_workers=1),
        run_config=ray.train.RunConfig(name=name, storage_path=config["scratch"], callbacks=[TuneReportCallback()]),
    ).fit()


def main(data_dir, model, rows, gammas):
    from raydebias.data.catalogue import Catalogue
    from raydebias.data.named_sets.splits import sample

    ray._private.node.Node.start_api_server = lambda *_, **__: None  # it would ask clouds' metadata addresses
    ray.init(include_dashboard=False, log_to_driver=False)
    load = Catalogue(Path(data_dir)).pairs
    sets = {
        "train": sample(load("snli/train"), int(rows)),
        "snli": load("snli/validation"),
        "hans": load("hans/select"),
    }
    with tempfile.TemporaryDirectory() as scratch:
        for name, pairs in sets.items():
            Path(scratch, name).write_text(json.dumps(pairs.records()))
        results = tune.Tuner(
            tune.with_resources(trial, tune.PlacementGroupFactory([{"CPU": 0, "memory": 2**20}])),
            param_space={"gamma": tune.grid_search(json.loads(gammas)), "model": model, "scratch": scratch},
            tune_config=tune.TuneConfig(max_concurrent_trials=int(ray.cluster_resources()["CPU"]), reuse_actors=True),
            run_config=tune.RunConfig(storage_path=scratch, verbose=0),
        ).fit()
        print(json.dumps([result.metrics["snli"] for result in sorted(results, key=lambda r: r.config["gamma"])]))


if __name__ == "__main__":
    main(*sys.argv[1:])
