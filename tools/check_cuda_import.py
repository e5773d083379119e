"""Checks that the CUDA build in the working directory loads, is complete, and runs on the CPU."""

from __future__ import annotations

import sys
from pathlib import Path

import torch

import torchff


def main() -> None:
    problems = [
        f"{name} came from {module.__file__}, not from this build"
        for name, module in sys.modules.items()
        if name.startswith("torchff_") and Path(str(module.__file__)).resolve().parent != Path.cwd()
    ]
    has_kernel = torch._C._dispatch_has_kernel_for_dispatch_key
    names = sorted(n for n in torch._C._dispatch_get_all_op_names() if n.startswith("torchff::"))
    # A GPU stores no dipole tensors.
    on_cpu = [name for name in names if has_kernel(name, "CPU") and "::_dipole_" not in name]
    problems += [f"{name} has no CUDA kernel" for name in on_cpu if not has_kernel(name, "CUDA")]

    forces = {}
    for dtype in (torch.float32, torch.float64):
        model, coords, box, _ = torchff.water_box(1, dtype=dtype)
        forces[dtype] = model.energy_and_forces(coords, box)[1]
    torchff.ops.check_device()
    error = (forces[torch.float32] - forces[torch.float64]).norm() / forces[torch.float64].norm()
    if not error < 1e-4:
        problems.append(f"the CPU's forces in float32 and float64 differ by {error:.1e}")
    if problems:
        sys.exit("\n".join(problems))
    print(f"{len(on_cpu)} operators have CPU and CUDA kernels, beside torch {torch.__version__}")


if __name__ == "__main__":
    main()
