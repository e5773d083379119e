"""Each worked extension installs on its own, and passes its own tests."""

import shutil
import sys
from importlib.util import find_spec
from pathlib import Path

import pytest
import torch
from emulator.build import build
from examples.installing import EXTENSIONS, Installed, install


@pytest.fixture(autouse=True)
def only_once(backend):
    if backend == "emulated":
        pytest.skip("the examples do not run on torchff's emulated modules")


def test_lltm(tmp_path):
    # Optimising ATen's headers would take most of the time. BuildExtension reads CFLAGS.
    install(EXTENSIONS / "lltm", tmp_path, CFLAGS="-O0 -g0").run_tests()


def test_linear(tmp_path):
    package = install(EXTENSIONS / "linear", tmp_path, LINEAR_CUDA=1)
    # Its tests load this library, if there is one.
    assert any(package.site.glob("linear_layer/_cuda.*")) == bool(shutil.which("nvcc"))
    package.run_tests()
    if not find_spec("mlxtend"):
        pytest.skip("all passed but the classifier, which needs `pip install --no-deps mlxtend`")


@pytest.mark.skipif(sys.platform != "linux" or not shutil.which("g++"), reason="no emulator here")
def test_the_cuda_kernels_of_linear_on_the_emulator(tmp_path):
    source = shutil.copytree(EXTENSIONS / "linear", tmp_path / "source")
    site = tmp_path / "site"
    folder = shutil.copytree(source / "src" / "linear_layer", site / "linear_layer")
    kernels = Path(__file__).with_name("linear_emulated.cu")
    assert build({"_cpu": [kernels]}, folder, csrc=source / "csrc")
    Installed(source, site).run_tests("-k", "test_kernels")


@pytest.mark.skipif(torch.__version__ < "2.11", reason="the simulated device trips this torch")
def test_backend(tmp_path):
    install(EXTENSIONS / "backend", tmp_path).run_tests()
