"""What must agree between the source, the recipe and the scripts that build packages."""

import re
import runpy
import subprocess
import sys
import zipfile
from pathlib import Path
from urllib.parse import quote

import pytest

import torchff

ROOT = Path(__file__).parents[2]
RECIPE = (ROOT / "recipe" / "meta.yaml").read_text()


def script(name):
    return runpy.run_path(str(ROOT / name))


def test_the_recipe_has_the_version_of_the_package():
    assert f'{{% set version = "{torchff.__version__}" %}}' in RECIPE


def test_the_recipe_imports_every_extension():
    extensions = {each.name for each in script("setup.py")["find_extensions"]()}
    assert set(re.findall(r"- (torchff_\w+)", RECIPE)) == extensions


def test_every_conda_variant_can_be_asked_for():
    text = (ROOT / "recipe" / "conda_build_config.yaml").read_text()
    block = re.search(r"^cuda_compiler_version:\n((?:  .*\n)+)", text, re.MULTILINE)[1]
    variants = script("tools/conda_packages.py")["VARIANTS"]
    assert re.findall(r'- "?([\w.]+)', block) == list(variants.values())


def test_a_cuda_wheel_has_its_name_as_its_local_version(monkeypatch):
    wheels, setup = script("tools/wheels.py"), script("setup.py")
    for name in wheels["VARIANTS"]:
        monkeypatch.setenv(
            "TORCHFF_CUDA_VERSION", wheels["variables"](name)["TORCHFF_CUDA_VERSION"]
        )
        assert setup["package_version"]() == torchff.__version__ + f"+{name}" * (name != "cpu")


def test_a_local_version_needs_its_compiler(tmp_path, monkeypatch):
    nvcc, check = tmp_path / "nvcc", script("setup.py")["check_cuda_version"]
    nvcc.write_text("#!/bin/sh\necho 'Cuda compilation tools, release 13.0, V13.0.88'\n")
    nvcc.chmod(0o755)
    monkeypatch.setenv("TORCHFF_CUDA_VERSION", "13.0")
    check(str(nvcc))
    with pytest.raises(SystemExit, match="for the CPU only"):
        check(None)
    monkeypatch.setenv("TORCHFF_CUDA_VERSION", "12.6")
    with pytest.raises(SystemExit, match=r"is 12\.6, but .*nvcc is version 13\.0"):
        check(str(nvcc))


def test_the_headers_of_condas_torch_are_found(tmp_path, monkeypatch):
    find = script("torchff/extend/toolchain.py")["torch_includes"]
    monkeypatch.setitem(find.__globals__, "torch_directory", lambda: tmp_path / "site-packages")
    monkeypatch.setattr("sys.prefix", str(tmp_path))
    with pytest.raises(RuntimeError, match=r"torch 2\.10 or later"):
        find()
    (tmp_path / "include/torch/csrc/stable").mkdir(parents=True)
    (tmp_path / "include/torch/csrc/stable/ops.h").touch()
    assert find() == ["-isystem", str(tmp_path / "include")]


def test_pip_finds_the_newest_wheel_of_each_cuda_version_in_the_index(tmp_path):
    lines = ["", f"{tmp_path.as_uri()}/torchff-9.0.tar.gz"]
    for version in ("1.0+cu126", "1.1+cu126", "1.0+cu130", "2.0"):
        path = tmp_path / f"torchff-{version}-py3-none-any.whl"
        with zipfile.ZipFile(path, "w") as wheel:
            metadata = f"Metadata-Version: 2.1\nName: torchff\nVersion: {version}\n"
            wheel.writestr(f"torchff-{version}.dist-info/METADATA", metadata)
            wheel.writestr(f"torchff-{version}.dist-info/WHEEL", "Wheel-Version: 1.0\n")
        digest = "sha256:" + "0" * 64 if version == "1.0+cu130" else ""
        lines.append(f"{tmp_path.as_uri()}/{quote(path.name)} {digest}")
    script("tools/wheel_index.py")["write_index"](lines, tmp_path / "whl")

    def download(variant):
        command = [sys.executable, "-m", "pip", "--isolated", "download", "torchff", "--no-deps"]
        command += ["--index-url", (tmp_path / "whl" / variant).as_uri(), "--dest", variant]
        return subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)

    assert download("cu126").returncode == 0
    assert [path.name.split("-")[1] for path in (tmp_path / "cu126").iterdir()] == ["1.1+cu126"]
    assert "DO NOT MATCH THE HASHES" in download("cu130").stderr
