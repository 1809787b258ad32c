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

KEPT = 2  # so that a damaged one has another behind it


@dataclass(frozen=True)
class Checkpoints:
    store: Store
    seconds: float

    def _names(self) -> list[str]:
        return [name for name in self.store.names() if name.endswith(".safetensors")]

    def save(self, step: int, learner: nn.Module, optimiser: torch.optim.Optimizer, notes: dict[str, Any]) -> None:
        state = learner.state_dict(keep_vars=True).items()
        frozen = {name for name, tensor in state if isinstance(tensor, nn.Parameter) and not tensor.requires_grad}
        tensors = {f"model/{name}": tensor.detach() for name, tensor in state if name not in frozen}
        for index, moments in optimiser.state_dict()["state"].items():
            tensors |= {f"optimiser/{index}/{name}": tensor for name, tensor in moments.items()}
        tensors["notes"] = torch.frombuffer(bytearray(json.dumps({**notes, "step": step}).encode()), dtype=torch.uint8)
        # Copies, because safetensors refuses tied weights.
        copies = {name: tensor.to("cpu", copy=True).contiguous() for name, tensor in tensors.items()}
        self.store.write(
            f"{step:09}.safetensors", checksummed.seal(safetensors.torch.save(copies, checksummed.UNSEALED))
        )
        for name in self._names()[:-KEPT]:
            self.store.remove(name)

    def restore(self, learner: nn.Module, optimiser: torch.optim.Optimizer) -> dict[str, Any] | None:
        """Loads the newest whole checkpoint, and returns its notes."""
        for name in reversed(self._names()):
            if not checksummed.is_intact(content := self.store.read(name) or b""):
                continue
            try:
                tensors = safetensors.torch.load(content)
            except SafetensorError:
                continue
            notes = json.loads(tensors.pop("notes").numpy().tobytes())
            weights: dict[str, torch.Tensor] = {}
            state: dict[int, dict[str, torch.Tensor]] = {}
            for key, tensor in tensors.items():
                match key.split("/"):
                    case ["model", weight]:
                        weights[weight] = tensor
                    case ["optimiser", index, moment]:
                        state.setdefault(int(index), {})[moment] = tensor
            learner.load_state_dict(weights, strict=False)  # frozen weights are not saved, and may be read-only
            optimiser.load_state_dict({**optimiser.state_dict(), "state": state})
            return notes
        return None
