"""Running short of memory, on a card or in a container."""

from unittest import mock

import pytest
import torch
from architectures import save_small
from support import as_json, refusal

from raydebias.errors import RaydebiasError
from raydebias.execution.job_fault import Fault
from raydebias.models import memory_needs
from raydebias.models.classifier import PackedClassifier
from raydebias.models.config import Lora, ModelConfig


@pytest.mark.parametrize("text", ["CUDA error: CUBLAS_STATUS_ALLOC_FAILED when calling", "CUDA error: out of memory"])
def test_a_librarys_own_status_counts_as_lack_of_memory(text):
    assert (
        Fault.of(RuntimeError(text)).out_of_memory
        and not Fault.of(RuntimeError("CUDA error: misaligned")).out_of_memory
    )


def test_train_and_evaluate_take_smaller_pieces_and_then_say_so(tmp_path):
    forward = PackedClassifier.forward

    def holding(most):
        def limited(classifier, tokens):
            if len(tokens) > most:
                raise torch.OutOfMemoryError("CUDA out of memory.")
            return forward(classifier, tokens)

        return mock.patch.object(PackedClassifier, "forward", limited)

    words = ("train", "generated/train", "--rows", 96, "--model", "scratch", "--set", "model.dropout=0", "--out")
    as_json(*words, tmp_path / "whole")
    with holding(16):
        as_json(*words, tmp_path / "pieces")
        scores = [as_json("evaluate", tmp_path / name, "generated/validation")["sets"] for name in ("whole", "pieces")]
    assert scores[0]["generated/validation"]["accuracy"] == scores[1]["generated/validation"]["accuracy"]
    with mock.patch("raydebias.train.trained.predict", side_effect=torch.OutOfMemoryError()):
        assert "Out of memory" in refusal("evaluate", tmp_path / "whole", "generated/validation")


@pytest.mark.parametrize(
    ("own", "file"), [("0::/job/step", "job/memory.max"), ("4:memory:/job", "memory/job/memory.limit_in_bytes")]
)
def test_a_jobs_limit_counts_and_not_the_machines(tmp_path, monkeypatch, own, file):
    (tmp_path / file).parent.mkdir(parents=True)
    for name, text in {file: "5000000\n", "memory.max": "max\n", "own": f"{own}\n"}.items():
        (tmp_path / name).write_text(text)
    monkeypatch.setattr(memory_needs, "CGROUPS", tmp_path)
    monkeypatch.setattr(memory_needs, "OWN_CGROUPS", tmp_path / "own")
    assert memory_needs.host_bytes() == 5_000_000


def test_a_lora_run_in_bf16_needs_room_for_its_float32_copy(tmp_path):
    save_small("llama", tmp_path)
    about = memory_needs.model_size(model := ModelConfig(str(tmp_path), lora=Lora(1)))
    memory_needs.require_room(model, about.training_bytes)
    memory_needs.require_room(model, about.training_bytes + about.bytes // 2, two_precisions=True)
    with pytest.raises(RaydebiasError, match="score_in_fp32=false"):
        memory_needs.require_room(model, about.training_bytes + about.bytes // 3, two_precisions=True)
