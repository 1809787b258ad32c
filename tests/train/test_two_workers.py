"""Two real processes reach one worker's weights, for every method and bias model."""

import functools
import importlib.util
import os
import subprocess
import sys
import tempfile
from dataclasses import replace
from pathlib import Path
from unittest import mock

import numpy as np
import pytest
import safetensors.numpy
import torch
from architectures import save_small
from fitting import LocalFitter

from raydebias.data.augment import ALL
from raydebias.data.groups import GROUP, SHORTCUT
from raydebias.data.labels import NLI_LABELS
from raydebias.data.named_sets.generated import generate
from raydebias.definitions.plugins import built_in
from raydebias.io.storage import StorageError, Store
from raydebias.models.config import Lora, ModelConfig
from raydebias.models.initial_weights import weights_of
from raydebias.models.model_loader import load_start
from raydebias.train.inputs import converging_bias_models, prepare_inputs
from raydebias.train.recipe import TrainConfig
from raydebias.train.resuming import Checkpoints
from raydebias.train.setting import Setting
from raydebias.train.workers import Workers

ROWS = 65  # the last batch has one row, so one worker has none of its own
BIASED = ("poe", "rubi", "rubi_log", "rubi_norm", "dfl", "mce", "mce_ci", "reweight", "learned_mixin", "conf_reg")
CASES = [
    *({"method": method} for method in ("none", "ngram_reweight", "adv_cls", "adv_dat", "z_filter", "forgotten")),
    *({"method": method} for method in ("group_balanced", "jtt", "dfr")),
    {"method": "group_dro", "eta": 0.5},
    {
        "method": "poe_distil",
        "bias_model": "bow",
        "from_baseline": True,
        "top_layers": 1,
        "anchor": 1,
        "augment": "all",
    },
    {"method": "poe", "bias_model": "columns+words"},
    {"method": "poe", "bias_model": "hypothesis", "from_baseline": True, "interpolate": 0.5, "lora": True},
    *({"method": method, "bias_model": "bow", "bias_capacity": 8} for method in BIASED),
    *({"method": "poe", "bias_model": bias} for bias in ("hypothesis", "overlap", "hypothesis_ngrams", "weak")),
    {"method": "dfl", "bias_model": "overlap+hypothesis_ngrams"},
    {"method": "poe", "bias_model": "hypothesis", "frozen": True, "anneal": True},
    {"method": "mce", "bias_model": "bow", "from_baseline": True},
    {"method": "poe", "bias_model": "overlap", "augment": "all", "augment_pairs": 16},
    {"method": "dfl", "bias_model": "bow", "from_baseline": True, "further_rows": 33, "interpolate": 0.5},
]


def setting_of(case):
    return Setting.of({key: value for key, value in case.items() if key != "lora"})


def can_run(case):
    parts = {case["method"], *setting_of(case).bias_models, *case.keys()}
    return all(importlib.util.find_spec(package) for package, users in USERS_OF.items() if parts & users)


# `make gpu-check` runs on machines that lack some packages. Without icu4py, the losses get bags of columns' values.
USERS_OF = {
    "icu4py": {"bow", "overlap", "hypothesis_ngrams", "ngram_reweight", "z_filter", "forgotten"},
    "sklearn": {"dfr", "forgotten"},
    "peft": {"lora"},
}
if not importlib.util.find_spec("icu4py"):
    CASES = [case | {"bias_model": "columns"} if case.get("bias_model") == "bow" else case for case in CASES]
CASES = list(filter(can_run, CASES))


@functools.cache
def adapted_decoder():
    train = generate("train").take(range(ROWS))
    tokenizer = load_start(ModelConfig("scratch"), NLI_LABELS, train)[1]
    with tempfile.TemporaryDirectory() as folder:
        save_small("llama", folder)
        tokenizer.model_input_names = tokenizer.init_kwargs["model_input_names"] = ["input_ids", "attention_mask"]
        tokenizer.save_pretrained(folder)
        return load_start(ModelConfig(folder, max_length=48, lora=Lora(2, dropout=0)), NLI_LABELS, train.take([]))


def trained(case, workers, precision="fp32"):
    train, chosen = generate("train").take(range(ROWS)), setting_of(case)
    sites = ["rare" if row % 4 == 0 else "usual" for row in range(ROWS)]
    train = replace(train, extra={GROUP: sites, SHORTCUT + "site": sites, SHORTCUT + "words": sites})
    architecture = "infersent" if chosen.method.startswith("adv_") else "transformer"
    start, tokenizer = load_start(ModelConfig("scratch", architecture=architecture, dropout=0), NLI_LABELS, train)
    if "lora" in case:
        start, tokenizer = adapted_decoder()
    added = replace(generate("test").take(range(16)), extra={"kind": list(ALL) * 4}) if chosen.added else None
    held, further = train.take(range(5)), generate("validation").take(range(chosen.further_rows))
    recipe = TrainConfig(batch_size=16, lr=1e-3, precision=precision)
    inputs = prepare_inputs(
        start,
        tokenizer,
        NLI_LABELS,
        train,
        held,
        chosen.bias_models,
        added,
        further,
        train,
        converging_bias_models([chosen], recipe),
    )
    gradients, clip = [], torch.nn.utils.clip_grad_norm_

    def noting(weights, *rest, **more):
        gradients.append(torch.cat([weight.grad.flatten() for weight in weights if weight.grad is not None]).cpu())
        return clip(weights, *rest, **more)

    with (
        mock.patch("torch.nn.utils.clip_grad_norm_", noting),
        mock.patch("raydebias.train.converged_bias._MOST_CHECKS", 1),
    ):
        fitted = LocalFitter(inputs, recipe, 1, workers).fit(chosen)
    # A key's bias has no true gradient, so Adam turns its rounding noise into whole steps.
    weights = {name: array for name, array in weights_of(fitted.classifier.model).items() if "key.bias" not in name}
    return {**weights, "gradient": gradients[0].numpy(), "logits": fitted.logits(inputs.tokens.take(np.arange(5)))}


def assert_close(found, expected, name, case):
    relative = 2e-3 if case["method"] == "dfr" else 1e-7  # it divides its layer by the features' small spreads
    np.testing.assert_allclose(found, expected, relative, 1e-3 if name == "logits" else 1e-4, err_msg=name)


@pytest.fixture(scope="module", params=["cpu", "cuda"])
def together(request, tmp_path_factory):
    if request.param == "cuda" and torch.cuda.device_count() < 2:
        pytest.skip("needs two GPUs")
    folder = tmp_path_factory.mktemp("workers")
    env = {**os.environ, "GLOO_SOCKET_IFNAME": "lo0" if sys.platform == "darwin" else "lo"}
    env["PYTHONPATH"] = os.pathsep.join(sys.path)
    workers = [
        subprocess.Popen([sys.executable, __file__, folder, str(rank), request.param], env=env) for rank in (0, 1)
    ]
    try:
        assert [worker.wait(600) for worker in workers] == [0, 0]
    finally:
        for worker in workers:
            worker.kill()
    return folder, torch.device(request.param)


@pytest.mark.parametrize("number", range(len(CASES)), ids=[setting_of(case).name for case in CASES])
def test_two_workers_equal_one(together, number):
    folder, device = together
    alone = trained(CASES[number], Workers(device))
    first, second = (safetensors.numpy.load_file(folder / f"{number}-{rank}") for rank in (0, 1))
    assert first["logits"].shape == (5, 3)
    # Adam and clipping would hide a gradient of the wrong scale, so the first is compared raw.
    assert np.linalg.norm(first["gradient"] - alone["gradient"]) < 1e-2 * np.linalg.norm(alone.pop("gradient"))
    for name, expected in alone.items():
        assert np.array_equal(first[name], second[name]), name
        # Five steps move a weight by up to 3e-3.
        assert_close(first[name], expected, name, CASES[number])


def test_two_workers_that_send_16_bits_stay_near_one(together):
    folder, device = together
    alone = trained(CASES[0], Workers(device), "bf16")
    first, second = (safetensors.numpy.load_file(folder / f"bf16-{rank}") for rank in (0, 1))
    assert all(np.array_equal(first[name], second[name]) for name in first)
    gradient = torch.from_numpy(first["gradient"])
    assert torch.equal(gradient, gradient.bfloat16().float())
    assert np.linalg.norm(first["gradient"] - alone["gradient"]) < 0.02 * np.linalg.norm(alone["gradient"])
    np.testing.assert_allclose(first["logits"], alone["logits"], atol=0.02)


def test_workers_that_read_different_checkpoints_stop(together):
    assert all("different checkpoints" in (together[0] / f"lagging-{rank}").read_text() for rank in (0, 1))


def resume_with_a_lagging_node(out, workers):
    train = generate("train").take(range(96))
    inputs = prepare_inputs(*load_start(ModelConfig("scratch"), NLI_LABELS, train), NLI_LABELS, train, train, [])
    own = Checkpoints(Store(f"{out}/view-{workers.rank}"), 0)  # only the first worker saves, so the second sees none
    fitter = LocalFitter(inputs, TrainConfig(batch_size=8, precision="fp32"), 1, workers, own)
    fitter.fit(Setting())
    with pytest.raises(StorageError) as raised:
        fitter.fit(Setting())
    Path(out, f"lagging-{workers.rank}").write_text(str(raised.value))


def test_the_cases_cover_everything():
    assert {case["method"] for case in CASES} == set(built_in("raydebias.methods"))
    assert {name for case in CASES for name in setting_of(case).bias_models} >= set(built_in("raydebias.models.bias"))


if __name__ == "__main__":
    out, rank, kind = sys.argv[1], int(sys.argv[2]), sys.argv[3]
    torch.set_num_threads(1)
    if kind == "cuda":
        torch.cuda.set_device(rank)
    adapted_decoder()  # in a process group, only the first worker would save it
    backend = "nccl" if kind == "cuda" else "gloo"
    torch.distributed.init_process_group(backend, init_method=f"file://{out}/meet", rank=rank, world_size=2)
    for i, each in enumerate(CASES):
        safetensors.numpy.save_file(trained(each, Workers(torch.device(kind), rank, 2)), f"{out}/{i}-{rank}")
    in_16_bits = trained(CASES[0], Workers(torch.device(kind), rank, 2), "bf16")
    safetensors.numpy.save_file(in_16_bits, f"{out}/bf16-{rank}")
    resume_with_a_lagging_node(out, Workers(torch.device(kind), rank, 2))
    torch.distributed.destroy_process_group()
