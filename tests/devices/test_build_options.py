"""How the toolchain reads the variables that choose a CUDA build."""

import importlib.util
from pathlib import Path

import pytest

KNOWN = [75, 80, 86, 89, 90, 100, 120]


@pytest.fixture
def build(monkeypatch):
    path = Path(__file__).parents[2] / "torchff" / "extend" / "toolchain.py"
    spec = importlib.util.spec_from_file_location("build", path)
    module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    for name in ("TORCHFF_CUDA", "CUDA_HOME"):
        monkeypatch.delenv(name, raising=False)
    return module


@pytest.mark.parametrize(
    ("wanted", "cards", "codes"),
    [
        ("8.0;9.0a", [], "sm_80 sm_90a"),
        (" 8.6, 12.0+PTX ", [], "sm_86 sm_120 compute_120"),
        ("Hopper 9.0", [], "sm_90 compute_90"),
        ("", [90, 86, 90], "sm_86 sm_90 compute_90"),
        ("native", [130], "sm_120 compute_120"),
        ("", [], "sm_75 sm_80 sm_90 sm_100 sm_120 compute_120"),
    ],
)
def test_architectures(wanted, cards, codes, build):
    build.visible_cards = lambda: cards
    flags = build.gencode_flags(wanted, KNOWN)
    assert [flag.partition(",code=")[2] for flag in flags] == codes.split()


@pytest.mark.parametrize("wanted", ["sm_90", "3.5", "Hoper"])
def test_an_unknown_architecture(wanted, build):
    with pytest.raises(build.CompileError, match=f"TORCH_CUDA_ARCH_LIST must .* got '{wanted}'"):
        build.gencode_flags(wanted, KNOWN)


@pytest.mark.parametrize(
    ("choice", "torch_cuda", "built"),
    [("", "13.0", True), ("", None, False), ("0", "13.0", False), ("1", None, True)],
)
def test_when_cuda_is_built(choice, torch_cuda, built, build, tmp_path, monkeypatch):
    nvcc = tmp_path / "bin" / "nvcc"
    nvcc.parent.mkdir()
    nvcc.touch(0o755)
    monkeypatch.setattr("sys.platform", "linux")
    monkeypatch.setenv("CUDA_HOME", str(tmp_path))
    monkeypatch.setenv("TORCHFF_CUDA", choice)
    build.torch_cuda_version = lambda: torch_cuda
    assert build.find_nvcc() == (str(nvcc) if built else None)


def test_a_missing_compiler(build, tmp_path, monkeypatch, capsys):
    monkeypatch.setattr("sys.platform", "linux")
    monkeypatch.setenv("CUDA_HOME", str(tmp_path))
    build.torch_cuda_version = lambda: "13.0"
    assert build.find_nvcc() is None
    assert "for the CPU only" in capsys.readouterr().err
    for choice, message in (("1", "has no bin/nvcc"), ("yes", "must be 1, 0 or unset")):
        monkeypatch.setenv("TORCHFF_CUDA", choice)
        with pytest.raises(build.CompileError, match=message):
            build.find_nvcc()
