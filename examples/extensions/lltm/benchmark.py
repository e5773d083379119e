"""Times the C++ cell beside plain PyTorch, forward and backward through a sequence."""

import argparse
import statistics
import time
from collections.abc import Callable

import lltm
import torch
from torch import Tensor

CELLS = {"PyTorch": lltm.plain_cell, "C++": lltm.native_cell}


def microseconds_per_step(
    step: Callable[..., lltm.State], layer: lltm.LLTMCell, sequence: Tensor
) -> tuple[float, float]:
    layer.zero_grad()
    hidden = cell = torch.zeros(sequence.shape[1], layer.size)
    start = time.perf_counter()
    for input in sequence:
        hidden, cell = step(input, hidden, cell, layer.weight, layer.bias)
    middle = time.perf_counter()
    hidden.sum().backward()
    scale = 1e6 / len(sequence)
    return scale * (middle - start), scale * (time.perf_counter() - middle)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    defaults = {"batch": 16, "features": 32, "size": 64, "steps": 20, "repeats": 200, "threads": 1}
    for name, default in defaults.items():
        parser.add_argument(f"--{name}", type=int, default=default, help=f"default: {default}")
    options = parser.parse_args()
    if min(vars(options).values()) < 1:
        parser.error("every option must be positive")

    torch.manual_seed(0)
    torch.set_num_threads(options.threads)
    layer = lltm.LLTMCell(options.features, options.size)
    sequence = torch.randn(options.steps, options.batch, options.features)
    times: dict[str, list[tuple[float, float]]] = {name: [] for name in CELLS}
    for _ in range(options.repeats):  # in turn, so that a busy spell slows both alike
        for name, step in CELLS.items():
            times[name].append(microseconds_per_step(step, layer, sequence))

    print(f"{'Median µs per step':20}{'forward':>10}{'backward':>10}")
    for name, samples in times.items():
        forward, backward = map(statistics.median, zip(*samples, strict=True))
        print(f"{name:20}{forward:10.1f}{backward:10.1f}")


if __name__ == "__main__":
    main()
