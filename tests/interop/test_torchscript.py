"""Exported models, in Python and in the example's C++ program."""

import os
import runpy
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import torch
from torch import nn

import torchff
from torchff.interop.torchscript import export, library_paths

pytestmark = pytest.mark.torchscript

EXAMPLE = Path(__file__).parents[2] / "examples" / "cpp_host"


class Bias(nn.Module):
    def __init__(self):
        super().__init__()
        self.weight = nn.Parameter(torch.tensor([1.0, -2.0, 3.0], dtype=torch.float64))
        self.dropout = nn.Dropout(0.5)

    def forward(self, coords, box):
        return self.dropout(coords @ box @ self.weight).sin().sum()


@pytest.fixture(scope="module")
def host(tmp_path_factory):
    compiler = shlex.split(os.environ.get("CXX") or "c++")
    if sys.platform == "win32" or shutil.which(compiler[0]) is None:
        pytest.skip("needs a C++ compiler and dlopen")
    program, root = tmp_path_factory.mktemp("host") / "host", Path(torch.__file__).parent
    command = [*compiler, "-std=c++20", EXAMPLE / "host.cpp", "-o", program]
    for prefix in (root, Path(sys.prefix)):  # conda keeps libtorch in the environment's own folders
        command += [f"-I{prefix}/include", f"-L{prefix}/lib", f"-Wl,-rpath,{prefix}/lib"]
    subprocess.run([*command, "-ltorch_cpu", "-lc10", "-ldl"], check=True)

    def run(script, text):
        command = [program, script, *library_paths()]
        return subprocess.run(command, input=text, capture_output=True, text=True, timeout=120)

    return run


def as_text(frames):
    rows = ([len(x), *box.flatten().tolist(), *x.flatten().tolist()] for x, box in frames)
    return "\n".join(" ".join(map(str, row)) for row in rows)


def as_row(results):
    return torch.cat([each.flatten() for each in results]).tolist()


def test_a_program_with_no_python_follows_the_model(host, water, tmp_path, rng):
    model, coords, box, _ = water
    held = torchff.PositionRestraints([0, 9], coords[:2], 50.0)
    model = model.with_terms({"held": held, "bias": Bias()})
    export(model, tmp_path / "model.pt")
    nudged = coords + 0.001 * torch.tensor(rng.normal(size=coords.shape))
    swapped = coords.roll(300, 0)  # other molecules are neighbors, so the list must be rebuilt
    frames = [(coords, box), (nudged, box), (swapped, box), (0.98 * coords, 0.98 * box)] * 2
    result = host(tmp_path / "model.pt", as_text(frames))
    assert (result.returncode, result.stderr) == (0, "")
    expected = [as_row(model.eval().energy_and_forces(*frame)) for frame in frames]
    np.testing.assert_allclose(np.loadtxt(result.stdout.splitlines()), expected, 1e-10, 1e-8)


def test_the_example_and_its_errors(host, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    runpy.run_path(str(EXAMPLE / "export_water.py"))
    assert capsys.readouterr().out.splitlines() == list(map(str, library_paths()))
    model, coords, box, _ = torchff.water_box(repeats=1)
    result = host("water.pt", Path("water.txt").read_text())
    assert float(result.stdout.split()[0]) == pytest.approx(model(coords, box).item(), rel=1e-5)
    # One error from a kernel, and one from the script.
    for frame, message in [((coords, 0 * box), "box must"), ((coords[:5], box), "648 atoms")]:
        result = host("water.pt", as_text([frame]))
        assert result.returncode == 1
        assert message in result.stderr.strip().splitlines()[-1]


def test_frames_wrapped_atoms_and_other_dtypes(water, tmp_path):
    model, coords, box, _ = water
    model = model.with_terms({"bias": torch.compile(nn.Sequential(Total()), backend="eager")})
    export(model, tmp_path / "model.pt")
    script, wrapped = torch.jit.load(tmp_path / "model.pt"), coords.clone()
    wrapped[1] += box[0]
    wrapped[2] -= box[0]
    frames = torch.stack([coords, coords])
    expected = model.energy_and_forces(frames, box)
    torch.testing.assert_close(script(torch.stack([coords, wrapped]), box), expected)
    rounded = model.energy_and_forces(coords.float().double(), box)
    torch.testing.assert_close(script(coords.float(), box), [each.float() for each in rounded])
    assert model.training and not isinstance(model.terms["bias"].module, torch.jit.ScriptModule)
    with pytest.raises(torch.jit.Error, match="coords must hold floating-point numbers"):
        script(coords.long(), box)


class Total(nn.Module):
    def forward(self, coords):
        return coords.sum()


class UsesNumpy(nn.Module):
    def forward(self, coords):
        return coords.sum() * np.sqrt(2)


class UsesAnOperator(nn.Module):
    def __init__(self):
        super().__init__()
        self.bond = torchff.HarmonicBond([[0, 1]], 0.1, 1.0)

    def forward(self, coords):
        return self.bond(coords) + coords.sum()


@pytest.mark.parametrize(
    ("module", "message"),
    [
        (UsesNumpy, "UsesNumpy, which TorchScript cannot compile"),
        (UsesAnOperator, "UsesAnOperator: it calls torchff::compute_harmonic_bond"),
    ],
)
def test_what_a_host_could_not_run_is_refused(module, message, tmp_path):
    path = tmp_path / "model.pt"
    path.write_text("earlier")
    with pytest.raises(ValueError, match=f"cannot export the module {message}"):
        export(torchff.Model({"own": module()}), path)
    assert path.read_text() == "earlier"
