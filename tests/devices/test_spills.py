"""The check of ptxas's reports, on made-up ones."""

import runpy
import shutil
import sys
from pathlib import Path
from types import SimpleNamespace

import pytest

pytestmark = pytest.mark.skipif(
    sys.platform != "linux" or not shutil.which("c++filt"), reason="needs GNU c++filt"
)
spills = SimpleNamespace(**runpy.run_path(str(Path(__file__).parents[2] / "tools" / "spills.py")))


def report(family, real="f", spilled=0):
    """For `template <class T> family(double*)`."""
    symbol = f"_ZN7torchff4cuda{len(family)}{family}I{real}EEvPd"
    return (
        f"ptxas info    : Compiling entry function '{symbol}' for 'sm_90'\n"
        f"ptxas info    : Function properties for {symbol}\n"
        f"    8 bytes stack frame, {spilled} bytes spill stores, 0 bytes spill loads\n"
        "ptxas info    : Used 64 registers, used 0 barriers\n"
    )


CLEAN = "".join(map(report, spills.HOT_KERNELS))


def problems(log):
    return spills.check(spills.read_kernels(log))


def test_spills_in_float64_and_in_other_kernels_pass():
    assert problems(CLEAN + report("pair_tiles", "d", 8) + report("sort_atoms", "f", 8)) == []


@pytest.mark.parametrize("family", spills.HOT_KERNELS)
def test_a_spill_or_a_missing_kernel_fails(family):
    spilling = f"8 bytes of spills in void torchff::cuda::{family}<float>(double*)"
    assert problems(CLEAN + report(family, "f", 8)) == [spilling]
    missing = f"ptxas reported no float32 kernel named {family}"
    assert problems(CLEAN.replace(report(family), report(family, "d"))) == [missing]


def test_an_empty_log_fails():
    assert len(problems("")) == len(spills.HOT_KERNELS)
