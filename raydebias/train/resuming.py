"""Saves and restores a run in progress, as safetensors.

The step fixes the schedule, the place in the data and the random state, since each step is seeded by its number.
"""

import json
from dataclasses import dataclass
from typing import Any

import safetensors.torch
import torch
from safetensors import SafetensorError
from torch import nn

from raydebias.io import checksummed
from raydebias.io.storage import Store

KEPT = 2  # A damaged checkpoint then has another behind it.


@dataclass(frozen=True)
class Checkpoints:
    store: Store
    seconds: float  # The loop saves one this often.

    def save(self, step: int, learner: nn.Module, optimiser: torch.optim.Optimizer, notes: dict[str, Any]) -> None:
        """Saves all but the frozen weights, with `notes`, which must fit JSON. Older checkpoints are removed."""
        tensors = {}
        for name, tensor in learner.state_dict(keep_vars=True).items():
            is_frozen = isinstance(tensor, nn.Parameter) and not tensor.requires_grad
            if not is_frozen:
                tensors[f"model/{name}"] = tensor.detach()
        for index, moments in optimiser.state_dict()["state"].items():
            for name, tensor in moments.items():
                tensors[f"optimiser/{index}/{name}"] = tensor
        notes_as_bytes = bytearray(json.dumps({**notes, "step": step}).encode())
        tensors["notes"] = torch.frombuffer(notes_as_bytes, dtype=torch.uint8)

        # safetensors refuses tied weights, so it is given copies.
        copies = {name: tensor.to("cpu", copy=True).contiguous() for name, tensor in tensors.items()}
        content = checksummed.seal(safetensors.torch.save(copies, checksummed.UNSEALED))
        self.store.write(f"{step:09}.safetensors", content)
        for file_name in self._file_names()[:-KEPT]:
            self.store.remove(file_name)

    def restore(self, learner: nn.Module, optimiser: torch.optim.Optimizer) -> dict[str, Any] | None:
        """Loads the newest whole checkpoint, and returns its notes."""
        tensors = self._newest_whole()
        if tensors is None:
            return None
        weights: dict[str, torch.Tensor] = {}
        moments: dict[int, dict[str, torch.Tensor]] = {}
        for key, tensor in tensors.items():
            match key.split("/"):
                case ["model", name]:
                    weights[name] = tensor
                case ["optimiser", index, name]:
                    moments.setdefault(int(index), {})[name] = tensor
        learner.load_state_dict(weights, strict=False)  # Frozen weights are not saved, and may be read-only.
        optimiser.load_state_dict({**optimiser.state_dict(), "state": moments})
        return json.loads(tensors["notes"].numpy().tobytes())

    def _file_names(self) -> list[str]:
        return [name for name in self.store.names() if name.endswith(".safetensors")]

    def _newest_whole(self) -> dict[str, torch.Tensor] | None:
        for file_name in reversed(self._file_names()):
            content = self.store.read(file_name) or b""
            if checksummed.is_intact(content):
                try:
                    return safetensors.torch.load(content)
                except SafetensorError:
                    continue
        return None
