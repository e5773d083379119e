"""The modules beside a torch that is too old, and loaded as plain libraries."""

import os
import shutil
import subprocess
import sys

import pytest
import torchff_bond


def run(code, **variables):
    command = [sys.executable, "-c", code]
    return subprocess.run(command, env=os.environ | variables, capture_output=True, text=True)


def test_the_package_names_a_torch_that_is_too_old(tmp_path):
    (tmp_path / "torch.py").write_text("__version__ = '2.9.1+cu128'")
    result = run("import torchff", PYTHONPATH=str(tmp_path))
    assert "ImportError: torchff needs torch 2.10 or later, got 2.9.1+cu128: run" in result.stderr


@pytest.mark.skipif(sys.platform != "linux" or not shutil.which("cc"), reason="builds a library")
@pytest.mark.parametrize(
    "source", ["", "unsigned long aoti_torch_abi_version(void) { return 0x0209ul << 48; }"]
)
def test_an_extension_loads_far_enough_to_say_so(source, tmp_path):
    """This libtorch lacks all the symbols, or all but the one for its version."""
    library = tmp_path / "libtorch_cpu.so"
    command = ["cc", "-xc", "-", "-shared", "-fPIC", "-Wl,-soname,libtorch_cpu.so", "-o", library]
    subprocess.run(command, input=source, text=True, check=True)
    result = run(f"import ctypes; ctypes.CDLL({str(library)!r}); import torchff_bond")
    assert "ImportError: torchff needs torch 2.10 or later" in result.stderr


def test_load_library_gives_kernels_without_the_python_package():
    result = run(f"""
import sys, torch
torch.ops.load_library({torchff_bond.__file__!r})
bond = torch.eye(3), torch.tensor([[0, 1]]), torch.zeros(1), torch.ones(1)
energy = torch.ops.torchff.compute_harmonic_bond_energy(*bond)
print(round(energy.item(), 4), "torchff" in sys.modules)
""")
    assert result.stdout == "1.0 False\n", result.stderr
