"""Losses that go wrong, for study files to name."""

import os
import time
from pathlib import Path

import torch

import raydebias
from raydebias.methods.none import none


def _plain(logits, labels):
    return torch.nn.functional.cross_entropy(logits, labels)


nan = raydebias.Method(lambda logits, labels: _plain(logits, labels) * float("nan"))
greedy = raydebias.Method(lambda logits, labels: _plain(logits, labels) + torch.empty(2**60, dtype=torch.uint8)[0])
fatal = raydebias.Method(lambda logits: os._exit(1))


def faults_file():
    return Path(os.environ["FAULTS"])


def _passing(logits, labels, progress):
    """The baseline's loss. Late in training it raises once for each x in the file, and notes its process."""
    if progress > 0.9:
        with Path(os.environ["FAULTS"] + ".pids").open("a") as file:
            print(os.getpid(), file=file)
        if left := faults_file().read_text():
            faults_file().write_text(left[1:])
            raise RuntimeError("CUDA error: an illegal memory access was encountered")
    return none(logits, labels)


passing = raydebias.Method(_passing)


def _slow(logits, labels):
    time.sleep(float(os.environ["STEP_SECONDS"]))
    return none(logits, labels)


slow = raydebias.Method(_slow)

asks_for_a_teacher = raydebias.Method(  # without saying so in `teachers`
    lambda logits, prepared: (logits - prepared).square().mean(), prepare=lambda training: training.teacher_logits()
)


def _scaled(logits, labels, scale=1.0, idle=1.0):
    return scale * torch.nn.functional.cross_entropy(logits, labels)


_SCALE = raydebias.Parameter(1, raydebias.Range(0, 1), meaning="what the loss is multiplied by")
ignoring = raydebias.Method(_scaled, parameters={"scale": _SCALE, "idle": raydebias.Parameter(1)})
