"""Lints, renders, builds and tries the conda recipe. Run it with the Python that has conda-build.

lint             conda-forge's linter, and a rendering of every variant
build VARIANT    from the sdist in dist/, into the channel dist/conda
install VARIANT  by name from that channel, into a new environment, and tests it there
"""

from __future__ import annotations

import argparse
import json
import os
import runpy
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
RECIPE, CHANNEL = ROOT / "recipe", ROOT / "dist" / "conda"
ONLY_CONDA_FORGE = ["--override-channels", "--channel", "conda-forge"]
# The values of cuda_compiler_version in conda_build_config.yaml.
VARIANTS = {"cpu": "None", "cuda12": "12.9", "cuda13": "13.0"}


def run(program: str, *arguments: str | Path, **variables: str) -> None:
    tools = Path(sys.executable).parent
    path = os.pathsep.join([str(tools), os.environ["PATH"]])
    command = [shutil.which(program, path=path) or program, *arguments]
    environment = os.environ | variables | {"PATH": path}
    if subprocess.run(command, env=environment, check=False).returncode:
        sys.exit(f"failed: {' '.join(map(str, command))}")


def driver(variant: str) -> dict[str, str]:
    """Makes the solver see the variant's driver, or none, whatever this machine has."""
    return {"CONDA_OVERRIDE_CUDA": "" if variant == "cpu" else VARIANTS[variant]}


def lint() -> None:
    run("conda-smithy", "recipe-lint", RECIPE)
    run("conda-render", RECIPE, *ONLY_CONDA_FORGE, "--output")


def build(variant: str) -> None:
    name = "torchff-" + runpy.run_path(str(ROOT / "torchff" / "_version.py"))["__version__"]
    CHANNEL.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory() as folder:
        shutil.unpack_archive(ROOT / "dist" / f"{name}.tar.gz", folder)
        options: list[str | Path] = ["--croot", Path(folder, "root"), "--output-folder", CHANNEL]
        options += ["--variants", json.dumps({"cuda_compiler_version": [VARIANTS[variant]]})]
        options += ["--no-anaconda-upload", *ONLY_CONDA_FORGE]
        source = str(Path(folder, name))
        run("conda-build", RECIPE, *options, TORCHFF_SOURCE=source, **driver(variant))


def install(variant: str) -> None:
    channels = ["--channel", CHANNEL.as_uri(), *ONLY_CONDA_FORGE]
    with tempfile.TemporaryDirectory() as folder:
        prefix = Path(folder, "environment")
        options: list[str | Path] = ["--quiet", "--yes", "--prefix", prefix, *channels]
        run("conda", "create", *options, "torchff", **driver(variant))
        smoke_test = ROOT / "tools" / "smoke_test.py"
        run(str(prefix / "bin" / "python"), smoke_test, TORCHFF_CUDA=str(int(variant != "cpu")))


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("action", choices=["lint", "build", "install"])
    parser.add_argument("variant", choices=list(VARIANTS), nargs="?", default="cpu")
    options = parser.parse_args()
    if options.action == "lint":
        lint()
    else:
        (build if options.action == "build" else install)(options.variant)


if __name__ == "__main__":
    main()
