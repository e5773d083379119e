"""Devices that this build has no kernels for."""

import subprocess
import sys
from pathlib import Path

import pytest
import torch
from torch._subclasses import FakeTensorMode

from torchff import ops

# These are called by torchff alone, with a tensor on the CPU or on CUDA.
INTERNAL = ("torchff::check_device", "torchff::_")


@pytest.mark.skipif(torch.__version__ < "2.11", reason="the simulated device trips this torch")
def test_a_device_without_float64_runs_the_reference():
    tests = Path(__file__).with_name("on_float32_device.py")
    command = [sys.executable, "-m", "pytest", "-q", "-p", "no:cacheprovider", tests]
    run = subprocess.run(command, capture_output=True, text=True)
    assert run.returncode == 0, run.stdout + run.stderr


def test_every_operator_has_a_kernel_for_mps():
    names = {name for name in torch._C._dispatch_get_all_op_names() if name.startswith("torchff::")}
    has_kernel = torch._C._dispatch_has_computed_kernel_for_dispatch_key
    public = [name for name in names if not name.startswith(INTERNAL)]
    assert [name for name in public if not has_kernel(name, "MPS")] == []


@pytest.mark.skipif("cuda" in ops.backends(), reason="this build has CUDA kernels")
@pytest.mark.parametrize("name", ["compute_angles", "compute_angle_sum", "build_neighbor_list"])
def test_cuda_tensors_in_a_cpu_only_build_say_what_to_install(name):
    keys = torch.DispatchKeySet(torch.DispatchKey.CUDA)
    with FakeTensorMode():
        coords = torch.empty(3, 3, device="cuda")
    rest = {"compute_angles": [coords], "compute_angle_sum": [coords, coords]}
    operator = getattr(torch.ops.torchff, name).default
    with pytest.raises(RuntimeError, match=r"on cuda:0\. Install a CUDA wheel.*TORCHFF_CUDA=1"):
        operator.redispatch(keys, coords, *rest.get(name, [None, 1.0]))
