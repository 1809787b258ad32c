"""Two workers against one over gloo, with the bytes that they exchange. It needs no data and no network.

    unshare --net sh -c 'ip link set lo up && python benchmarks/exchange_speed.py'

The bytes are the loopback interface's count, so a network namespace of its own keeps other traffic out. There,
`tc qdisc add dev lo root tbf rate 2gbit burst 1mb latency 50ms` gives a slower link.
"""

import argparse
import os
import tempfile
from dataclasses import dataclass

import psutil
import torch

from raydebias.data.labels import NLI_LABELS
from raydebias.data.named_sets.generated import generate
from raydebias.models.config import ModelConfig
from raydebias.models.model_loader import load_start
from raydebias.steps.graph import Workbench
from raydebias.steps.training import Training
from raydebias.train.hardware import best_precision
from raydebias.train.inputs import prepare_inputs
from raydebias.train.recipe import TrainConfig
from raydebias.train.setting import Setting
from raydebias.train.workers import Workers

WARM_STEPS = 3


@dataclass(frozen=True)
class WorkersWithBits(Workers):
    """These send as many bits as they are told to, since a processor without bf16 is too slow to train in it."""

    bits: int = 32

    def in_step(self, learner, precision):
        return super().in_step(learner, "fp32" if self.bits == 32 else "bf16")


def bytes_sent():
    return psutil.net_io_counters(pernic=True)["lo"].bytes_sent


def measure(options, workers, batch_size):
    """The rows a second, and the bytes that each worker sends in a step."""
    rows = generate("train")
    start, tokenizer = load_start(ModelConfig("scratch", width=options.width, layers=options.layers), NLI_LABELS, rows)
    recipe = TrainConfig(batch_size=batch_size, precision=best_precision(workers.device))
    totals = []  # of a short and a long training, whose difference leaves out the bytes of starting
    for steps in (WARM_STEPS, WARM_STEPS + options.steps):
        train = rows.take(row % len(rows) for row in range(steps * batch_size))
        inputs = prepare_inputs(start, tokenizer, NLI_LABELS, train, train.take([0]), [])
        before = bytes_sent()
        history = Training(Setting(), 0).model(Workbench(inputs, recipe, workers=workers)).history
        workers.all_agree(True)
        totals.append(bytes_sent() - before)
    return len(train) / history.seconds, (totals[1] - totals[0]) / options.steps / workers.size


def work(rank, options, meeting_file):
    torch.set_num_threads(1)
    torch.distributed.init_process_group("gloo", init_method=f"file://{meeting_file}", rank=rank, world_size=2)
    for batch_size in options.batch_sizes:
        alone = measure(options, Workers(), batch_size)[0] if rank == 0 else None
        for bits in (32, 16):
            torch.distributed.barrier()
            rate, sent = measure(options, WorkersWithBits(rank=rank, size=2, bits=bits), batch_size)
            if alone:
                print(f"| {batch_size} | {bits} | {sent / 1e6:.1f} | {alone:.0f} | {rate:.0f} | {rate / alone:.2f} |")
    torch.distributed.destroy_process_group()


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--batch-sizes", type=int, nargs="+", default=[32, 256])
    parser.add_argument("--steps", type=int, default=20)
    parser.add_argument("--width", type=int, default=384)
    parser.add_argument("--layers", type=int, default=4)
    options = parser.parse_args()
    os.environ["GLOO_SOCKET_IFNAME"] = "lo"
    print(
        "| batch | bits | MB a step, each | rows/s, one worker | rows/s, two | ratio |\n" + "|--:" * 6 + "|", flush=True
    )
    with tempfile.TemporaryDirectory() as scratch:
        torch.multiprocessing.spawn(work, (options, f"{scratch}/meet"), nprocs=2)


if __name__ == "__main__":
    main()
