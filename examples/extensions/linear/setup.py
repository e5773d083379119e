"""Builds the CPU kernels, and the CUDA kernels too if nvcc is on the PATH and LINEAR_CUDA is not 0.

Neither library refers to Python, or to more of torch than its stable ABI.
"""

import os
import shutil
import sys
from importlib.util import find_spec
from pathlib import Path

from setuptools import Extension, setup
from setuptools.command.build_ext import build_ext

if (spec := find_spec("torch")) is None or spec.origin is None:
    sys.exit("this package is built against PyTorch: install torch 2.10 or later first")
TORCH = Path(spec.origin).parent
INCLUDES = [TORCH / "include", Path(sys.prefix, "include")]  # the second is conda's
FLAGS = ["-std=c++17", "-O3", "-DTORCH_TARGET_VERSION=0x020a000000000000"]
FLAGS += [f"-I{folder}" for folder in INCLUDES]
LINK_FLAGS = [f"-L{TORCH / 'lib'}", "-ltorch_cpu"]


class BuildWithNvcc(build_ext):
    """torch's CUDAExtension refuses a CPU-only torch. nvcc links its runtime statically, so this
    library also loads where there is no driver."""

    def build_extension(self, extension: Extension) -> None:
        if not extension.sources[0].endswith(".cu"):
            return super().build_extension(extension)
        output = Path(self.get_ext_fullpath(extension.name))
        output.parent.mkdir(parents=True, exist_ok=True)
        shared = ["-shared", "-Xcompiler=-fPIC", "-o", str(output)]
        self.spawn(["nvcc", *FLAGS, *shared, *extension.sources, *LINK_FLAGS])


def library(name: str, source: str) -> Extension:
    return Extension(
        f"linear_layer.{name}",
        [source],
        depends=["csrc/matrix.h", "csrc/operators.h"],
        extra_compile_args=FLAGS,
        extra_link_args=LINK_FLAGS,
    )


libraries = [library("_cpu", "csrc/cpu.cpp")]
if shutil.which("nvcc") and os.environ.get("LINEAR_CUDA") != "0":
    libraries.append(library("_cuda", "csrc/cuda.cu"))
setup(ext_modules=libraries, cmdclass={"build_ext": BuildWithNvcc})
