"""Calls every kernel on small inputs, good and bad, for compute-sanitizer to watch.

Usage, with tests/ on the path: python -m devices.small_cases DEVICE
"""

import contextlib
import itertools
import sys

import torch
from md.systems import Mixture
from ops.batches import concatenated, frames
from ops.cases import CASES
from ops.compare import evaluate

import torchff
from torchff import ops

native = torch.ops.torchff


def searches(coords, box):
    ops.neighbor_list(coords, box, 0.4, full=True)
    native.build_measured_neighbor_list(coords, box, 0.4)
    clusters = ops.cluster_list(coords, box, 0.4, 0.05)
    ops.expand_cluster_list(clusters)
    ops.pairs_within(coords, box, clusters, 0.4)
    for capacity in (20_000, 7):  # the second is too small
        with contextlib.suppress(ValueError, RuntimeError):
            native.build_neighbor_list_nsquared(coords, box, 0.4, capacity)
        with contextlib.suppress(ValueError):
            ops.check_device()


def spoiled(arguments):
    """The arguments with one bad value, in each of the ways that could become an address."""
    far = 1 << 40
    values = {"coords": (torch.nan, 1e30), "box": (torch.nan,), "atom_types": (far, -far)}
    indices = ("pairs", "angles", "torsions", "torsion_pairs", "maps", "frames", "offsets")
    values |= dict.fromkeys(indices, (far, -far))
    for name in values.keys() & arguments.keys():
        for value in values[name]:
            changed = arguments[name].clone()
            changed.view(-1)[0] = value
            yield arguments | {name: changed}


def survive(function, *arguments):
    with contextlib.suppress(ValueError):
        function(*arguments)
    with contextlib.suppress(ValueError):
        ops.check_device()


def main(device):
    torch.set_default_device(device)
    for dtype, deterministic in itertools.product((torch.float32, torch.float64), (False, True)):
        torch.use_deterministic_algorithms(deterministic)
        for case in CASES:
            arguments = case.arguments(dtype=dtype)
            case.operator(**arguments)
            evaluate(case.operator, arguments)
        model, coords, box, _ = torchff.water_box(1, dtype=dtype, device=device)
        for scale in (1.0, 1.001, 1.2):  # the list is built, kept and rebuilt
            model.energy_and_forces(coords * scale, box * scale)
        for integrator in (torchff.LangevinMiddle(300, 1, 0.002), torchff.VelocityVerlet(0.002)):
            Mixture().simulation(integrator, dtype, replicas=2, cuda_graph=False).step(2)
        ops.check_device()
        print(f"{dtype}, deterministic={deterministic}: done")

    torch.use_deterministic_algorithms(False)
    model, coords, box, _ = torchff.water_box(1, device=device)
    searches(coords, box)
    searches(coords, None)
    for case in CASES:
        for arguments in spoiled(case.arguments(dtype=torch.float32)):
            survive(evaluate, case.operator, arguments)
    for case, make in itertools.product(CASES, (frames, concatenated)):
        batch = make(case, dtype=torch.float32).arguments
        for arguments in (batch, *spoiled(batch)):
            survive(evaluate, case.operator, arguments)
    for frame in spoiled({"coords": coords, "box": box}):
        model.energy_and_forces(coords, box)
        survive(model.energy_and_forces, *frame.values())
        survive(searches, *frame.values())
    survive(model.energy_and_forces, coords * 0.5, box * 0.5)  # outgrows the list
    print("bad input: done")


if __name__ == "__main__":
    main(sys.argv[1])
